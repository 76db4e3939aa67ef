//! Arrays on the host.

use wp::prelude::*;

use crate::support::{array, assert_error};

#[test]
fn arrays_are_values() {
    let original = array(&[1, 2, 3, 4, 5, 6]);
    let (mut grid, mut filled, mut copied) =
        (original.reshape([2, 3]).unwrap(), original.clone(), original.clone());
    grid.set([1, 0], 40).unwrap();
    filled.fill(9).unwrap();
    copied.copy_from_slice(&[0; 6]).unwrap();
    let contents = [&original, &grid, &filled, &copied].map(|array| array.to_vec().unwrap());
    assert_eq!(contents, [[1, 2, 3, 4, 5, 6], [1, 2, 3, 40, 5, 6], [9; 6], [0; 6]]);
    assert_eq!(
        (grid.shape(), grid.dim(1), grid.len(), grid.get([0, 2]).unwrap()),
        (&[2, 3][..], 3, 6, 3)
    );
}

#[test]
fn the_host_indexes_cpu_arrays() {
    let original = Array::full([2, 2], Vec2::ONE).unwrap().to(Device::cpu()).unwrap();
    let mut changed = original.clone();
    changed[[1, 0]].y = 5.0;
    assert_eq!((original[[1, 0]], changed[[1, 0]]), (Vec2::ONE, Vec2::new(1.0, 5.0)));
}

#[test]
#[should_panic(expected = "index [2] is out of range for shape [2]")]
fn a_bad_host_index_panics_as_for_a_slice() {
    _ = array(&[1, 2]).to(Device::cpu()).unwrap()[2];
}

#[test]
fn ranks_run_from_zero_to_eight() {
    let mut scalar = Array::full([], 2.5_f32).unwrap();
    scalar.set([], 3.5).unwrap();
    assert_eq!((scalar.rank(), scalar.item().unwrap()), (0, 3.5));
    assert_eq!(Array::full([2; 8], true).unwrap().to_vec().unwrap(), [true; 256]);
    assert_error(Array::<f32>::zeros([1; 9]), &["more than 8 axes"]);
}

#[test]
fn empty_arrays_work() {
    let mut empty = Array::<Vec3>::zeros([4, 0]).unwrap();
    empty.fill(Vec3::ONE).unwrap();
    assert!(empty.is_empty() && empty.to_vec().unwrap().is_empty());
}

#[test]
fn misuse_is_an_error_that_names_the_shapes() {
    let mut grid = Array::<f32>::zeros([2, 3]).unwrap();
    assert_error(grid.get([2, 0]), &["get", "[2, 0]", "out of range", "[2, 3]"]);
    assert_error(grid.set(1, 0.0), &["set", "wrong rank", "[2, 3]"]);
    assert_error(grid.item(), &["item", "[2, 3]"]);
    assert_error(grid.reshape(5), &["reshape", "[2, 3]", "[5]"]);
    assert_error(grid.copy_from_slice(&[1.0; 5]), &["5 values", "[2, 3]"]);
    assert_error("tpu".parse::<Device>(), &["no device `tpu`"]);
}

#[test]
fn an_allocation_that_is_too_large_is_an_error() {
    assert_error(Array::<f32>::zeros(1 << 58), &["out of memory", "1152921504606846976 bytes"]);
    assert_error(Array::<Mat44d>::zeros(1 << 60), &["out of memory"]);
    assert_error(Array::<u8>::zeros([0, 1 << 40, 1 << 40]), &["too large"]);
    assert_eq!(Array::<u8>::zeros(1 << 20).unwrap().get(5).unwrap(), 0);
}

#[test]
fn reused_memory_is_cleared() {
    for _ in 0..3 {
        let mut big = Array::<u32>::zeros(300_001).unwrap();
        assert!(big.to_vec().unwrap().iter().all(|&value| value == 0));
        big.fill(7).unwrap();
    }
}
