//! Handles to values that stay on the device.
//!
//! On the device, a handle is a key in the table of values. Serialising the handle passes ownership
//! of the value to the host. There, deserialising pairs the key with a *token*, which is an empty
//! buffer. Calls that borrow the value are given the token, so `coi` orders them, refuses them on
//! other devices, and runs the value's drop after the last of them.

use std::any::{Any, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coi::raw::{PendingExt, ProcessExt};
use coi::{Access, Function, Launch};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use target_main::raw::state::{self, Key};

use crate::instance::Instance;
use crate::owner::{Home, Owner};
use crate::port::{OwnPort, Port};

/// How long dropping a handle waits for the value's destructor, if no call is queued before it. A
/// slower destructor continues in the background, and the device is not closed until it has
/// finished.
const DROP_PATIENCE: Duration = Duration::from_secs(1);

const IN_A_POOL: &str = "a pool's next call may go to another device, so it has no handles; \
    keep the value in a static that the initialiser sets, or use a `Device`";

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
    pub(crate) kept: Arc<HandleState>,
    value: PhantomData<fn(T) -> T>,
}

/// What a handle and the calls that have been built with it share. The last of them drops the value.
pub(crate) struct HandleState {
    pub(crate) key: Key,
    side: Side,
}

enum Side {
    /// The value is in this process, unless the handle has been sent to the host.
    Local { sent: AtomicBool },
    /// The value is on a device. There is no function to release it if the device died before that
    /// was looked up.
    Remote { token: coi::Buffer, instance: Arc<Instance>, releaser: Option<Function> },
}

impl<T: Any> Handle<T> {
    /// Keeps `value` in this process. Call it in a kernel, and return the handle.
    pub fn new(value: T) -> Self
    where
        T: Send,
    {
        Self::with(state::keep(value), Side::local())
    }

    /// Like [`new`](Self::new), for a value that must stay on this thread.
    ///
    /// On a [single-threaded](crate::DeviceBuilder::single_threaded) device every kernel can borrow
    /// it. On others, a kernel that runs on a different thread is refused.
    pub fn pinned(value: T) -> Self {
        Self::with(state::keep_pinned(value), Side::local())
    }

    /// The value, if it is in this process: as when a kernel has run in the host.
    pub fn into_local(self) -> Option<T> {
        let Side::Local { sent } = &self.kept.side else { return None };
        state::take(self.kept.key).inspect(|_| sent.store(true, Ordering::Relaxed))
    }
}

impl<T> Handle<T> {
    fn with(key: Key, side: Side) -> Self {
        Self { kept: Arc::new(HandleState { key, side }), value: PhantomData }
    }
}

impl Side {
    fn local() -> Self {
        Self::Local { sent: AtomicBool::new(false) }
    }
}

impl HandleState {
    /// What orders the calls that borrow the value, if that is on a device.
    pub(crate) fn token(&self) -> Option<&coi::Buffer> {
        if let Side::Remote { token, .. } = &self.side { Some(token) } else { None }
    }

    /// Has the device drop the value. If that fails the device is gone, and the value with it.
    fn release(&self, token: &coi::Buffer, instance: &Instance, releaser: &Function) {
        let mut launch = Launch::new();
        launch.data(&self.key.to_ne_bytes()).buffer(token, Access::Write);
        let mut submit = |port: &mut Port| {
            Ok((port.pipeline.fence().is_done(), port.pipeline.submit(releaser, &mut launch)?))
        };
        // A drop that must wait for a borrowing call must not hold up this thread's later calls.
        let idle = token.is_idle();
        let submitted = match idle.then(|| OwnPort::take(instance.id)).flatten() {
            Some(mut own) => {
                let submitted = submit(&mut own.port);
                own.put_back();
                submitted
            }
            None => instance.with_common_port(submit),
        };
        if let (Ok((true, pending)), true) = (submitted, idle) {
            pending.wait_up_to(DROP_PATIENCE);
        }
    }
}

impl Drop for HandleState {
    fn drop(&mut self) {
        match &self.side {
            Side::Local { sent } if !sent.load(Ordering::Relaxed) => state::release(self.key),
            Side::Remote { token, instance, releaser: Some(releaser) }
                if instance.process.is_usable() =>
            {
                self.release(token, instance, releaser)
            }
            _ => {}
        }
    }
}

impl<T> Serialize for Handle<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kept.side {
            Side::Local { sent } if !sent.swap(true, Ordering::Relaxed) => {
                self.kept.key.serialize(serializer)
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
        let side = match Owner::sender().map(|owner| owner.home) {
            Some(Home::Host) => Side::local(),
            Some(Home::Device(instance, library)) => Side::Remote {
                token: instance.process.token(),
                releaser: instance.releaser(library.as_ref()).ok(),
                instance,
            },
            Some(Home::Pool) => return Err(de::Error::custom(Owner::refuse(IN_A_POOL))),
            None => return Err(de::Error::custom("only a kernel's result can hold a handle")),
        };
        Ok(Self::with(key, side))
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<{}>", type_name::<T>())
    }
}
