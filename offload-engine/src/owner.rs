//! Whose result is being decoded. Serde has no way to pass that down, or a refusal's reason up.

use std::cell::Cell;
use std::sync::Arc;

use coi::{Function, Library};

use crate::instance::Instance;

/// Where a kernel ran, and so where the values of its handles are.
#[derive(Clone)]
pub struct Owner {
    pub(crate) home: Home,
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
    pub(crate) const HOST: Self = Self { home: Home::Host };

    pub(crate) fn of(instance: &Arc<Instance>, kernel: &Function) -> Self {
        let device = || Home::Device(instance.clone(), kernel.library().cloned());
        Self { home: if instance.is_pooled { Home::Pool } else { device() } }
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
