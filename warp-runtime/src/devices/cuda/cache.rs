//! The disk cache of CUBINs.
//!
//! An entry is named by the hash of everything that shapes its code. It holds a hash of that name
//! and the code, and then the code. It is written under another name and renamed, so processes can
//! share the cache. An entry that cannot be read, checked or written costs a compilation.

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Nvrtc;

fn folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("WP_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(dirs::cache_dir()?.join("wp")))
}

fn checksum(name: &str, image: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(name).chain_update(image).finalize().into()
}

fn read(folder: &Path, name: &str) -> Option<Vec<u8>> {
    let entry = std::fs::read(folder.join(name)).ok()?;
    let (sum, image) = entry.split_first_chunk()?;
    (*sum == checksum(name, image)).then(|| image.to_vec())
}

fn write(folder: &Path, name: &str, image: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[&checksum(name, image), image].concat())?;
    file.persist(folder.join(name))?;
    Ok(())
}

/// The machine code of `source`. The error is the compiler's log.
pub fn compiled(nvrtc: &Nvrtc, source: &str, architecture: u32) -> Result<Vec<u8>, String> {
    let key = [&nvrtc.identity, &Nvrtc::options(architecture).join(" "), source].join("\0");
    let digits: String = Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("{digits}.cubin");
    let folder = folder();
    if let Some(image) = folder.as_ref().and_then(|folder| read(folder, &name)) {
        return Ok(image);
    }
    let image = nvrtc.compile(source, architecture)?.image;
    _ = folder.map(|folder| write(&folder, &name, &image));
    Ok(image)
}
