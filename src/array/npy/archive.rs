//! `.npz` files, which are ZIP archives of `.npy` files.

use std::fs::File;
use std::io;
use std::path::Path;

use wp_runtime::Result;
use zip::{CompressionMethod, ZipArchive};

use super::{in_file, invalid};
use crate::{Array, Value};

/// The most bytes that one byte of a deflated stream can stand for.
const MAX_INFLATION: u64 = 1032;

impl<T: Value> Array<T> {
    /// Reads the array called `name` in a `.npz` file, compressed or not, as [`Array::load_npy`] does.
    ///
    /// This needs the feature `npz`, which is on by default.
    pub fn load_npz(path: impl AsRef<Path>, name: &str) -> Result<Self> {
        let failed = in_file(path.as_ref());
        let file = File::open(&path).map_err(&failed)?;
        let file_bytes = file.metadata().map_err(&failed)?.len();
        let mut archive = ZipArchive::new(file).map_err(|error| failed(error.into()))?;
        let Some(index) = archive.index_for_name(&format!("{name}.npy")) else {
            let names: Vec<_> = archive.file_names().flatten().collect();
            return Err(failed(invalid(format!("it has no array `{name}`, only {names:?}"))));
        };
        let mut entry = archive.by_index(index).map_err(|error| failed(error.into()))?;

        // An archive may claim any size, so no more is allocated than its bytes could hold.
        let is_stored = entry.compression() == CompressionMethod::Stored;
        let packed = entry.compressed_size().min(file_bytes);
        let most = if is_stored { packed } else { packed.saturating_mul(MAX_INFLATION) };
        let size = entry.size().min(most);
        let array = Self::read_npy(&mut entry, size, &failed)?;
        // The checksum is compared at the end of the entry.
        io::copy(&mut entry, &mut io::sink()).map_err(&failed)?;
        Ok(array)
    }
}
