//! All that changes what a launch does, apart from its arguments.
//!
//! Each thread has one context, and scopes such as `record` and `capture` change it for as long as
//! they last. Rust cannot tell a scope's own work from a job that a thread pool runs while the scope
//! waits, so an inner scope never depends on an outer one: a tape acts only on the links of the
//! arrays that it is shown, and its refusals travel with those arrays.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use crate::backend::Device;
use crate::error::Result;
use crate::record::Recorder;
use crate::stream::Stream;

struct Context {
    /// The device of new arrays, if a scope has chosen one.
    device: Cell<Option<Device>>,
    has_tangents: Cell<bool>,
    work: RefCell<Work>,
    /// What is to be dropped once `work` is no longer borrowed.
    discarded: RefCell<Vec<Box<dyn Any>>>,
    has_discarded: Cell<bool>,
}

/// What a command goes through. It is borrowed for one command, and never while user code runs.
pub struct Work {
    pub recorder: Recorder,
    pub stream: Stream,
}

thread_local! {
    static CONTEXT: Context = const {
        Context {
            device: Cell::new(None),
            has_tangents: Cell::new(true),
            work: RefCell::new(Work { recorder: Recorder::new(), stream: Stream { capture: None } }),
            discarded: RefCell::new(Vec::new()),
            has_discarded: Cell::new(false),
        }
    };
}

#[inline]
pub fn with<R>(act: impl FnOnce(&mut Work) -> R) -> R {
    CONTEXT.with(|context| {
        let _sweep = Sweep(context);
        act(&mut context.work.borrow_mut())
    })
}

struct Sweep<'a>(&'a Context);

impl Drop for Sweep<'_> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn sweep(context: &Context) {
            context.has_discarded.set(false);
            drop(context.discarded.take());
        }
        if self.0.has_discarded.get() {
            sweep(self.0);
        }
    }
}

/// Drops `value` as soon as no command is under way, since a user's `Drop` may start one.
pub fn discard(value: impl Any) {
    _ = CONTEXT.try_with(|context| {
        if context.work.try_borrow_mut().is_err() {
            context.discarded.borrow_mut().push(Box::new(value));
            context.has_discarded.set(true);
        }
    });
}

/// Runs `work` and then `leave`, also if `work` panics.
#[inline]
pub fn scope<R>(work: impl FnOnce() -> R, leave: impl FnOnce()) -> R {
    struct Leave<F: FnOnce()>(Option<F>);
    impl<F: FnOnce()> Drop for Leave<F> {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|leave| leave());
        }
    }
    let _leave = Leave(Some(leave));
    work()
}

/// Whether tangents count here.
#[inline]
pub fn has_tangents() -> bool {
    CONTEXT.with(|context| context.has_tangents.get())
}

pub fn with_tangents<R>(has_tangents: bool, work: impl FnOnce() -> R) -> R {
    let outer = CONTEXT.with(|context| context.has_tangents.replace(has_tangents));
    scope(work, || CONTEXT.with(|context| context.has_tangents.set(outer)))
}

fn with_recorder<R>(inner: impl FnOnce(&Recorder) -> Recorder, work: impl FnOnce() -> R) -> R {
    let outer = with(|Work { recorder, .. }| {
        let inner = inner(recorder);
        std::mem::replace(recorder, inner)
    });
    scope(work, || drop(with(|work| std::mem::replace(&mut work.recorder, outer))))
}

/// Runs `work` where no tape records it, though tapes hear of what the host reads.
pub fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    with_recorder(Recorder::listening, work)
}

/// Runs `work` where no tape knows of it, and tangents do not count.
pub fn suspended<R>(work: impl FnOnce() -> R) -> R {
    with_recorder(|_| Recorder::hidden(), || with_tangents(false, work))
}

/// Runs `work` with `device` as the one that this thread's new arrays go to.
pub fn with_device<R>(device: Device, work: impl FnOnce() -> R) -> R {
    let outer = CONTEXT.with(|context| context.device.replace(Some(device)));
    scope(work, || CONTEXT.with(|context| context.device.set(outer)))
}

impl Device {
    /// The device that new arrays go to: the one given to [`with_device`], or else the one that
    /// `WP_DEVICE` names, or else the CPU.
    pub fn current() -> Result<Self> {
        static NAMED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("WP_DEVICE").ok());
        match (CONTEXT.with(|context| context.device.get()), &*NAMED) {
            (Some(device), _) => Ok(device),
            (None, Some(name)) => name.parse(),
            (None, None) => Ok(Self::cpu()),
        }
    }
}
