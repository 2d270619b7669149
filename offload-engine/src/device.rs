//! A device, which keeps its identity for its users while restarts replace its process.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use crate::builder::anchored;
use crate::cpus::ReservedCpus;
use crate::instance::Instance;
use crate::peer::Peer;
use crate::port::OwnPort;
use crate::{Buffer, Call, DeviceBuilder, Element, Result, Stream};

/// A process that runs kernels. Share it between threads: each gets a device thread of its own.
///
/// Dropping it waits for the queued calls and for the destructors of its values, and so does the
/// program's exit. Only after a panic, or for a call whose wait has timed out, is that cut short. Its
/// buffers, handles and streams return errors from then on.
pub struct Device(Arc<DeviceState>);

/// What stays the same across restarts.
pub(crate) struct DeviceState {
    /// The id of `instance`, to check a cached one against without a lock.
    instance_id: AtomicU64,
    instance: Mutex<Arc<Instance>>,
    /// Held through a restart.
    settings: Mutex<DeviceBuilder>,
    /// The process that a restart is getting ready, so that `kill` can reach a stuck initialiser.
    starting: Mutex<Weak<Instance>>,
    cpus: ReservedCpus,
    host_pid: u32,
}

impl DeviceState {
    #[inline]
    pub(crate) fn instance_id(&self) -> u64 {
        self.instance_id.load(Ordering::Acquire)
    }

    pub(crate) fn instance(&self) -> Result<Arc<Instance>> {
        Ok(self.lock(&self.instance)?.clone())
    }

    /// In a forked child, a lock that was held is never released, so this gives an error there
    /// instead of waiting.
    #[inline]
    pub(crate) fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> Result<MutexGuard<'a, T>> {
        match mutex.try_lock() {
            Some(guard) => Ok(guard),
            None if std::process::id() == self.host_pid => Ok(mutex.lock()),
            None => Err(coi::Error::Forked.into()),
        }
    }
}

impl Device {
    /// Starts a device with the default settings.
    pub fn spawn() -> Result<Self> {
        Self::builder().spawn()
    }

    /// Settings for a new device.
    pub fn builder() -> DeviceBuilder {
        DeviceBuilder::default()
    }

    pub(crate) fn new(instance: Arc<Instance>, settings: DeviceBuilder) -> Self {
        Self(Arc::new(DeviceState {
            instance_id: AtomicU64::new(instance.id),
            instance: Mutex::new(instance),
            settings: Mutex::new(settings),
            starting: Mutex::default(),
            cpus: ReservedCpus::default(),
            host_pid: std::process::id(),
        }))
    }

    /// Runs `call`, waits for it, and returns what the kernel returned.
    ///
    /// To wait with a timeout, submit the call to a [`stream`](Self::stream).
    #[inline]
    pub fn run<R: 'static>(&self, mut call: Call<'_, R>) -> Result<R> {
        let Some(mut own) = OwnPort::take(self.0.instance_id()) else {
            return self.0.instance()?.run(&mut call);
        };
        let result = own.port.run(&own.instance, &mut call);
        own.put_back();
        result
    }

    /// A queue for calls that run in order while the caller does something else.
    pub fn stream(&self) -> Result<Stream> {
        Stream::open(self.0.clone(), None)
    }

    /// A stream with `cpus` CPUs that no other such stream of this device has, until it is dropped.
    ///
    /// Its thread is pinned to the first, and kernels on it get a rayon pool with a thread pinned to
    /// each. The device's first CPU is never reserved.
    pub fn stream_on(&self, cpus: usize) -> Result<Stream> {
        if cpus == 0 {
            return self.stream();
        }
        if self.instance()?.single_threaded {
            return Err(coi::Error::Invalid(
                "a single-threaded device has no threads to pin; use `stream`".into(),
            )
            .into());
        }
        let settings = self.0.lock(&self.0.settings)?;
        let reservation =
            self.0.cpus.reserve(settings.engine()?, cpus, settings.stream_affinity()?)?;
        drop(settings);
        Stream::open(self.0.clone(), Some(reservation))
    }

    pub(crate) fn instance(&self) -> Result<Arc<Instance>> {
        self.0.instance()
    }

    /// A buffer that holds a copy of `elements`.
    pub fn upload<T: Element>(&self, elements: &[T]) -> Result<Buffer<T>> {
        Buffer::upload(self.0.instance()?, elements)
    }

    /// A buffer of `length` zeros.
    pub fn zeros<T: Element>(&self, length: usize) -> Result<Buffer<T>> {
        Buffer::zeros(self.0.instance()?, length)
    }

    /// Loads a `cdylib` of kernels, now and at each restart.
    ///
    /// A kernel is looked for in the executable, and then in the images in the order of loading.
    pub fn load_image(&self, path: impl Into<PathBuf>) -> Result<()> {
        let (path, mut settings) = (anchored(path.into()), self.0.lock(&self.0.settings)?);
        let instance = self.0.instance()?;
        instance.load_image(&path)?;
        if !settings.images.contains(&path) {
            settings.images.push(path);
        }
        Peer(instance).announce()
    }

    /// Waits for the calls into an image, drops the values that it made, and unloads it.
    pub fn unload_image(&self, path: impl Into<PathBuf>) -> Result<()> {
        let path = anchored(path.into());
        self.0.lock(&self.0.settings)?.images.retain(|loaded| *loaded != path);
        self.0.instance()?.unload_image(&path)
    }

    /// The id of the device's process, or why there is none.
    pub fn pid(&self) -> Result<u32> {
        let process = &self.0.instance()?.process;
        process.check()?;
        Ok(process.id())
    }

    /// Ends the process now, with the programs that it has started. Calls fail as crashed until a restart.
    pub fn kill(&self) -> Result<()> {
        let starting = self.0.lock(&self.0.starting)?.upgrade();
        self.0.instance()?.process.kill()?;
        starting.map(|instance| instance.process.kill()).transpose()?;
        Ok(())
    }

    /// Starts a new process if the last one has died, and otherwise does nothing.
    ///
    /// So every thread that sees a crash may call this, and only one process is started. To replace
    /// a living one, [`kill`](Self::kill) it first. Streams carry on; old buffers and handles are
    /// refused.
    ///
    /// ```
    /// # use offload_engine::{Device, Error, kernel};
    /// #[kernel]
    /// fn halve(number: u32) -> u32 {
    ///     if number % 2 == 1 { std::process::exit(1) } else { number / 2 }
    /// }
    ///
    /// let device = Device::spawn()?;
    /// assert!(matches!(device.run(halve(3)), Err(Error::Crashed(crash)) if crash.is_culprit()));
    /// device.restart()?;
    /// assert_eq!(device.run(halve(4))?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn restart(&self) -> Result<()> {
        let settings = self.0.lock(&self.0.settings)?;
        let old = self.0.instance()?;
        match old.process.check() {
            Err(coi::Error::Crashed(_)) => old.close(),
            alive_or_forked => return Ok(alive_or_forked?),
        }
        self.start_after(&old, &settings)
    }

    /// Like [`restart`](Self::restart), for a process that has been closed.
    pub(crate) fn replace(&self) -> Result<()> {
        let settings = self.0.lock(&self.0.settings)?;
        self.start_after(&*self.0.instance()?, &settings)
    }

    fn start_after(&self, old: &Instance, settings: &DeviceBuilder) -> Result<()> {
        let new = settings.start(|starting| *self.0.starting.lock() = Arc::downgrade(starting))?;
        old.mark_replaced();
        let mut current = self.0.instance.lock();
        self.0.instance_id.store(new.id, Ordering::Release);
        *current = new;
        Ok(())
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if let Ok(instance) = self.0.instance() {
            instance.close();
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("pid", &self.pid().ok()).finish()
    }
}

#[test]
fn a_unit_test_needs_no_set_up() {
    #[crate::kernel]
    fn process_id() -> u32 {
        std::process::id()
    }
    let device = Device::spawn().unwrap();
    assert_eq!(device.run(process_id()).unwrap(), device.pid().unwrap());
}
