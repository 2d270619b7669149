//! Thread-local context for decoding a result: which device it came from, and why decoding failed.
//!
//! Serde has no way to pass the former down to a handle, or the latter up through postcard.

use std::cell::Cell;
use std::sync::Arc;

use coi::{Function, Library};

use crate::instance::Instance;

pub(crate) const NO_SHARED_HEAP: &str = "a sandboxed device has no shared heap, through which it \
    could corrupt the host; pass a slice, a `Buffer` or an owned value";

/// Where a kernel ran, and so where the values of its handles are.
#[derive(Clone)]
pub struct Owner {
    pub(crate) home: Home,
    is_sandboxed: bool,
}

#[derive(Clone)]
pub(crate) enum Home {
    Host,
    Device(Arc<Instance>, Option<Library>),
    Pool,
}

thread_local! {
    static SENDER: Cell<Option<Owner>> = const { Cell::new(None) };
    static REFUSAL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

impl Owner {
    pub(crate) const HOST: Self = Self { home: Home::Host, is_sandboxed: false };

    pub(crate) fn of(instance: &Arc<Instance>, kernel: &Function) -> Self {
        let device = || Home::Device(instance.clone(), kernel.library().cloned());
        let home = if instance.is_pooled { Home::Pool } else { device() };
        Self { home, is_sandboxed: instance.is_sandboxed }
    }

    /// Runs `decode`, giving the handles that it makes to `owner`.
    pub(crate) fn receive<T>(owner: Option<&Self>, decode: impl FnOnce() -> T) -> T {
        struct Restore(Option<Owner>);
        impl Drop for Restore {
            fn drop(&mut self) {
                swap_sender(self.0.take());
            }
        }
        let _restore = Restore(swap_sender(owner.cloned()));
        decode()
    }

    /// The owner of the result that this thread is decoding.
    pub(crate) fn sender() -> Option<Self> {
        swap_sender(None).inspect(|owner| _ = swap_sender(Some(owner.clone())))
    }

    /// Fails if the result that this thread is decoding comes from a sandbox.
    pub fn check_shared_heap() -> Result<(), &'static str> {
        let is_sandboxed = Self::sender().is_some_and(|owner| owner.is_sandboxed);
        if is_sandboxed { Err(Self::refuse(NO_SHARED_HEAP)) } else { Ok(()) }
    }

    /// Keeps `reason` for the error of the decoding that is about to fail.
    pub(crate) fn refuse(reason: &'static str) -> &'static str {
        REFUSAL.set(Some(reason));
        reason
    }

    pub(crate) fn take_refusal() -> Option<String> {
        REFUSAL.take().map(Into::into)
    }
}

fn swap_sender(sender: Option<Owner>) -> Option<Owner> {
    SENDER.try_with(|current| current.replace(sender)).ok().flatten()
}
