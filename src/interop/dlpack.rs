//! DLPack tensors, as `dlpark` owns them.

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::versioned::Dlpack;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use wp_codegen::ir::Scalar as ScalarType;
use wp_runtime::{Axis, Device, Error, Foreign, Layout, RawArray, Result};

use crate::scalar::scalar_type;
use crate::{Array, Truth};

fn data_type(ty: ScalarType) -> DLDataType {
    let code = match ty {
        ScalarType::Bool => DLDataTypeCode::BOOL,
        ScalarType::BF16 => DLDataTypeCode::BFLOAT,
        _ if ty.is_float() => DLDataTypeCode::FLOAT,
        _ if ty.is_signed() => DLDataTypeCode::INT,
        _ => DLDataTypeCode::UINT,
    };
    DLDataType::scalar(code, 8 * ty.bytes() as u8)
}

fn type_name(DLDataType { code, bits, lanes }: DLDataType) -> String {
    let names = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];
    let name = names.get(usize::from(code.0)).unwrap_or(&"other");
    if lanes == 1 { format!("{name}{bits}") } else { format!("{name}{bits}x{lanes}") }
}

impl<T: Truth> Array<T> {
    /// Gives the elements to another library, without a copy, once the device has computed them.
    /// The tensor is marked read-only if a clone, a view or a tape has them too.
    ///
    /// For elements such as `Vec3`, export their [`components`](Self::components).
    #[track_caller]
    pub fn into_dlpack(self) -> Result<Dlpack> {
        let (refuse, raw) = (|cause: String| Error::shape("into_dlpack", cause), self.raw);
        let ((address, is_alone), device) = (raw.lend(size_of::<T>())?, raw.device());
        let strides: Vec<_> = raw.layout().axes.iter().map(|axis| axis.stride).collect();
        let prepared = Dynamic::new(raw.shape(), &strides[..])
            .prepare()
            .map_err(|error| refuse(error.to_string()))?;
        let mut tensor = prepared.initialize(Box::new(raw));
        tensor
            .set_data(std::ptr::with_exposed_provenance_mut(address))
            .set_dtype(data_type(scalar_type::<T>()))
            .set_device(
                device
                    .cuda_ordinal()
                    .map_or(DLDevice::CPU, |ordinal| DLDevice::cuda(ordinal as i32)),
            );
        // SAFETY: the descriptor is that of the array, which the tensor owns. It may be written only
        // if nothing else has its storage.
        unsafe {
            tensor.set_flags_unchecked(if is_alone {
                DlpackFlags::empty()
            } else {
                DlpackFlags::READ_ONLY
            });
            Ok(tensor.finish())
        }
    }

    /// An array over the memory of `tensor`, on its device, with any strides. That memory is never
    /// written: a write copies it first. The tensor is released when nothing needs it any more.
    ///
    /// Kernels read a few bytes ahead, so host memory that ends within 16 bytes of a page is copied.
    ///
    /// # Errors
    ///
    /// If its elements are not of type `T`, or it is neither on the CPU nor on a CUDA device.
    ///
    /// # Safety
    ///
    /// The tensor describes its memory truly, and a `bool` there is 0 or 1. The work that writes it
    /// has finished, and nothing writes it again until it is released.
    pub unsafe fn from_dlpack<M: ManagedTensorBase + 'static>(tensor: Managed<M>) -> Result<Self> {
        let refuse = |cause: String| Error::shape("from_dlpack", cause);
        let described = tensor.validate().map_err(|error| refuse(error.to_string()))?;
        let [given, wanted] = [described.dtype(), data_type(scalar_type::<T>())];
        if given != wanted {
            return Err(refuse(format!(
                "the tensor holds {}, not {}",
                type_name(given),
                type_name(wanted)
            )));
        }
        let device = match described.device() {
            DLDevice { device_type: DLDeviceType::CPU | DLDeviceType::CUDAHOST, .. } => {
                Device::cpu()
            }
            DLDevice { device_type: DLDeviceType::CUDA, device_id } => {
                Device::cuda(device_id as usize)?
            }
            other => return Err(refuse(format!("{other:?} is neither the CPU nor a CUDA device"))),
        };
        let strides = described.strides_or_compact().map_err(|error| refuse(error.to_string()))?;
        // The stride along an axis of one element may be anything.
        let axis = |(&extent, &stride): (&i64, &i64)| Axis {
            extent: extent as usize,
            stride: if extent > 1 { stride as isize } else { 0 },
        };
        let layout =
            Layout { offset: 0, axes: described.shape().iter().zip(&*strides).map(axis).collect() };
        // SAFETY: the descriptor has been validated, and the caller vouches for the elements.
        unsafe {
            let address = tensor
                .tensor()
                .data
                .expose_provenance()
                .saturating_add(described.byte_offset() as usize);
            let foreign =
                Foreign { device, address, size: size_of::<T>(), layout, owner: Box::new(tensor) };
            RawArray::borrowed("from_dlpack", foreign).map(|raw| Self::from_raw(raw))
        }
    }
}
