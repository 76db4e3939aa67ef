//! Other libraries' types.

use crate::support::{spans, zeros};

#[test]
#[cfg(feature = "ndarray")]
fn ndarray_converts_in_any_layout() {
    let theirs = ndarray::array![[1, 2, 3], [4, 5, 6]];
    let ours = wp::Array::from_ndarray(&theirs.t()).unwrap();
    assert_eq!(ours.to_vec().unwrap(), [1, 4, 2, 5, 3, 6]);
    assert_eq!(ours.transpose().unwrap().to_ndarray().unwrap(), theirs.into_dyn());
}

#[test]
#[cfg(feature = "mint")]
fn mint_keeps_the_order_of_components() {
    use wp::prelude::*;
    let matrix = Mat22::from_rows([Vec2::new(1.0, 2.0), Vec2::new(3.0, 4.0)]);
    let columns = mint::ColumnMatrix2::from(matrix);
    assert_eq!((Vec2::from(columns.x), Mat22::from(columns)), (Vec2::new(1.0, 3.0), matrix));
    let turn = mint::Quaternion::from(Quat::IDENTITY);
    assert_eq!((turn.s, Quat::from(turn)), (1.0, Quat::IDENTITY));
}

#[test]
fn launches_and_compilations_are_spans() {
    #[wp::kernel]
    fn traced(x: &mut wp::Array<f32>) {
        x[wp::tid()] = 1.0;
    }
    let text = spans(|| wp::launch(1, traced(&mut zeros(1))).unwrap());
    assert!(text.contains("compile") && text.contains("launch{kernel=traced"), "{text}");
}

#[test]
fn obj_files_load_as_people_save_them() {
    let load = |text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        crate::obj::load(file.path())
    };
    let corners = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n";
    let clean = load(&format!("{corners}f 1 2 3\nf 1 3 4\n")).unwrap();
    assert_eq!(clean.1, [[0, 1, 2], [0, 2, 3]]);
    for faces in [
        "f 1 2 3 4",
        "vt 0 0\nvn 0 0 1\nf 1/1/1 2/1/1 3//1 4/1",
        "f -4 -3 -2 -1",
        "o a\nf 1 2 3\no b\nusemtl gone\nf 1 3 4",
    ] {
        let text = format!("\u{feff}mtllib missing.mtl\n{corners}{faces}\n").replace('\n', "\r\n");
        assert_eq!(load(&text).unwrap(), clean, "{text}");
        assert_eq!(load(&text.replace('\n', "")).unwrap(), clean, "{text}");
    }
    for faces in ["f 1 2 9", "f 1 2 -9", "f 0 1 2", "v 1 2"] {
        assert!(load(&format!("{corners}{faces}\n")).is_err(), "{faces}");
    }
}
