//! Remote calls on devices that are chosen by MYO's numbers.
//!
//! Sending a call is a release and collecting it is an acquire, so whatever one side wrote to the
//! heap before, the other sees after.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use offload_engine::{Call, Device, Devices, Pending, Stream};
use parking_lot::Mutex;

use crate::{Error, Result, functions};

/// How many calls with a handle can run at once on one device. Further ones queue behind them.
const CONCURRENT_CALLS: usize = 64;

/// The index of the device that `number` means among `count`, or `None` for the host.
#[inline]
pub fn pick_device(number: i32, count: usize) -> Result<Option<usize>> {
    match (number, count) {
        (..-2, _) => Err(Error::DeviceNumber(number)),
        (-2, 0) => Ok(None),
        (_, 0) => Err(Error::NoDevice(number)),
        _ => Ok(Some(number.max(0) as usize % count)),
    }
}

/// Queues to one device, so that calls that are made at once run at once and can wait for each other.
#[derive(Debug)]
pub struct Queues<Q>(Mutex<Vec<Arc<Q>>>);

impl<Q> Default for Queues<Q> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Q> Queues<Q> {
    /// One that nobody holds, or a new one, or failing that the least busy.
    #[inline]
    pub fn take<E>(&self, open: impl FnOnce() -> Result<Q, E>) -> Result<Arc<Q>, E> {
        let mut queues = self.0.lock();
        match queues.iter().min_by_key(|queue| Arc::strong_count(queue)) {
            Some(queue) if Arc::strong_count(queue) == 1 || queues.len() == CONCURRENT_CALLS => {
                Ok(queue.clone())
            }
            _ => Ok(queues.push_mut(Arc::new(open()?)).clone()),
        }
    }

    /// Forgets them all, and returns them.
    pub fn drain(&self) -> Vec<Arc<Q>> {
        std::mem::take(&mut self.0.lock())
    }

    fn retire(&self, queue: &Arc<Q>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, queue));
    }
}

#[derive(Default)]
struct Load {
    reservations: AtomicUsize,
    streams: Queues<Stream>,
}

/// Keeps a device reserved until it is dropped.
struct Reservation<'r>(&'r Load);

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.reservations.fetch_sub(1, Relaxed);
    }
}

/// A set of devices, to call by MYO's device numbers.
///
/// | Number | With devices | With none |
/// |---|---|---|
/// | 0 or more | that one, modulo their count | an error |
/// | -1 | device 0 | an error |
/// | -2 | device 0 | the host |
/// | less | an error | an error |
pub struct Remote {
    devices: Devices,
    loads: Vec<Load>,
}

impl Remote {
    /// Numbers `devices`.
    pub fn new(devices: Devices) -> Self {
        Self { loads: (0..devices.count()).map(|_| Load::default()).collect(), devices }
    }

    /// The devices, as to restart one.
    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    /// How many calls have the device with this index reserved. Any number can.
    pub fn reservations(&self, index: usize) -> usize {
        self.loads.get(index).map_or(0, |load| load.reservations.load(Relaxed))
    }

    #[inline]
    fn reserve(&self, number: i32) -> Result<Option<(&Device, Reservation<'_>)>> {
        let Some(index) = pick_device(number, self.loads.len())? else { return Ok(None) };
        let (device, load) = (self.devices.get(index)?, &self.loads[index]);
        load.reservations.fetch_add(1, Relaxed);
        Ok(Some((device, Reservation(load))))
    }

    /// Runs `call` on device `number`, and waits for it. It may be a kernel's, or a
    /// [thunk's](crate::Thunk::bind).
    #[inline]
    pub fn run<R: 'static>(&self, number: i32, call: Call<'_, R>) -> Result<R> {
        Ok(match self.reserve(number)? {
            Some((device, _reserved)) => device.run(call),
            None => call.run_on_host(),
        }?)
    }

    /// Starts `call` on device `number`. If that means the host, it has run when this returns.
    pub fn submit<'a, R: 'static>(
        &self,
        number: i32,
        call: Call<'a, R>,
    ) -> Result<RemoteCall<'_, 'a, R>> {
        let Some((device, reservation)) = self.reserve(number)? else {
            return Ok(RemoteCall(Stage::Done(call.run_on_host().map_err(Error::from))));
        };
        let stream = reservation.0.streams.take(|| device.stream())?;
        let pending = stream.submit(call)?;
        Ok(RemoteCall(Stage::Running(pending, Lease { stream: Some(stream), reservation })))
    }

    /// Like [`run`](Self::run), for the remote function `name`.
    #[inline]
    pub fn run_named<A: 'static, R: 'static>(
        &self,
        number: i32,
        name: &str,
        argument: A,
    ) -> Result<R> {
        self.run(number, functions::builder(name)?(argument))
    }

    /// Like [`submit`](Self::submit), for the remote function `name`.
    pub fn submit_named<A: 'static, R: 'static>(
        &self,
        number: i32,
        name: &str,
        argument: A,
    ) -> Result<RemoteCall<'_, 'static, R>> {
        self.submit(number, functions::builder(name)?(argument))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remote").field(&self.devices).finish()
    }
}

/// The handle of a call that [`Remote::submit`] has started. Dropping it does not cancel the call.
#[must_use = "waiting is what gives the result"]
pub struct RemoteCall<'r, 'a, R: 'static>(Stage<'r, 'a, R>);

enum Stage<'r, 'a, R: 'static> {
    Running(Pending<'a, R>, Lease<'r>),
    Done(Result<R>),
}

struct Lease<'r> {
    /// Until the call is known to have finished.
    stream: Option<Arc<Stream>>,
    reservation: Reservation<'r>,
}

impl Drop for Lease<'_> {
    /// Later calls must not queue behind one that nobody waits for.
    fn drop(&mut self) {
        self.stream.iter().for_each(|stream| self.reservation.0.streams.retire(stream));
    }
}

impl<R> RemoteCall<'_, '_, R> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        !matches!(&self.0, Stage::Running(pending, _) if !pending.is_done())
    }

    /// Waits for the call, releases its device, and returns what the function returned.
    pub fn wait(self) -> Result<R> {
        match self.0 {
            Stage::Running(pending, mut lease) => {
                let result = pending.wait();
                lease.stream = None;
                Ok(result?)
            }
            Stage::Done(result) => result,
        }
    }
}

impl<R> fmt::Debug for RemoteCall<'_, '_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteCall").field("is_done", &self.is_done()).finish()
    }
}
