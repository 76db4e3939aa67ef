//! The arguments of a launch, and running code on them.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use wp_codegen::analysis::Access;
use wp_codegen::frontend::Define;
use wp_codegen::ir::Form;

use crate::PerArray;
use crate::array::RawArray;
use crate::backend::{Action, Buffer, Command, Device, Executable, Journal, Launch, Outcome};
use crate::error::{Error, Result};
use crate::kernel::Specialised;
use crate::lineage::Lineage;
use crate::shape::Shape;
use crate::stream::Stream;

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
    /// What messages call the launch in the place of its kernel, if it is one of the library's.
    pub operation: Option<&'static str>,
    /// Why an argument could not be added.
    pub(crate) failure: Option<Box<Error>>,
    pub(crate) is_left_to_rustc: bool,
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
            operation: None,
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
        copy.operation = self.operation;
        copy.params.clone_from(&self.params);
        copy.arrays.extend(self.arrays.iter_mut().map(|array| match array {
            Borrow::Shared(array) => Borrow::Shared(array),
            Borrow::Exclusive(array) => Borrow::Exclusive(array),
        }));
        copy
    }

    #[inline(always)]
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
    pub(crate) fn check_devices(&self, code: &Executable) -> Result<()> {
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
        let access = kernel.forward.access(k);
        kernel.has_floats[k] && access.is_used() && !self.replaces(k, access)
    }

    #[inline]
    pub(crate) fn lineage(&self, k: usize) -> &Lineage {
        &self.arrays[k].get().lineage
    }

    /// Runs a kernel that has no logs, with optimistic products first if it has such code.
    ///
    /// # Safety
    ///
    /// `kernel` was specialised for these arguments.
    #[inline]
    pub(crate) unsafe fn run_plain(
        &mut self,
        stream: &mut Stream,
        kernel: &Specialised,
    ) -> Result<()> {
        if let Some(code) = kernel.optimistic.as_ref().filter(|_| !stream.is_capturing()) {
            // With a second owner, what is updated in place stays whole for a second run.
            let is_updated =
                |&k: &usize| code.access(k).is_written() && !self.replaces(k, code.access(k));
            let _kept: PerArray<_> = (0..self.arrays.len())
                .filter(is_updated)
                .map(|k| self.arrays[k].get().buffer.clone())
                .collect();
            // SAFETY: it is code for the same function.
            if unsafe { self.run(stream, code, &[], None) }? == Outcome::Done {
                return Ok(());
            }
        }
        // SAFETY: the caller vouches for the kernel.
        unsafe { self.run(stream, &kernel.forward, &[], None) }.map(drop)
    }

    /// Runs `code` on the arrays, followed by `logs`.
    ///
    /// An output whose buffer is shared gets a new one, but only once the launch has succeeded. So
    /// a failure loses nothing, and never exposes memory that was not written.
    ///
    /// # Safety
    ///
    /// `code` was compiled for the types of these arguments. The logs and the journal are new.
    #[inline]
    pub(crate) unsafe fn run(
        &mut self,
        stream: &mut Stream,
        code: &Arc<Executable>,
        logs: &[Option<Arc<Buffer>>],
        journal: Option<&OnceLock<Box<dyn Journal>>>,
    ) -> Result<Outcome> {
        let mut fresh: SmallVec<(usize, Arc<Buffer>), 4> = SmallVec::new();
        for k in 0..self.arrays.len() {
            let access = code.access(k);
            if access.is_written() && !stream.is_writable(&mut self.arrays[k].get_mut().buffer) {
                let old = &self.arrays[k].get().buffer;
                let element = &code.array(k).element;
                fresh.push(match self.replaces(k, access) {
                    true => (k, stream.unwritten(old.device(), old.bytes(), element, Some(old))?),
                    false => (k, stream.duplicate(old)?),
                });
            }
        }
        let mut buffers = PerArray::new();
        self.arrays.iter().for_each(|array| buffers.push(Some(&array.get().buffer)));
        fresh.iter().for_each(|(k, buffer)| buffers[*k] = Some(buffer));
        logs.iter().for_each(|log| buffers.push(log.as_ref()));
        let action = Action::Launch(Launch { code, params: &self.params, journal });
        // SAFETY: the caller vouches for the types, and each array that is written is lent exclusively.
        let outcome = unsafe { stream.submit(Command { action, buffers: &buffers }) }?;
        drop(buffers);
        if outcome == Outcome::Done {
            for (k, buffer) in &mut fresh {
                std::mem::swap(&mut self.arrays[*k].get_mut().buffer, buffer);
            }
        }
        Ok(outcome)
    }
}
