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

use crate::device::Device;
use crate::error::{Error, Result};
use crate::image::{Descriptor, Module, registry};
use crate::libomp::{Libomp, Policy};
use crate::shared::Shared;
use crate::target::Target;
use crate::{check, fatal, registration, serve, unified};

/// It lies beside the library.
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
pub(crate) enum Place {
    Host,
    /// A device of a program that requires unified shared memory, with its number.
    Unified(i32),
    Device(&'static Device),
}

/// What is noted before the program can change it.
struct Origin {
    executable: PathBuf,
    /// libomp may bind the thread that starts a device to a single one.
    cpus: Option<CpuMask>,
}

impl Origin {
    fn get() -> &'static Self {
        static ORIGIN: OnceBox<Origin> = OnceBox::new();
        ORIGIN.get_or_init(|| {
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

    /// That memory, if `address` is in it.
    pub(crate) fn shared_holding(address: usize) -> Option<&'static Shared> {
        Self::existing()?.shared().filter(|it| it.addresses().contains(&(address as u64)))
    }

    #[inline]
    fn place(&'static self, number: i64) -> Result<Place> {
        let count = self.count();
        let Some((engine, device)) = self.devices.get(number as usize) else {
            let is_host = number == count as i64 || number == INITIAL_DEVICE;
            return if is_host {
                Ok(Place::Host)
            } else {
                Err(Error::NoSuchDevice { number, count })
            };
        };
        if IS_UNIFIED.load(Ordering::Relaxed) {
            return Ok(Place::Unified(number as i32));
        }
        let start = || {
            let Origin { executable, cpus } = Origin::get();
            Device::new(Target::start(executable, *engine, (number as usize, count), cpus.clone())?)
        };
        device.get_or_try_init(start).map(Place::Device)
    }
}

impl Place {
    /// For a directive. Code that a device has loaded runs its own regions in place.
    #[inline]
    pub(crate) fn of_directive(number: i64) -> Result<Self> {
        if serve::seat().is_some() {
            return Ok(Self::Host);
        }
        let runtime = Runtime::get()?;
        match (runtime.count(), runtime.policy, number) {
            (0, Policy::Mandatory, _) => Err(Error::Mandatory),
            (0, ..) => Ok(Self::Host),
            (.., DEFAULT_DEVICE) => {
                runtime.place(Libomp::get().map_or(0, Libomp::default_device).into())
            }
            _ => runtime.place(number),
        }
    }

    /// For one of the `omp_target_*` routines.
    pub(crate) fn of_routine(number: i32) -> Result<Self> {
        if serve::seat().is_some() { Ok(Self::Host) } else { Runtime::get()?.place(number.into()) }
    }
}

/// The dynamic linker's lock may be held here, so this is where it is asked for things. Asking
/// later, with a device locked, could meet a `dlclose` that waits for that device.
///
/// # Safety
/// The compiler made `descriptor`, and it is unregistered before it is unloaded.
pub(crate) unsafe fn register(descriptor: &Descriptor) -> Result {
    let _ = (Origin::get(), Libomp::get());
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
        runtime.started().for_each(Device::close);
        runtime.shared().inspect(|shared| shared.close());
    }
}
