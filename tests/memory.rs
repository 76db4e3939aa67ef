//! Running out of memory is an error. This is a program of its own, since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Write;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use wp::geometry::{Aabb, Bvh, HashGrid, Mesh};
use wp::prelude::*;
use wp::sparse::SparseMatrix;
use wp::{Error, Result};

/// An allocation of this many bytes is one that follows the size of the input.
const LARGE: usize = 16 << 10;
/// Enough items to make a vector of them large.
const LEN: usize = 5000;

/// How many more large allocations succeed.
static ALLOWED: AtomicIsize = AtomicIsize::new(isize::MAX);
/// The size above which none does.
static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Limited;

// SAFETY: it refuses a request, or passes it on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size();
        if size > CEILING.load(Relaxed) || (size >= LARGE && ALLOWED.fetch_sub(1, Relaxed) <= 0) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got the block from the system's allocator.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Limited = Limited;

/// The limits hold for the whole process, so tests take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets memory run out at each large allocation of `work` in turn, until it has all it needs.
#[track_caller]
fn assert_survives<T>(work: impl Fn() -> Result<T>) {
    // The first run compiles its kernels.
    work().unwrap();
    for allowed in 0.. {
        ALLOWED.store(allowed, Relaxed);
        let outcome = work();
        ALLOWED.store(isize::MAX, Relaxed);
        match outcome {
            Ok(_) => return assert!(allowed > 0, "it makes no large allocation"),
            Err(Error::OutOfMemory(_)) => {}
            Err(other) => panic!("after {allowed} allocations: {other}"),
        }
    }
}

/// Runs `work` with no allocation above `bytes`.
fn with_ceiling<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    CEILING.store(bytes, Relaxed);
    let outcome = work();
    CEILING.store(usize::MAX, Relaxed);
    outcome
}

fn is_out_of_memory<T>(outcome: Result<T>) -> bool {
    matches!(outcome, Err(Error::OutOfMemory(_)))
}

/// A sparse matrix with a one at every place.
fn ones(rows: usize, columns: usize) -> Result<SparseMatrix<f32>> {
    let numbers = Array::<usize>::arange(0, rows * columns, 1)?;
    let values = Array::<f32>::ones(numbers.len())?;
    let places = [numbers.div(columns)?, numbers.rem(columns)?];
    SparseMatrix::from_triplets([rows, columns], &places[0], &places[1], &values)
}

#[test]
fn sparse_matrices() -> Result<()> {
    let _turn = turn();
    let column = ones(LEN, 1)?;
    let row = ones(1, LEN)?;
    let pair = ones(1, 2)?;
    assert_survives(|| ones(LEN, 1));
    assert_survives(|| row.transpose());
    assert_survives(|| column.matmul(&pair));
    assert_survives(|| row.matmul(&column));
    assert!(is_out_of_memory(with_ceiling(10 << 20, || column.matmul(&row))));
    Ok(())
}

#[test]
fn a_sparse_product_keeps_nothing_for_each_term() -> Result<()> {
    let _turn = turn();
    let square = ones(128, 128)?;
    square.matmul(&square)?;
    // There are 2^21 terms.
    let product = with_ceiling(1 << 20, || square.matmul(&square))?;
    assert_eq!(product.blocks().components()?.to_vec()?, [128.0; 128 * 128]);
    Ok(())
}

#[test]
fn geometry() -> Result<()> {
    let _turn = turn();
    let points = Array::<Vec3>::from_components(&Array::rand([LEN, 3], 1)?)?;
    let boxes: Vec<_> = points.to_vec()?.into_iter().map(|p| Aabb { min: p, max: p }).collect();
    let boxes = Array::from_slice(&boxes)?;
    let faces: Vec<_> = (2..LEN as u32).map(|k| [k - 2, k - 1, k]).collect();
    let faces = Array::from_slice(&faces)?;
    assert_survives(|| HashGrid::new(&points, 0.1));
    assert_survives(|| Bvh::new(&boxes));
    assert_survives(|| Mesh::new(&points, &faces));
    Ok(())
}

#[test]
fn lists_of_indices_and_of_arrays() -> Result<()> {
    let _turn = turn();
    let x = Array::<f32>::ones(3)?;
    let indices = vec![1_usize; LEN];
    let arrays = vec![&x; LEN];
    assert_survives(|| x.slice(s![&indices[..]]));
    assert_survives(|| Array::stack(&arrays, 0));
    Ok(())
}

#[test]
fn printing_keeps_no_text_for_each_element() -> Result<()> {
    let _turn = turn();
    let x = Array::<u8>::zeros([4; 8])?;
    let want = x.to_string();
    let mut text = String::with_capacity(want.len());
    with_ceiling(2 * x.len(), || write!(text, "{x}")).unwrap();
    assert_eq!(text, want);
    Ok(())
}

#[test]
fn matrices_of_derivatives() -> Result<()> {
    let _turn = turn();
    let x = Array::<f64>::ones(60)?;
    let long = Array::<f64>::ones(LEN)?;
    assert_survives(|| wp::jacobian(|x| x.square(), &x));
    assert_survives(|| wp::gradcheck(|x| x[0].square(), &[&x], 1));
    assert!(is_out_of_memory(with_ceiling(10 << 20, || wp::jacobian(|x| x.square(), &long))));
    let check = || wp::gradcheck(|x| x[0].square(), &[&long], 1);
    assert!(is_out_of_memory(with_ceiling(10 << 20, check)));
    Ok(())
}

#[test]
fn files() -> Result<()> {
    let _turn = turn();
    let file = tempfile::NamedTempFile::new().unwrap();
    Array::<f32>::ones(LEN)?.save_npy(&file)?;
    assert_survives(|| Array::<f32>::load_npy(&file));
    Ok(())
}

#[cfg(feature = "npz")]
#[test]
fn archives() -> Result<()> {
    use zip::CompressionMethod::{Deflated, Stored};

    let _turn = turn();
    let file = tempfile::NamedTempFile::new().unwrap();
    // It stays alive, or its memory would be reused without asking the allocator.
    let saved = Array::<u8>::zeros(2 << 20)?;
    saved.save_npy(&file)?;
    let whole = std::fs::read(&file).unwrap();
    let archive = |method, bytes: &[u8]| {
        let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        writer.start_file("x.npy", options).unwrap();
        std::io::Write::write_all(&mut writer, bytes).unwrap();
        writer.finish().unwrap().into_inner()
    };
    let load = |bytes: &[u8], ceiling| {
        std::fs::write(&file, bytes).unwrap();
        with_ceiling(ceiling, || Array::<u8>::load_npz(&file, "x"))
    };
    for method in [Stored, Deflated] {
        assert!(is_out_of_memory(load(&archive(method, &whole), 1 << 20)));

        // The directory claims the size of the whole file, and the entry holds its start.
        let mut false_claim = archive(method, &whole[..200]);
        let directory = false_claim.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
        false_claim[directory + 24..][..4].copy_from_slice(&(whole.len() as u32).to_le_bytes());
        let error = load(&false_claim, 1 << 20).unwrap_err();
        assert!(matches!(error, Error::File { .. }), "{error}");
    }
    assert_eq!(load(&archive(Deflated, &whole), 3 << 20)?.len(), saved.len());
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn an_ndarray_in_another_order() {
    let _turn = turn();
    let matrix = ndarray::Array2::<f32>::ones([LEN, 2]);
    assert_survives(|| Array::from_ndarray(&matrix.t()));
}
