//! NumPy's `.npy` and `.npz` files.
//!
//! The components of an element are the file's last axes: an `Array<Vec3>` of shape `[n]` is a file
//! of shape `(n, 3)`, and an `Array<Mat33>` one of shape `(n, 3, 3)`.

use std::any::type_name;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};
use wp_codegen::frontend::{RecordKind, Type};
use wp_codegen::ir::Scalar;
use wp_runtime::{Device, Error, RawArray, Result};

use crate::{Array, Value};

/// NumPy's own limit on a header.
const MAX_HEADER_BYTES: usize = 10_000;

/// An element as NumPy sees it: a block of numbers of one type.
struct Block {
    scalar: Scalar,
    shape: Vec<u64>,
}

impl Block {
    fn of<T: Value>() -> io::Result<Self> {
        let (ty, leaves) = (T::describe(), T::describe().element().leaves);
        let scalar = leaves.first().map_or(Scalar::U8, |leaf| leaf.ty);
        let is_packed = leaves
            .iter()
            .enumerate()
            .all(|(k, leaf)| leaf.ty == scalar && leaf.offset == k * scalar.bytes());
        if scalar == Scalar::BF16 {
            return Err(invalid("NumPy has no bf16; convert it to `f32`"));
        }
        if !is_packed || leaves.len() * scalar.bytes() != size_of::<T>() {
            let name = type_name::<T>();
            return Err(invalid(format!(
                "`{name}` is not numbers of one type side by side; use an array for each field"
            )));
        }
        Ok(Self { scalar, shape: block_shape(&ty) })
    }

    /// NumPy's name for the numbers, without their byte order.
    fn code(&self) -> String {
        let kind = match self.scalar {
            Scalar::Bool => 'b',
            ty if ty.is_float() => 'f',
            ty if ty.is_signed() => 'i',
            _ => 'u',
        };
        format!("{kind}{}", self.scalar.bytes())
    }
}

fn block_shape(ty: &Type) -> Vec<u64> {
    match ty {
        Type::Scalar(_) => Vec::new(),
        Type::List(item, len) => [vec![*len as u64], block_shape(item)].concat(),
        Type::Record(record)
            if record.names.is_some_and(|it| matches!(it.kind, RecordKind::Components)) =>
        {
            block_shape(&record.fields[0].1)
        }
        _ => vec![ty.element().leaves.len() as u64],
    }
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn in_file(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::File { path: path.to_owned(), cause }
}

/// Reads the header, and returns it with its size. `npyz` trusts a header's length and extents,
/// and its parser is slow on deep nesting, so those are screened first.
fn read_header(file: &mut impl Read) -> io::Result<(NpyHeader, u64)> {
    let mut bytes = Vec::new();
    file.take(12).read_to_end(&mut bytes)?;
    let (start, length) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, low, high, _, _]) => (10, u16::from_le_bytes([low, high]).into()),
        Some(&[_, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        Some(_) => return Err(invalid("the file is truncated in its header")),
        None => {
            return Err(invalid(
                "this is not a .npy file: it does not start with NumPy's signature",
            ));
        }
    };
    if length > MAX_HEADER_BYTES {
        return Err(invalid(format!(
            "the header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}"
        )));
    }
    file.take((start + length).saturating_sub(bytes.len()) as u64).read_to_end(&mut bytes)?;
    if bytes.len() < start + length {
        return Err(invalid("the file is truncated in its header"));
    }

    let text = String::from_utf8_lossy(&bytes[start..]);
    if text.matches(['{', '[', '(']).count() > 2 {
        return Err(invalid(
            "the header is damaged, or has a structured dtype; save an array for each field",
        ));
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    if numbers
        .try_fold(1_u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1)))
        .is_none()
    {
        return Err(invalid("the header's shape is too large"));
    }
    Ok((NpyHeader::from_reader(&bytes[..])?, bytes.len() as u64))
}

/// The shape of the array in a file with this header, and whether its bytes must be swapped.
fn interpret<T: Value>(header: &NpyHeader, block: &Block) -> io::Result<(Vec<usize>, bool)> {
    let (name, code) = (type_name::<T>(), block.code());
    let is_swapped = match header.dtype() {
        DType::Plain(ty) if ty.to_string()[1..] == code => ty.endianness() == Endianness::Big,
        other => {
            return Err(invalid(format!(
                "the file holds {}, but `{name}` needs '<{code}' ({})",
                other.descr(),
                block.scalar
            )));
        }
    };
    let shape = header.shape().strip_suffix(&block.shape[..]).ok_or_else(|| {
        invalid(format!(
            "the file has shape {:?}, but for `{name}` it must end in {:?}",
            header.shape(),
            block.shape
        ))
    })?;
    Ok((shape.iter().map(|&extent| extent as usize).collect(), is_swapped))
}

/// Rewrites column-major numbers of `size` bytes in row-major order.
fn to_row_major(bytes: &mut [u8], size: usize, header: &NpyHeader) -> io::Result<()> {
    let mut source = Vec::new();
    source.try_reserve_exact(bytes.len())?;
    source.extend_from_slice(bytes);
    for (mut position, number) in (0_u64..).zip(bytes.chunks_exact_mut(size)) {
        let mut from = 0;
        for (extent, stride) in header.shape().iter().zip(header.strides()).rev() {
            from += position % extent * stride;
            position /= extent;
        }
        number.copy_from_slice(&source[from as usize * size..][..size]);
    }
    Ok(())
}

fn read_numbers(
    file: &mut impl Read,
    bytes: &mut [u8],
    scalar: Scalar,
    header: &NpyHeader,
    is_swapped: bool,
) -> io::Result<()> {
    file.read_exact(bytes)?;
    if is_swapped {
        bytes.chunks_exact_mut(scalar.bytes()).for_each(<[u8]>::reverse);
    }
    if scalar == Scalar::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    if header.order() == Order::Fortran {
        to_row_major(bytes, scalar.bytes(), header)
    } else {
        Ok(())
    }
}

impl<T: Value> Array<T> {
    /// Reads a `.npy` file, in either order and either byte order.
    ///
    /// The file's numbers must have the type of `T`'s, and its last axes the shape of `T`: a file
    /// of `float32` with shape `(n, 3)` loads as `Array<Vec3>` or as `Array<f32>`.
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self> {
        let failed = in_file(path.as_ref());
        let file = File::open(&path).map_err(&failed)?;
        let metadata = file.metadata().map_err(&failed)?;
        Self::read_npy(file, if metadata.is_file() { metadata.len() } else { u64::MAX }, failed)
    }

    /// Reads the array called `name` in a `.npz` file, compressed or not, as [`Array::load_npy`] does.
    pub fn load_npz(path: impl AsRef<Path>, name: &str) -> Result<Self> {
        let read = || {
            let (mut archive, mut bytes) = (zip::ZipArchive::new(File::open(&path)?)?, Vec::new());
            let Some(entry) = archive.index_for_name(&format!("{name}.npy")) else {
                let names: Vec<_> = archive.file_names().flatten().collect();
                return Err(invalid(format!("it has no array `{name}`, only {names:?}")));
            };
            // Only reading tells the true size, and checks the sum.
            archive.by_index(entry)?.read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = read().map_err(in_file(path.as_ref()))?;
        Self::read_npy(&bytes[..], bytes.len() as u64, in_file(path.as_ref()))
    }

    fn read_npy(
        mut file: impl Read,
        size: u64,
        failed: impl Fn(io::Error) -> Error,
    ) -> Result<Self> {
        let block = Block::of::<T>().map_err(&failed)?;
        let (header, header_bytes) = read_header(&mut file).map_err(&failed)?;
        let (shape, is_swapped) = interpret::<T>(&header, &block).map_err(&failed)?;
        let needed = header.len().saturating_mul(block.scalar.bytes() as u64);
        let present = size.saturating_sub(header_bytes);
        if present < needed {
            let shape = header.shape();
            return Err(failed(invalid(format!(
                "the file is truncated: shape {shape:?} needs {needed} bytes, and it has {present}"
            ))));
        }

        let mut raw = RawArray::zeroed(Device::cpu(), shape[..].into(), size_of::<T>())?;
        // SAFETY: the new array has that many zeroed bytes, and nothing else refers to them.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(raw.host_address_mut()?, raw.count() * size_of::<T>())
        };
        read_numbers(&mut file, bytes, block.scalar, &header, is_swapped).map_err(&failed)?;
        // SAFETY: any bits are a valid number, and each `bool` has been made 0 or 1.
        unsafe { Self::from_raw(raw) }.to(Device::current()?)
    }

    /// Writes a `.npy` file that [`Array::load_npy`] and NumPy read.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let failed = in_file(path.as_ref());
        let (block, host) =
            (Block::of::<T>().map_err(&failed)?, self.on_its_own()?.to(Device::cpu())?);
        // SAFETY: the array has that many bytes, and `Block::of` found no padding among them.
        let bytes = unsafe {
            std::slice::from_raw_parts(host.raw.host_address()?, self.len() * size_of::<T>())
        };
        let order = if block.scalar.bytes() == 1 { '|' } else { '<' };
        let ty: TypeStr = format!("{order}{}", block.code()).parse().expect("NumPy has this type");
        let shape: Vec<_> =
            self.shape().iter().map(|&extent| extent as u64).chain(block.shape).collect();
        let write = || {
            let options = WriteOptions::new_header_only().dtype(DType::Plain(ty)).shape(&shape);
            options.writer(File::create(&path)?).write_header_only()?.write_all(bytes)
        };
        write().map_err(failed)
    }
}
