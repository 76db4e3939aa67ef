//! `.npy` files. Those in `tests/data` were written by NumPy.

use wp::prelude::*;

use crate::support::{assert_error, zeros};

fn data(name: &str) -> String {
    format!("tests/data/{name}.npy")
}

fn load_bytes<T: Value>(bytes: &[u8]) -> wp::Result<Array<T>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Array::load_npy(&file)
}

fn file_of(version: u8, header: &str, numbers: &[u8]) -> Vec<u8> {
    let length = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), numbers].concat()
}

#[test]
fn a_header_may_be_spelled_in_any_way_that_python_reads() {
    let headers = [
        "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }   \n",
        r#"{"shape":(2,3),"descr":"<u1","fortran_order":False}"#,
        " { u'fortran_order' : False ,\r\n\tu'shape' : [ 2 , 3 , ] , u'descr' : u'u1' }\n",
    ];
    for (version, header) in (1..=3).flat_map(|version| headers.map(|header| (version, header))) {
        let array = load_bytes::<u8>(&file_of(version, header, &[1, 2, 3, 4, 5, 6])).unwrap();
        assert_eq!((array.shape(), array.get([1, 0]).unwrap()), (&[2, 3][..], 4), "{header}");
    }
}

#[test]
fn a_bad_header_names_its_fault() {
    let load = |version, from, to| {
        let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}".replace(from, to);
        load_bytes::<u8>(&file_of(version, &header, &[0]))
    };
    assert_error(load(4, "", ""), &["version 4.0"]);
    assert_error(load(1, "'fortran_order': False,", ""), &["no 'fortran_order'"]);
    assert_error(load(1, "False", "0"), &["damaged", "`True` or `False`"]);
    assert_error(load(1, "(1,)", "(-1,)"), &["damaged", "an extent", "-1"]);
    assert_error(load(1, "shape", "size"), &["unknown key", "size"]);
    assert_error(load(1, "|u1", "|O"), &["'|O'"]);
}

#[test]
fn a_long_file_in_column_major_order_is_transposed() {
    let header = "{'descr': '<u2', 'fortran_order': True, 'shape': (70, 5, 31)}";
    let numbers: Vec<_> = (0..70 * 5 * 31).flat_map(u16::to_le_bytes).collect();
    let array = load_bytes::<u16>(&file_of(1, header, &numbers)).unwrap();
    let want = (0..70 * 5 * 31).map(|k| k / 155 + 70 * (k / 31 % 5) + 350 * (k % 31));
    assert_eq!(array.to_vec().unwrap(), want.collect::<Vec<u16>>());
}

#[test]
fn every_layout_gives_the_same_array() {
    let want: Vec<_> = (0..24).map(|k| k as f32).collect();
    for name in ["plain", "fortran_big_endian", "version_2"] {
        let numbers = Array::<f32>::load_npy(data(name)).unwrap();
        assert_eq!((numbers.shape(), numbers.to_vec().unwrap()), (&[2, 4, 3][..], want.clone()));
        let vectors = Array::<Vec3>::load_npy(data(name)).unwrap();
        assert_eq!(
            (vectors.shape(), vectors.get([1, 2]).unwrap()),
            (&[2, 4][..], Vec3::new(18.0, 19.0, 20.0))
        );
        assert_eq!(
            Array::<Matrix<f32, 4, 3>>::load_npy(data(name)).unwrap().get(1).unwrap()[[2, 1]],
            19.0
        );
    }
    assert_eq!(
        Array::<bool>::load_npy(data("flags")).unwrap().to_vec().unwrap(),
        [false, true, true]
    );
    assert_eq!(Array::<i64>::load_npy(data("scalar")).unwrap().get([]).unwrap(), -5);
}

#[test]
fn a_saved_file_has_numpys_header_and_data() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Array::<Vec3>::load_npy(data("plain")).unwrap().save_npy(&file).unwrap();
    assert_eq!(std::fs::read(&file).unwrap(), std::fs::read(data("plain")).unwrap());

    for shape in [&[][..], &[0, 2], &[3]] {
        Array::full(shape, Quatd::IDENTITY).unwrap().save_npy(&file).unwrap();
        let loaded = Array::<Quatd>::load_npy(&file).unwrap();
        assert_eq!(
            (loaded.shape(), loaded.to_vec().unwrap()),
            (shape, vec![Quatd::IDENTITY; loaded.len()])
        );
    }
}

#[test]
fn a_file_of_another_type_names_both() {
    assert_error(Array::<f64>::load_npy(data("plain")), &["plain.npy", "'<f4'", "'<f8'"]);
    assert_error(Array::<Vec2>::load_npy(data("plain")), &["[2, 4, 3]", "end in [2]"]);
    assert_error(Array::<f32>::load_npy(data("structured")), &["structured"]);
    assert_error(Array::<f32>::load_npy(data("missing")), &["missing.npy"]);
    assert_error(zeros::<(u8, f32)>(1).save_npy(data("unwritten")), &["(u8, f32)", "one type"]);
}

#[test]
fn a_truncated_file_is_an_error_wherever_it_ends() {
    let whole = std::fs::read(data("plain")).unwrap();
    for len in 0..whole.len() {
        assert_error(
            load_bytes::<f32>(&whole[..len]),
            &[if len < 6 { "not a .npy" } else { "truncated" }],
        );
    }
}

#[test]
fn a_false_header_is_refused_without_allocating() {
    let with_shape = |shape: &str| {
        let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n");
        load_bytes::<f32>(&file_of(1, &text, &[]))
    };
    assert_error(with_shape("(1000000000000,)"), &["truncated", "4000000000000 bytes"]);
    assert_error(with_shape("(4294967296, 4294967296)"), &["too large"]);
    assert_error(with_shape(&"(".repeat(2000)), &["damaged"]);
    assert_error(load_bytes::<f32>(b"\x93NUMPY\x02\x00\xff\xff\xff\xff"), &["4294967295 bytes"]);
}

#[test]
fn no_damage_to_a_header_panics() {
    let (whole, mut rng) =
        (std::fs::read(data("fortran_big_endian")).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..1000 {
        let mut damaged = whole.clone();
        damaged[rng.usize(6..80)] =
            if rng.bool() { rng.u8(..) } else { rng.choice(*b"019-,x('").unwrap() };
        if let Ok(array) = load_bytes::<f32>(&damaged) {
            assert!(array.len() <= 24);
        }
    }
}

#[cfg(feature = "npz")]
#[test]
fn archives_load_by_name() {
    let want = Array::<Vec3>::load_npy(data("plain")).unwrap().to_vec().unwrap();
    for path in ["tests/data/stored.npz", "tests/data/compressed.npz"] {
        assert_eq!(Array::<Vec3>::load_npz(path, "counts").unwrap().to_vec().unwrap(), want);
        assert_error(Array::<f32>::load_npz(path, "other"), &[path, "`other`", "counts"]);
        assert_error(Array::<f64>::load_npz(path, "counts"), &[path, "f4"]);
        let (bytes, file) = (std::fs::read(path).unwrap(), tempfile::NamedTempFile::new().unwrap());
        for position in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[position] ^= 0x7f;
            std::fs::write(&file, damaged).unwrap();
            if let Ok(loaded) = Array::<Vec3>::load_npz(&file, "counts") {
                assert_eq!(loaded.to_vec().unwrap(), want);
            }
        }
    }
    assert_error(Array::<f32>::load_npz(data("plain"), "counts"), &["plain.npy", "Zip"]);
}
