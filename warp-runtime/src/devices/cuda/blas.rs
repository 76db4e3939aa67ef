//! Matrix products on cuBLAS, if it is installed beside NVRTC or on the loader's path.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::path::Path;

use cudarc::driver::sys::CUstream;
use libloading::Library;
use wp_codegen::ir::Scalar;

use super::driver::Handle;
use super::{Allocation, Gpu, Work};
use crate::backend::{Operand, Product};
use crate::error::{Error, Result};

/// `cublasSgemmStridedBatched` and its twin for `double`. Each matrix is an address, the distance
/// between its columns, and that to the next matrix.
type Gemm = unsafe extern "C" fn(
    *mut c_void,
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    *const c_void,
    u64,
    c_int,
    i64,
    u64,
    c_int,
    i64,
    *const c_void,
    u64,
    c_int,
    i64,
    c_int,
) -> c_int;

/// A cuBLAS handle on the stream of a GPU.
pub(super) struct Blas {
    handle: Handle<c_void>,
    single: Gemm,
    double: Gemm,
    _library: Library,
}

impl Blas {
    /// The GPU's context is current.
    fn open(gpu: &Gpu) -> Option<Self> {
        let (major, folder) = (gpu.nvrtc.major, gpu.nvrtc.path.parent()?);
        let name = if cfg!(windows) {
            format!("cublas64_{major}.dll")
        } else {
            format!("libcublas.so.{major}")
        };
        let paths = [folder, &folder.join("../../cublas/lib"), Path::new("")]
            .map(|folder| folder.join(&name));
        // SAFETY: the library is cuBLAS, which is safe to load, and each type is that of `cublas_api.h`.
        unsafe {
            let library = paths.iter().find_map(|path| Library::new(path).ok())?;
            let create = *library
                .get::<unsafe extern "C" fn(*mut *mut c_void) -> c_int>("cublasCreate_v2")
                .ok()?;
            let set_stream = *library
                .get::<unsafe extern "C" fn(*mut c_void, CUstream) -> c_int>("cublasSetStream_v2")
                .ok()?;
            let [single, double] = ["S", "D"].map(|ty| {
                library
                    .get::<Gemm>(&format!("cublas{ty}gemmStridedBatched"))
                    .ok()
                    .map(|symbol| *symbol)
            });
            let (single, double, mut handle) = (single?, double?, std::ptr::null_mut());
            (create(&raw mut handle) == 0 && set_stream(handle, gpu.stream.0) == 0)
                .then_some(Self { handle: Handle(handle), single, double, _library: library })
        }
    }
}

/// cuBLAS is column-major, so it sees a row-major matrix as its transpose. Returns whether it must
/// transpose `operand` to see that, and the distance between what it takes for columns.
fn described(operand: Operand, [rows, columns]: [usize; 2]) -> Option<(c_int, c_int)> {
    let [between, down, across] = operand.strides;
    let leading = |unit: isize, length: usize, stride: isize, count: usize| {
        let stride = if count == 1 { length as isize } else { stride };
        c_int::try_from(stride)
            .ok()
            .filter(|_| (unit == 1 || length == 1) && stride >= length as isize && between >= 0)
    };
    leading(across, columns, down, rows)
        .map(|ld| (0, ld))
        .or(leading(down, rows, across, columns).map(|ld| (1, ld)))
}

/// The arguments of a call, if there is a cuBLAS and it can take these strides.
struct Call<'a> {
    blas: &'a Blas,
    /// What [`described`] says of `a` and of `b`.
    forms: [(c_int, c_int); 2],
    /// The size of the batch, the rows and columns of `c`, and the columns of `a`.
    extents: [c_int; 4],
}

impl<'a> Call<'a> {
    fn new(gpu: &'a Gpu, product: &Product) -> Result<Option<Self>> {
        let Product { batch, rows, columns, depth, operands: [_, a, b], ty } = *product;
        let blas = gpu.call("opening cuBLAS", || Ok(gpu.blas.get_or_init(|| Blas::open(gpu))))?;
        let call = || {
            let int = |extent| c_int::try_from(extent).ok();
            Some(Self {
                blas: blas.as_ref().filter(|_| matches!(ty, Scalar::F32 | Scalar::F64))?,
                forms: [described(a, [rows, depth])?, described(b, [depth, columns])?],
                extents: [int(batch)?, int(rows)?, int(columns)?, int(depth)?],
            })
        };
        Ok(call())
    }
}

pub fn can_multiply(gpu: &Gpu, product: &Product) -> Result<bool> {
    Ok(Call::new(gpu, product)?.is_some())
}

/// # Safety
///
/// `product` describes matrices in `buffers`, which are on one GPU. The result is contiguous.
pub unsafe fn multiply(product: &Product, buffers: [&Allocation; 3]) -> Result<()> {
    let gpu = buffers[0].gpu;
    let Call { blas, forms: [(a_op, lda), (b_op, ldb)], extents: [batch, m, n, k] } =
        Call::new(gpu, product)?.expect("the product has been accepted");
    let [c, a, b] = [0, 1, 2]
        .map(|k| buffers[k].address + (product.operands[k].offset * product.ty.bytes()) as u64);
    let (gemm, one, zero): (_, *const c_void, *const c_void) = match product.ty {
        Scalar::F32 => {
            (blas.single, std::ptr::from_ref(&1_f32).cast(), std::ptr::from_ref(&0_f32).cast())
        }
        _ => (blas.double, std::ptr::from_ref(&1_f64).cast(), std::ptr::from_ref(&0_f64).cast()),
    };
    let [c_next, a_next, b_next] = product.operands.map(|operand| operand.strides[0] as i64);
    let status = Cell::new(0);
    let call = || {
        // SAFETY: the caller vouches for the matrices. Their transposes are multiplied, in the other order.
        status.set(unsafe {
            gemm(
                blas.handle.0,
                b_op,
                a_op,
                n,
                m,
                k,
                one,
                b,
                ldb,
                b_next,
                a,
                lda,
                a_next,
                zero,
                c,
                n,
                c_next,
                batch,
            )
        })
    };
    // SAFETY: the call only adds work on those buffers to the GPU's stream.
    unsafe { gpu.submit(Work::Library(&call), buffers.into_iter().zip([true, false, false])) }?;
    match status.get() {
        0 => Ok(()),
        status => Err(Error::Device(format!(
            "cuBLAS failed on cuda:{} with status {status}",
            gpu.ordinal
        ))),
    }
}
