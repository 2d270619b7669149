//! The devices of this process, each started when it is first used.
//!
//! A forked child makes a runtime of its own. The parent's is left as it is, with whatever locks
//! other threads held, and so none is ever freed.

#![allow(unsafe_code)]

use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use coi::{CpuMask, Engine};
use offlane_channel::fork_count;
use once_cell::race::OnceBox;
use once_cell::sync::OnceCell;

use crate::data::Environment;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::identity::DeviceIdentity;
use crate::image::{Descriptor, Module, registry, sanitizer};
use crate::libomp::{Libomp, Policy};
use crate::shared::Shared;
use crate::target::Target;
use crate::teams::membership::default_device;
use crate::{check, fatal, registration, unified};

/// The device's executable, which is in the same folder as this library.
const EXECUTABLE: &str = "offlane-openmp-device";

/// The number that a directive passes when it has no `device` clause.
const DEFAULT_DEVICE: i64 = -1;

/// `omp_initial_device`.
const INITIAL_DEVICE: i64 = -1;

static CURRENT: AtomicPtr<Runtime> = AtomicPtr::new(null_mut());
static IS_UNIFIED: AtomicBool = AtomicBool::new(false);

/// It runs after the destructors of every library that uses this one.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

pub(crate) struct Runtime {
    forks: u32,
    policy: Policy,
    devices: Vec<(Engine, OnceCell<Device>)>,
    shared: OnceCell<Shared>,
}

/// What a device number stands for.
#[derive(Clone, Copy)]
pub(crate) enum Destination {
    Host,
    /// A device of a program that requires unified shared memory, with its number.
    Unified(i32),
    Device(&'static Device),
}

/// What is recorded at the start, before the program can change it.
struct StartupState {
    executable: PathBuf,
    /// libomp may bind the thread that starts a device to a single one.
    cpus: Option<CpuMask>,
}

impl StartupState {
    fn get() -> &'static Self {
        static STATE: OnceBox<StartupState> = OnceBox::new();
        STATE.get_or_init(|| {
            let library = offlane_report::file_holding((&raw const CURRENT).addr());
            let library = library.and_then(|path| path.canonicalize().ok()).unwrap_or_default();
            let executable = library.with_file_name(EXECUTABLE);
            Box::new(Self { executable, cpus: CpuMask::of_this_thread().ok() })
        })
    }
}

impl Runtime {
    /// The runtime of this very process, if it has made one.
    #[inline]
    pub(crate) fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or to a runtime that is never freed.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }.filter(|it| it.forks == fork_count())
    }

    #[inline]
    pub(crate) fn get() -> Result<&'static Self> {
        Self::existing().map_or_else(Self::create, Ok)
    }

    #[cold]
    fn create() -> Result<&'static Self> {
        let stale = CURRENT.load(Ordering::Acquire);
        let policy = Libomp::get().map_or(Policy::Default, Libomp::policy);
        registration::remove();
        let engines = match policy {
            Policy::Disabled => Vec::new(),
            _ => offlane_settings::engines_in_use()?,
        };
        let devices = engines.into_iter().map(|index| Ok((Engine::get(index)?, OnceCell::new())));
        let runtime = Self {
            forks: fork_count(),
            policy,
            devices: devices.collect::<Result<_>>()?,
            shared: OnceCell::new(),
        };
        if Self::existing().is_none() {
            // If another thread gets there first, its runtime is the one.
            let runtime = Box::into_raw(Box::new(runtime));
            let _ = CURRENT.compare_exchange(stale, runtime, Ordering::AcqRel, Ordering::Acquire);
        }
        Self::get()
    }

    /// How many devices there are, which is also the number of the host.
    pub(crate) fn count(&self) -> usize {
        self.devices.len()
    }

    pub(crate) fn started(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().filter_map(|(_, device)| device.get())
    }

    /// The memory that the host shares with its devices, once any has been allocated.
    #[inline]
    pub(crate) fn shared(&self) -> Option<&Shared> {
        self.shared.get()
    }

    pub(crate) fn shared_or_new(&self, target: &Target) -> Result<&Shared> {
        self.shared.get_or_try_init(|| Shared::new(target))
    }

    /// The memory that the host shares with its devices, if `address` is in it.
    pub(crate) fn shared_holding(address: usize) -> Option<&'static Shared> {
        Self::existing()?.shared().filter(|it| it.addresses().contains(&(address as u64)))
    }

    #[inline]
    fn destination(&'static self, number: i64) -> Result<Destination> {
        let count = self.count();
        let Some((engine, device)) = self.devices.get(number as usize) else {
            let is_host = number == count as i64 || number == INITIAL_DEVICE;
            return if is_host {
                Ok(Destination::Host)
            } else {
                Err(Error::NoSuchDevice { number, count })
            };
        };
        if IS_UNIFIED.load(Ordering::Relaxed) {
            return Ok(Destination::Unified(number as i32));
        }
        let start = || {
            let StartupState { executable, cpus } = StartupState::get();
            let (identity, preloads) = ((number as usize, count), sanitizer::device_preloads());
            let target = Target::start(executable, *engine, identity, cpus.clone(), preloads)?;
            check::explain_faults(inspect);
            Ok(Device::new(target, check::observer(target)?))
        };
        device.get_or_try_init(start).map(Destination::Device)
    }
}

impl Destination {
    /// For a directive. Code that a device has loaded runs its own regions in place.
    #[inline]
    pub(crate) fn of_directive(number: i64) -> Result<Self> {
        if DeviceIdentity::current().is_some() {
            return Ok(Self::Host);
        }
        let runtime = Runtime::get()?;
        match (runtime.count(), runtime.policy, number) {
            (0, Policy::Mandatory, _) => Err(Error::Mandatory),
            (0, ..) => Ok(Self::Host),
            (.., DEFAULT_DEVICE) => {
                runtime.destination(Libomp::get().map_or(0, default_device).into())
            }
            _ => runtime.destination(number),
        }
    }

    /// For one of the `omp_target_*` routines.
    pub(crate) fn of_routine(number: i32) -> Result<Self> {
        if DeviceIdentity::current().is_some() {
            Ok(Self::Host)
        } else {
            Runtime::get()?.destination(number.into())
        }
    }
}

/// Runs `work` on the data environment of device `number`, unless that stays locked.
fn inspect(number: usize, work: &mut dyn FnMut(&Target, &Environment)) {
    if let Some(device) = Runtime::existing().and_then(|it| it.devices.get(number)?.1.get()) {
        device.if_free(|data| work(device.target, data));
    }
}

/// The dynamic linker's lock may be held here, so this is where it is asked for things. Asking
/// later, with a device locked, could meet a `dlclose` that waits for that device.
///
/// # Safety
/// The compiler made `descriptor`, and it is unregistered before it is unloaded.
pub(crate) unsafe fn register(descriptor: &Descriptor) -> Result {
    let _ = (StartupState::get(), Libomp::get());
    // SAFETY: passed on to the caller.
    let module = unsafe { Module::read(descriptor, &registry::modules()) }?;
    if module.requires_unified_memory {
        require_unified_memory(&module.file)?;
    }
    check::registered(&module.variables);
    registry::add(module);
    Ok(())
}

pub(crate) fn require_unified_memory(file: &str) -> Result {
    if Runtime::existing().is_some_and(|runtime| runtime.started().next().is_some()) {
        return Err(Error::LateRequirement { file: file.into() });
    }
    IS_UNIFIED.store(true, Ordering::Relaxed);
    Ok(())
}

pub(crate) fn unregister(descriptor: &Descriptor) {
    let Some(module) = registry::remove(std::ptr::from_ref(descriptor).addr()) else { return };
    Runtime::existing()
        .into_iter()
        .flat_map(Runtime::started)
        .for_each(|device| device.unload(&module));
    unified::unload(&module);
    check::unregistered(&module.variables);
}

extern "C" fn at_exit() {
    // Another thread's kernel is about to fail, which must not change the status.
    if let Some(runtime) = Runtime::existing() {
        fatal::claim();
        check::end_monitoring();
        runtime.started().for_each(Device::close);
        runtime.shared().inspect(|shared| shared.close());
    }
}
