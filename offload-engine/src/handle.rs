//! Handles to values that stay on the device.
//!
//! On the device a handle is a key in the state table. Serialising it hands the value over to the
//! host, where deserialising pairs the key with an empty buffer. That token makes `coi` order the
//! calls that borrow the value, refuse it on other devices, and drop it after the last of them.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coi::{Access, Launch};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use target_main::state::{self, Key};

use crate::instance::Instance;
use crate::port::{self, Port};

/// When nothing is queued before it, a drop is waited for, so that its effects can be relied on.
/// But a destructor that hangs must not hang the host.
const DROP_PATIENCE: Duration = Duration::from_secs(1);

/// A value that stays on the device, such as an open decoder.
///
/// A kernel returns the handle, alone or inside a `Result` or any other serialisable type. Later
/// kernels declare `&T` or `&mut T` and are given `&handle` or `&mut handle`.
///
/// ```
/// # use offload_engine::{Device, Handle, kernel};
/// #[kernel]
/// fn open() -> Handle<Vec<u32>> {
///     Handle::new(Vec::new())
/// }
///
/// #[kernel]
/// fn push(list: &mut Vec<u32>, item: u32) -> usize {
///     list.push(item);
///     list.len()
/// }
///
/// let device = Device::spawn()?;
/// let mut list = device.run(open())?;
/// device.run(push(&mut list, 7))?;
/// assert_eq!(device.run(push(&mut list, 8))?, 2);
/// # Ok::<(), offload_engine::Error>(())
/// ```
///
/// Dropping the handle drops the value on the device, after the calls that borrow it. Values that
/// are left when the device shuts down are dropped then.
pub struct Handle<T> {
    key: Key,
    side: Side,
    value: PhantomData<fn(T) -> T>,
}

enum Side {
    /// The value is in this process, unless the handle has been sent to the host.
    Local {
        sent: AtomicBool,
    },
    Remote {
        token: coi::Buffer,
        owner: Owner,
    },
}

/// The device and the module that a kernel's handles belong to.
#[derive(Clone)]
pub struct Owner {
    instance: Arc<Instance>,
    library: Option<coi::Library>,
}

thread_local! {
    /// Whose result is being decoded. Serde has no way to pass it down.
    static SENDER: Cell<Option<Owner>> = const { Cell::new(None) };
}

impl Owner {
    pub(crate) fn of(instance: &Arc<Instance>, kernel: &coi::Function) -> Self {
        Self { instance: instance.clone(), library: kernel.library().cloned() }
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

    /// Has the device drop a value. If that fails the device is gone, and the value with it.
    fn release(&self, key: Key, token: &coi::Buffer) {
        let Self { instance, library } = self;
        let mut launch = Launch::new();
        launch.data(&key.to_ne_bytes()).buffer(token, Access::Write);
        let submit = |port: &mut Port| {
            Ok((
                port.pipeline.fence().is_done(),
                port.release(instance, library.as_ref(), &mut launch)?,
            ))
        };
        // Waiting for a borrower must not hold up this thread's later calls.
        let idle = token.is_idle();
        let submitted = if idle && !instance.single_threaded {
            port::with_own(instance, submit)
        } else {
            instance.with_common_port(submit)
        };
        if let Ok((true, pending)) = submitted
            && idle
        {
            pending.is_done_within(DROP_PATIENCE);
        }
    }
}

fn swap_sender(sender: Option<Owner>) -> Option<Owner> {
    SENDER.try_with(|current| current.replace(sender)).ok().flatten()
}

impl<T: Any> Handle<T> {
    /// Keeps `value` in this process. Call it in a kernel, and return the handle.
    pub fn new(value: T) -> Self
    where
        T: Send,
    {
        Self::local(state::keep(value))
    }

    /// Like [`new`](Self::new), for a value that must stay on this thread.
    ///
    /// On a [single-threaded](crate::DeviceBuilder::single_threaded) device every kernel can borrow
    /// it. On others, a kernel that runs on a different thread is refused.
    pub fn pinned(value: T) -> Self {
        Self::local(state::keep_pinned(value))
    }

    fn local(key: Key) -> Self {
        Self { key, side: Side::Local { sent: AtomicBool::new(false) }, value: PhantomData }
    }

    /// The value, if it is in this process: as when a kernel's `body` has been called directly.
    pub fn into_local(self) -> Option<T> {
        matches!(self.side, Side::Local { .. }).then(|| state::take(self.key))?
    }
}

impl<T> Handle<T> {
    pub(crate) fn remote(&self) -> Option<(Key, &coi::Buffer)> {
        if let Side::Remote { token, .. } = &self.side { Some((self.key, token)) } else { None }
    }
}

impl<T> Serialize for Handle<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.side {
            Side::Local { sent } if !sent.swap(true, Ordering::Relaxed) => {
                self.key.serialize(serializer)
            }
            _ => Err(ser::Error::custom(
                "a handle can be returned from a kernel once, and passed only by reference",
            )),
        }
    }
}

impl<'de, T> Deserialize<'de> for Handle<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = Key::deserialize(deserializer)?;
        let owner = swap_sender(None)
            .ok_or_else(|| de::Error::custom("only a kernel's result can hold a handle"))?;
        swap_sender(Some(owner.clone()));
        let token = owner.instance.process.token();
        Ok(Self { key, side: Side::Remote { token, owner }, value: PhantomData })
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        match &self.side {
            Side::Local { sent } if sent.load(Ordering::Relaxed) => {}
            Side::Local { .. } => state::release(self.key),
            Side::Remote { token, owner } => owner.release(self.key, token),
        }
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<{}>", type_name::<T>())
    }
}
