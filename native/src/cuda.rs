//! The C++ that starts every CUDA kernel, and the host's view of the structs that it declares.

/// The prelude.
pub const PRELUDE: &str = include_str!("prelude.cuh");

/// The most threads in a block.
pub const BLOCK_THREADS: usize = 256;

/// How much a GPU can print between two waits.
pub const PRINT_WORDS: usize = 1 << 17;

/// The first failed check of a series of launches. It lies in host memory that the GPU can write.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct FaultRecord {
    /// Held by the thread that is writing the record.
    pub lock: u32,
    /// Whether the rest has been written.
    pub is_set: u32,
    /// [`Origin::launch`].
    pub launch: u32,
    /// [`Origin::kernel`].
    pub kernel: u32,
    /// The number of the check within its kernel.
    pub check: u64,
    /// The thread's position in the grid. Of a launch's faults, the lowest thread's is kept.
    pub thread: u64,
    /// The bits of the values that describe the fault.
    pub details: [u64; crate::scratch::MAX_DETAILS],
    /// The thread's index along each axis.
    pub indices: [u64; 8],
}

/// The first argument of every kernel.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Origin {
    /// The address of the [`FaultRecord`].
    pub record: u64,
    /// The address of the print buffer: a count of words, and then [`PRINT_WORDS`] of room. Each
    /// print is its kernel and its number in one word, and then its values.
    pub prints: u64,
    /// Tells this launch from the others that share the record.
    pub launch: u32,
    /// Tells the host which kernel the checks are those of.
    pub kernel: u32,
}
