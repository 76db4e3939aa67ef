//! What a GPU's kernels print. It is shown when the host next waits.

use std::sync::Arc;

use cudarc::driver::DriverError;
use wp_codegen::cuda::CudaKernel;
use wp_native::cuda::PRINT_WORDS;

use super::driver::Handle;

/// The buffer that [`Origin::prints`](wp_native::cuda::Origin::prints) describes.
pub struct Prints {
    host: Handle<u64>,
    pub device: u64,
}

impl Prints {
    pub fn new() -> Result<Self, DriverError> {
        super::memory::pinned(1 + PRINT_WORDS)
            .map(|(host, device)| Self { host: Handle(host), device })
    }

    /// # Safety
    ///
    /// Nothing else, on the host or the GPU, is using the buffer.
    pub unsafe fn flush(&self, kernels: &[Arc<CudaKernel>]) {
        // SAFETY: the buffer has that many words, and the caller has it alone.
        let buffer = unsafe { std::slice::from_raw_parts_mut(self.host.0, 1 + PRINT_WORDS) };
        let claimed = std::mem::take(&mut buffer[0]) as usize;
        let mut words = &buffer[1..=claimed.min(PRINT_WORDS)];
        while let [head, values @ ..] = words
            && let Some(rest) = kernels[(head >> 32) as usize].print(*head as u32 as usize, values)
        {
            words = rest;
        }
        if claimed > PRINT_WORDS {
            println!("[the GPU printed more than {PRINT_WORDS} numbers, and the rest is lost]");
        }
    }
}
