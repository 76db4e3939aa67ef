//! Tensors that other libraries make and take.

use std::sync::Arc;

use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataType, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::versioned::Dlpack;
use wp::Result;
use wp::prelude::*;

use crate::support::{array, assert_array, assert_error, shaped};

#[repr(align(4096))]
struct Page([f32; 1024]);

fn page() -> Arc<Page> {
    Arc::new(Page(std::array::from_fn(|k| k as f32)))
}

/// A producer's tensor, whose first element is `first` bytes into `page`.
fn tensor(page: &Arc<Page>, first: u64, shape: &[i64], strides: &[i64]) -> Dlpack {
    let mut tensor = Dynamic::new(shape, strides).prepare().unwrap().initialize(page.clone());
    tensor
        .set_data(page.0.as_ptr().cast_mut().cast())
        .set_byte_offset(first)
        .set_dtype(DLDataType::of::<f32>())
        .set_device(DLDevice::CPU);
    // SAFETY: the tensor keeps the page, and those that describe it wrongly are refused unread.
    unsafe { tensor.finish() }
}

fn import<T: wp::Truth>(tensor: Dlpack) -> Result<Array<T>> {
    // SAFETY: no test writes a tensor that it has imported.
    unsafe { Array::from_dlpack(tensor) }
}

#[test]
fn an_import_shares_memory_until_it_is_written() -> Result<()> {
    let page = page();
    let x = import::<f32>(tensor(&page, 4, &[100], &[1]))?;
    assert!(std::ptr::eq(&x[0], &page.0[1]));
    assert_array(x.sum(), &[], &[5050]);
    assert_array(
        Ok(wp::value_and_gradient(|x| x.square()?.sum(), &x)?.1.slice(s![..2])?),
        &[2],
        &[2, 4],
    );
    for way in 0..3 {
        let mut alone = import::<f32>(tensor(&page, 4, &[1], &[1]))?;
        match way {
            0 => alone.set(0, -1.0)?,
            1 => alone.copy_from_slice(&[-1.0])?,
            _ => alone[0] = -1.0,
        }
        assert_eq!((alone.item()?, page.0[1]), (-1.0, 1.0));
    }
    assert_eq!(Arc::strong_count(&page), 2);
    assert!(x.into_dlpack()?.flags().contains(DlpackFlags::READ_ONLY));
    assert_eq!(Arc::strong_count(&page), 1);
    Ok(())
}

#[test]
fn an_import_takes_any_strides() {
    let imported = |first: u64, shape, strides| {
        import::<f32>(tensor(&page(), 4 * first, shape, strides))?.mul(2.0)
    };
    assert_array(imported(10, &[2, 3], &[1, -4]), &[2, 3], &[20, 12, 4, 22, 14, 6]);
    assert_array(imported(1, &[2, 1, 2], &[0, i64::MAX, 1]), &[2, 1, 2], &[2, 4, 2, 4]);
    assert_array(imported(1022, &[2], &[1]), &[2], &[2044, 2046]);
    assert_array(imported(7, &[], &[]), &[], &[14]);
    assert_array(imported(0, &[0, 3], &[3, 1]), &[0, 3], &[0; 0]);
}

#[test]
fn a_bad_tensor_is_refused_and_released() {
    let page = page();
    assert_error(
        import::<f64>(tensor(&page, 0, &[2], &[1])),
        &["from_dlpack", "float32", "float64"],
    );
    assert_error(import::<f32>(tensor(&page, 1, &[2], &[1])), &["from_dlpack", "multiple"]);
    assert_error(import::<f32>(tensor(&page, 0, &[3], &[i64::MIN])), &["from_dlpack", "strides"]);
    assert_error(import::<f32>(tensor(&page, 0, &[1; 9], &[1; 9])), &["from_dlpack"]);
    assert_eq!(Arc::strong_count(&page), 1);
}

#[test]
fn an_export_is_writable_only_if_nothing_else_has_it() -> Result<()> {
    let is_read_only =
        |x: Array<i16>| x.into_dlpack().unwrap().flags().contains(DlpackFlags::READ_ONLY);
    let x = shaped([2, 3], &[1_i16, 2, 3, 4, 5, 6]);
    assert!(is_read_only(x.clone()));
    assert!(is_read_only({ array(&[1]) }.broadcast_to(2)?));
    let view = x.flip(1)?.transpose()?.into_dlpack()?;
    let described = view.validate().unwrap();
    assert_eq!((described.shape(), described.strides()), (&[3, 2][..], Some(&[-1, 3][..])));
    assert_eq!(
        (described.dtype(), described.device() == DLDevice::CPU),
        (DLDataType::of::<i16>(), x.device().is_host())
    );
    assert_array(import::<i16>(view)?.add(0), &[3, 2], &[3, 6, 2, 5, 1, 4]);
    assert_array(import::<i16>(x.slice(s![1])?.into_dlpack()?)?.add(0), &[3], &[4, 5, 6]);
    let windows = import::<f32>(tensor(&page(), 4 * 1020, &[3, 2], &[1, 1]))?;
    assert!(windows.into_dlpack()?.flags().contains(DlpackFlags::READ_ONLY));
    assert!(!is_read_only(x));
    Ok(())
}
