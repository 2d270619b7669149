//! A numbered set of devices that start when they are needed, and what to do when there are none.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use coi::Engine;
use offlane_settings::Start;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use target_main::raw::DeviceIndex;

use crate::builder::anchored;
use crate::{Call, Device, DeviceBuilder, Error, Result};

/// Where [`Devices::run`] may run a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Offload {
    /// On the device. If there is none, that is an error.
    #[default]
    Mandatory,
    /// On the device, or in the host if there is none. The first time, that is said on standard error.
    Optional,
    /// In the host. No device is started.
    Disabled,
}

/// The settings of a set of [`Devices`]. What is not set here comes from the environment.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DevicesBuilder {
    count: Option<usize>,
    start: Option<Start>,
    offload: Offload,
    each: DeviceBuilder,
}

impl DevicesBuilder {
    /// Has this many devices, instead of one for each engine in `OFFLOAD_DEVICES`.
    pub fn count(self, count: usize) -> Self {
        Self { count: Some(count), ..self }
    }

    /// When the devices start, instead of what `OFFLOAD_INIT` says.
    pub fn start(self, start: Start) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Whether calls may, or must, run in the host.
    pub fn offload(self, offload: Offload) -> Self {
        Self { offload, ..self }
    }

    /// The settings of each device.
    pub fn each(self, each: DeviceBuilder) -> Self {
        Self { each, ..self }
    }

    /// Makes the set.
    pub fn build(self) -> Result<Devices> {
        let engines = offlane_settings::engines_in_use()?;
        let count =
            if self.offload == Offload::Disabled { 0 } else { self.count.unwrap_or(engines.len()) };
        if count > offlane_settings::MAX_ENGINES {
            return Err(coi::Error::Invalid(format!(
                "too many devices: {count}, and the limit is {}",
                offlane_settings::MAX_ENGINES
            ))
            .into());
        }
        let entry = |&index| {
            Ok(DeviceEntry {
                engine: Engine::get(index)?,
                device: OnceCell::new(),
                start_error: OnceCell::new(),
                images_seen: AtomicU64::new(0),
            })
        };
        let devices = Devices {
            entries: engines.iter().cycle().take(count).map(entry).collect::<Result<_>>()?,
            start: self.start.map_or_else(offlane_settings::start, Ok)?,
            offload: self.offload,
            each: self.each,
            images: Mutex::default(),
            host_is_ready: OnceCell::new(),
            registrations: AtomicU64::new(0),
            fallbacks: AtomicU64::new(0),
        };
        if devices.start == Start::AtOnce {
            devices.start_all();
        }
        Ok(devices)
    }
}

struct DeviceEntry {
    engine: Engine,
    device: OnceCell<Device>,
    /// Why it failed to start. This is kept only under optional offload, so that the start is not
    /// retried at every call.
    start_error: OnceCell<Error>,
    /// How many registrations the device has caught up with.
    images_seen: AtomicU64,
}

/// Several devices, by number. Any thread may use any of them, and the first use starts it.
///
/// ```
/// # use offload_engine::{Devices, device_index, kernel};
/// #[kernel]
/// fn whereabouts() -> Option<usize> {
///     device_index()
/// }
///
/// let devices = Devices::builder().count(2).build()?;
/// assert_eq!(devices.run(1, whereabouts())?, Some(1));
/// # Ok::<(), offload_engine::Error>(())
/// ```
pub struct Devices {
    entries: Vec<DeviceEntry>,
    start: Start,
    offload: Offload,
    each: DeviceBuilder,
    images: Mutex<Vec<PathBuf>>,
    registrations: AtomicU64,
    host_is_ready: OnceCell<()>,
    fallbacks: AtomicU64,
}

impl Devices {
    /// The set that the environment describes: one device, unless `OFFLOAD_EMUL_NUM` says more.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// Settings for a new set.
    pub fn builder() -> DevicesBuilder {
        DevicesBuilder::default()
    }

    /// The number of devices, started or not.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The device whose index is `number` modulo the count, with every registered image loaded.
    pub fn get(&self, number: usize) -> Result<&Device> {
        let index = self.index(number)?;
        self.with_images(index, self.started(index)?)
    }

    /// Runs `call` on [that device](Self::get), or in the host if the [`Offload`] setting says so.
    ///
    /// A crash, a failed initialiser or a bad setting is an error in any case.
    pub fn run<R: 'static>(&self, number: usize, call: Call<'_, R>) -> Result<R> {
        match self.index(number).and_then(|index| Ok((index, self.started(index)?))) {
            Ok((index, device)) => self.with_images(index, device)?.run(call),
            Err(reason) if self.falls_back_on(&reason) => self.run_on_host(call, &reason),
            Err(error) => Err(error),
        }
    }

    fn falls_back_on(&self, error: &Error) -> bool {
        self.offload != Offload::Mandatory
            && matches!(error, Error::NoDevice | Error::Coi(_))
            && !matches!(error, Error::Coi(coi::Error::Setting(_)))
    }

    #[cold]
    fn run_on_host<R>(&self, call: Call<'_, R>, reason: &Error) -> Result<R> {
        self.host_is_ready.get_or_try_init(|| {
            if self.offload == Offload::Optional {
                let name = call.name();
                offlane_report::tell(format_args!(
                    "running `{name}` in the host instead: {reason}"
                ));
            }
            self.each.initialise(None)
        })?;
        self.fallbacks.fetch_add(1, Ordering::Relaxed);
        call.run_on_host()
    }

    /// How many calls [`run`](Self::run) has run in the host.
    pub fn host_runs(&self) -> u64 {
        self.fallbacks.load(Ordering::Relaxed)
    }

    /// Has each device load the image at `path` when it is next used.
    pub fn register_image(&self, path: impl Into<PathBuf>) {
        let mut images = self.images.lock();
        images.push(anchored(path.into()));
        self.registrations.fetch_add(1, Ordering::Release);
    }

    /// Forgets an image, and [unloads](Device::unload_image) it from the devices that have it.
    pub fn unregister_image(&self, path: impl Into<PathBuf>) -> Result<()> {
        let (path, mut images) = (anchored(path.into()), self.images.lock());
        images.retain(|registered| *registered != path);
        let started = self.entries.iter().filter_map(|entry| entry.device.get());
        started.map(|device| device.unload_image(&path)).fold(Ok(()), Result::and)
    }

    fn index(&self, number: usize) -> Result<usize> {
        number.checked_rem(self.count()).ok_or(Error::NoDevice)
    }

    fn started(&self, index: usize) -> Result<&Device> {
        if self.entries[index].device.get().is_none() && self.start == Start::AllOnFirstUse {
            self.start_all();
        }
        self.start_one(index)
    }

    /// A device that fails to start says so when it is used.
    fn start_all(&self) {
        (0..self.count()).for_each(|index| _ = self.start_one(index));
    }

    fn start_one(&self, index: usize) -> Result<&Device> {
        let DeviceEntry { engine, device, start_error, .. } = &self.entries[index];
        device.get_or_try_init(|| {
            start_error.get().cloned().map_or(Ok(()), Err)?;
            let place = DeviceIndex { index, count: self.count() };
            self.each.clone().spawn_at(*engine, place).inspect_err(|error| {
                if self.falls_back_on(error) {
                    start_error.get_or_init(|| error.clone());
                }
            })
        })
    }

    fn with_images<'d>(&self, index: usize, device: &'d Device) -> Result<&'d Device> {
        let seen = &self.entries[index].images_seen;
        if seen.load(Ordering::Acquire) != self.registrations.load(Ordering::Acquire) {
            let images = self.images.lock();
            images.iter().try_for_each(|path| device.load_image(path))?;
            seen.store(self.registrations.load(Ordering::Relaxed), Ordering::Release);
        }
        Ok(device)
    }
}

impl fmt::Debug for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Devices")
            .field("count", &self.count())
            .field("offload", &self.offload)
            .finish_non_exhaustive()
    }
}

/// In a kernel, the index of its device among its [`Devices`]. In the host, `None`.
pub fn device_index() -> Option<usize> {
    DeviceIndex::current().map(|place| place.index)
}

/// In a kernel, the number of devices in its set: one for a lone [`Device`]. In the host, `None`.
pub fn device_count() -> Option<usize> {
    DeviceIndex::current().map(|place| place.count)
}
