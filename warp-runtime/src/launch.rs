//! A launch: finds the kernel's code, gives it buffers that it may write, and tells the tape.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use wp_codegen::analysis::Access;
use wp_codegen::frontend::Define;
use wp_codegen::ir::{ArrayId, Form};

use crate::executable::{Executable, Inputs, Journal, Outcome};
use crate::kernel::Specialised;
use crate::memory::Buffer;
use crate::tape::{self, Epoch};
use crate::{Device, Error, Kernel, RawArray, Result, Shape, graph, tangent};

/// A list with an item for each array of a launch. It allocates only for very many.
pub(crate) type PerArray<T> = SmallVec<T, 16>;

pub(crate) enum Borrow<'a> {
    Shared(&'a RawArray),
    Exclusive(&'a mut RawArray),
}

impl Borrow<'_> {
    #[inline]
    pub fn get(&self) -> &RawArray {
        match self {
            Self::Shared(array) => array,
            Self::Exclusive(array) => array,
        }
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut RawArray {
        match self {
            Self::Shared(_) => unreachable!("the compiler refuses a write through `&Array`"),
            Self::Exclusive(array) => array,
        }
    }
}

/// The grid and the arguments of a launch.
pub struct Arguments<'a> {
    pub(crate) grid: &'a Shape,
    /// The form of the grid, and then of each array.
    pub(crate) forms: SmallVec<Form, 32>,
    pub(crate) params: SmallVec<u64, 64>,
    pub(crate) arrays: PerArray<Borrow<'a>>,
    pub(crate) functions: SmallVec<Define, 4>,
    /// Why an argument could not be added.
    failure: Option<Box<Error>>,
    is_left_to_rustc: bool,
}

impl<'a> Arguments<'a> {
    /// No arguments yet.
    #[inline]
    pub fn new(grid: &'a Shape) -> Self {
        let mut args = Self {
            grid,
            forms: SmallVec::new(),
            params: SmallVec::new(),
            arrays: SmallVec::new(),
            functions: SmallVec::new(),
            failure: None,
            is_left_to_rustc: false,
        };
        args.forms.push(Form::new(grid.len(), None));
        grid.iter().for_each(|&extent| args.push_bits(extent as u64));
        args
    }

    /// The same arguments, to add more arrays to. They are for a kernel that is already specialised.
    pub(crate) fn reborrow(&mut self) -> Arguments<'_> {
        let mut copy = Arguments::new(self.grid);
        copy.params.clone_from(&self.params);
        copy.arrays.extend(self.arrays.iter_mut().map(|array| match array {
            Borrow::Shared(array) => Borrow::Shared(array),
            Borrow::Exclusive(array) => Borrow::Exclusive(array),
        }));
        copy
    }

    #[inline]
    fn push_layout(&mut self, array: &RawArray) {
        self.forms.push(array.form());
        array.shape().iter().for_each(|&extent| self.push_bits(extent as u64));
        if let Some(view) = &array.view {
            self.params.extend([view.len as u64, view.layout.offset as u64]);
            view.layout.axes.iter().for_each(|axis| self.push_bits(axis.stride as u64));
        }
    }

    /// Makes the launch fail with `error`, before it does anything.
    #[cold]
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(Box::new(error));
    }

    /// Adds one leaf of a value.
    #[inline]
    pub fn push_bits(&mut self, bits: u64) {
        self.params.push(bits);
    }

    /// Adds `count` leaves that are zero.
    pub fn push_zeros(&mut self, count: usize) {
        self.params.resize(self.params.len() + count, 0);
    }

    /// Adds a function, as the body of another that returns it.
    pub fn push_function(&mut self, define: Define) {
        self.functions.push(define);
    }

    /// The bits of the leaves and the extents so far.
    pub fn params(&self) -> &[u64] {
        &self.params
    }

    /// Whether the launch was on the debug device, and its caller must now run the threads.
    #[inline]
    pub fn is_left_to_rustc(&self) -> bool {
        self.is_left_to_rustc
    }

    /// Adds an array that is only read.
    #[inline]
    pub fn push_array(&mut self, array: &'a RawArray) {
        self.push_layout(array);
        self.arrays.push(Borrow::Shared(array));
    }

    /// Adds an array that may be written.
    #[inline]
    pub fn push_array_mut(&mut self, array: &'a mut RawArray) {
        self.push_layout(array);
        self.arrays.push(Borrow::Exclusive(array));
    }

    #[inline]
    pub(crate) fn device(&self) -> Result<Device> {
        self.arrays.first().map_or_else(Device::current, |array| Ok(array.get().device()))
    }

    /// Refuses arrays that are not all on the device of `code`.
    #[inline]
    fn check_devices(&self, code: &Executable) -> Result<()> {
        let Some(k) = self.arrays.iter().position(|array| array.get().device() != code.device)
        else {
            return Ok(());
        };
        let signature = &code.function.signature;
        let [first, other] = [0, k].map(|k| &signature.arrays.as_values_slice()[k].name);
        Err(Error::Device(format!(
            "kernel `{}`: `{first}` is on {}, but `{other}` is on {}; move one with `to`",
            signature.name,
            code.device,
            self.arrays[k].get().device()
        )))
    }

    #[inline]
    pub(crate) fn threads(&self) -> Result<usize> {
        self.grid.count("launch")
    }

    /// Whether the launch overwrites all of array `k` without reading it.
    #[inline]
    pub(crate) fn replaces(&self, k: usize, access: &Access) -> bool {
        access.is_replaced && self.arrays[k].get().shape == *self.grid
    }

    /// Whether what array `k` holds before the launch can reach a gradient.
    #[inline]
    pub(crate) fn is_input(&self, k: usize, kernel: &Specialised) -> bool {
        let access = access(&kernel.forward, k);
        kernel.has_floats[k] && access.is_used() && !self.replaces(k, access)
    }

    /// The epoch that the outputs of `kernel` will be derived at.
    #[inline]
    pub(crate) fn derived_at(&self, kernel: &Specialised) -> Epoch {
        let inputs = (0..self.arrays.len()).filter(|&k| self.is_input(k, kernel));
        inputs.map(|k| self.arrays[k].get().lineage.passes_on()).max().unwrap_or_default()
    }

    /// Runs `code` on the arrays, followed by `logs`.
    ///
    /// An output whose buffer is shared gets a new one, but only once the launch has succeeded. So
    /// a failure loses nothing, and never exposes memory that was not written.
    ///
    /// # Safety
    ///
    /// `code` was compiled for these arguments, and each of `logs` that it uses is a buffer of its
    /// own, of the size that the signature gives.
    #[inline]
    pub(crate) unsafe fn run(
        &mut self,
        code: &'static Executable,
        logs: &[Option<Arc<Buffer>>],
        journal: Option<&OnceLock<Journal>>,
    ) -> Result<()> {
        // SAFETY: the caller's guarantees are passed on.
        unsafe { self.attempt(code, logs, journal) }.map(drop)
    }

    /// Runs a kernel that has no logs, with optimistic products first if it has such code.
    ///
    /// # Safety
    ///
    /// `kernel` was specialised for these arguments.
    #[inline]
    unsafe fn run_plain(&mut self, kernel: &'static Specialised) -> Result<()> {
        if let Some(code) = &kernel.optimistic
            && graph::with_capture(|capture| capture.is_none())
        {
            // With a second owner, what is updated in place stays whole for a second run.
            let is_updated =
                |&k: &usize| access(code, k).is_written() && !self.replaces(k, access(code, k));
            let _kept: PerArray<_> = (0..self.arrays.len())
                .filter(is_updated)
                .map(|k| self.arrays[k].get().buffer.clone())
                .collect();
            // SAFETY: it is code for the same function.
            if matches!(unsafe { self.attempt(code, &[], None) }?, Outcome::Done) {
                return Ok(());
            }
        }
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run(&kernel.forward, &[], None) }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline]
    unsafe fn attempt(
        &mut self,
        code: &'static Executable,
        logs: &[Option<Arc<Buffer>>],
        journal: Option<&OnceLock<Journal>>,
    ) -> Result<Outcome> {
        let mut fresh: SmallVec<(usize, Arc<Buffer>), 4> = SmallVec::new();
        for k in 0..self.arrays.len() {
            let access = access(code, k);
            if access.is_written() && !self.arrays[k].get_mut().buffer.is_writable() {
                let old = &self.arrays[k].get().buffer;
                let element = &code.function.signature.arrays.as_values_slice()[k].element;
                fresh.push(match self.replaces(k, access) {
                    true => (k, Buffer::unwritten(old.device(), old.bytes(), element, Some(old))?),
                    false => (k, old.duplicate()?),
                });
            }
        }
        let mut arrays = PerArray::new();
        self.arrays.iter().for_each(|array| arrays.push(Some(&array.get().buffer)));
        fresh.iter().for_each(|(k, buffer)| arrays[*k] = Some(buffer));
        logs.iter().for_each(|log| arrays.push(log.as_ref()));
        // SAFETY: the parameters hold the arrays' true extents, and every buffer that is written
        // has just been found or made to have no other owner.
        let outcome =
            unsafe { code.run(Inputs { params: &self.params, arrays: &arrays, journal }) }?;
        drop(arrays);
        if matches!(outcome, Outcome::Done) {
            for (k, buffer) in fresh {
                self.arrays[k].get_mut().buffer = buffer;
            }
        }
        Ok(outcome)
    }
}

/// How `code` uses array `k`.
#[inline]
pub(crate) fn access(code: &Executable, k: usize) -> &Access {
    &code.accesses[ArrayId::from_u32(k as u32)]
}

/// Runs `kernel` over the grid, and records it if this thread is recording.
///
/// # Safety
///
/// `args` are the arguments that `kernel.describe` lists, in order and of those types.
pub unsafe fn launch(kernel: Kernel, args: &mut Arguments) -> Result<()> {
    args.failure.take().map_or(Ok(()), |error| Err(*error))?;
    let has_native = kernel.has_native;
    let (threads, device) = (args.threads()?, args.device()?);
    let kernel = kernel.specialise(&args.forms, &args.functions, device)?;
    args.check_devices(&kernel.forward)?;
    if threads > 1 {
        kernel.refuse_races(&args.params)?;
    }
    if device != Device::debug() || !has_native || graph::with_capture(|capture| capture.is_some())
    {
        // SAFETY: the kernel was specialised for these arguments.
        return unsafe { dispatch(kernel, args) };
    }

    let written = (0..args.arrays.len()).filter(|&k| access(&kernel.forward, k).is_written());
    let earlier: Vec<_> = written.map(|k| (k, args.arrays[k].get().buffer.clone())).collect();
    // SAFETY: as above.
    let result = unsafe { dispatch(kernel, args) };
    earlier.into_iter().for_each(|(k, buffer)| args.arrays[k].get_mut().buffer = buffer);
    args.is_left_to_rustc = matches!(result, Ok(()) | Err(Error::Fault(_)));
    result
}

/// # Safety
///
/// `kernel` was specialised for `args`.
#[inline]
pub(crate) unsafe fn dispatch(kernel: &'static Specialised, args: &mut Arguments) -> Result<()> {
    let has_tangents = args.arrays.iter().any(|array| array.get().lineage.tangent.is_some());
    // SAFETY: the caller vouches for the kernel.
    unsafe {
        if has_tangents { tangent::launch(kernel, args) } else { run_or_record(kernel, args) }
    }
}

/// # Safety
///
/// `kernel` was specialised for `args`.
#[inline]
pub(crate) unsafe fn run_or_record(
    kernel: &'static Specialised,
    args: &mut Arguments,
) -> Result<()> {
    tape::with_recording(|recording| {
        if let Some(recording) = recording {
            // SAFETY: the caller vouches for the kernel.
            return unsafe { recording.launch(kernel, args) };
        }
        let derived_at = args.derived_at(kernel);
        // SAFETY: as above.
        let result = unsafe { args.run_plain(kernel) };
        if matches!(result, Ok(()) | Err(Error::Fault(_))) {
            for (k, array) in args.arrays.iter_mut().enumerate() {
                if access(&kernel.forward, k).is_written() {
                    array.get_mut().lineage.written(None, derived_at);
                }
            }
        }
        result
    })
}
