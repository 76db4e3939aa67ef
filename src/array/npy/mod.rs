//! NumPy's `.npy` and `.npz` files.
//!
//! The components of an element are the file's last axes: an `Array<Vec3>` of shape `[n]` is a file
//! of shape `(n, 3)`, and an `Array<Mat33>` one of shape `(n, 3, 3)`.

#[cfg(feature = "npz")]
mod archive;
mod header;

use std::any::type_name;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use wp_codegen::frontend::{RecordKind, Type};
use wp_codegen::ir::Scalar;
use wp_runtime::{Device, Error, RawArray, Result};

use self::header::Header;
use crate::{Array, Value};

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

/// The shape of the array in a file with this header, and whether its bytes must be swapped.
fn interpret<T: Value>(header: &Header, block: &Block) -> io::Result<(Vec<usize>, bool)> {
    let name = type_name::<T>();
    let code = block.code();
    let descr = &header.descr;
    if descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr) != code {
        return Err(invalid(format!(
            "the file holds '{}', but `{name}` needs '<{code}' ({})",
            descr.escape_debug(),
            block.scalar
        )));
    }
    let is_swapped = descr.starts_with('>');
    let shape = header.shape.strip_suffix(&block.shape[..]).ok_or_else(|| {
        invalid(format!(
            "the file has shape {:?}, but for `{name}` it must end in {:?}",
            header.shape, block.shape
        ))
    })?;
    Ok((shape.iter().map(|&extent| extent as usize).collect(), is_swapped))
}

/// Reads column-major numbers of `size` bytes into row-major order, a few at a time.
fn read_transposed(
    file: &mut impl Read,
    bytes: &mut [u8],
    size: usize,
    shape: &[u64],
) -> io::Result<()> {
    const BUFFER_BYTES: usize = 8192;
    let mut buffer = [0; BUFFER_BYTES];
    for start in (0..bytes.len()).step_by(BUFFER_BYTES) {
        let numbers = &mut buffer[..BUFFER_BYTES.min(bytes.len() - start)];
        file.read_exact(numbers)?;
        for (mut rest, number) in ((start / size) as u64..).zip(numbers.chunks_exact(size)) {
            let mut position = 0;
            for extent in shape {
                position = position * extent + rest % extent;
                rest /= extent;
            }
            bytes[position as usize * size..][..size].copy_from_slice(number);
        }
    }
    Ok(())
}

fn read_numbers(
    file: &mut impl Read,
    bytes: &mut [u8],
    scalar: Scalar,
    header: &Header,
    is_swapped: bool,
) -> io::Result<()> {
    let outcome = match header.is_column_major {
        true => read_transposed(file, bytes, scalar.bytes(), &header.shape),
        false => file.read_exact(bytes),
    };
    // The size of a pipe or of an archive's entry is known only once it has been read.
    outcome.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            let shape = &header.shape;
            invalid(format!("the file is truncated: shape {shape:?} needs {} bytes", bytes.len()))
        }
        _ => error,
    })?;
    if is_swapped {
        bytes.chunks_exact_mut(scalar.bytes()).for_each(<[u8]>::reverse);
    }
    if scalar == Scalar::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(())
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

    /// The file has at most `size` bytes.
    fn read_npy(
        mut file: impl Read,
        size: u64,
        failed: impl Fn(io::Error) -> Error,
    ) -> Result<Self> {
        let block = Block::of::<T>().map_err(&failed)?;
        let (header, header_bytes) = Header::read(&mut file).map_err(&failed)?;
        let (shape, is_swapped) = interpret::<T>(&header, &block).map_err(&failed)?;
        let needed =
            header.shape.iter().product::<u64>().saturating_mul(block.scalar.bytes() as u64);
        let present = size.saturating_sub(header_bytes);
        if present < needed {
            let shape = &header.shape;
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
    #[track_caller]
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let failed = in_file(path.as_ref());
        let (block, host) =
            (Block::of::<T>().map_err(&failed)?, self.on_its_own()?.to(Device::cpu())?);
        // SAFETY: the array has that many bytes, and `Block::of` found no padding among them.
        let bytes = unsafe {
            std::slice::from_raw_parts(host.raw.host_address()?, self.len() * size_of::<T>())
        };
        let order = if block.scalar.bytes() == 1 { '|' } else { '<' };
        let header = Header {
            descr: format!("{order}{}", block.code()),
            is_column_major: false,
            shape: self.shape().iter().map(|&extent| extent as u64).chain(block.shape).collect(),
        };
        let write = || {
            let mut file = File::create(&path)?;
            file.write_all(&header.to_bytes())?;
            file.write_all(bytes)
        };
        write().map_err(failed)
    }
}
