//! One device: its process, and the lock around its images and its data environment.
//!
//! The lock is held while a directive maps and copies, so a thread that finds a mapping also finds
//! its contents. It is never held while a kernel runs.

use coi::{Crash, Exit};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::check::{self, Probing};
use crate::data::{Environment, Region};
use crate::descriptors::SharedDescriptors;
use crate::error::{Error, Result};
use crate::image::{Images, Module};
use crate::item::Item;
use crate::observer::{Kernel, MappingObserver};
use crate::shared::Shared;
use crate::source::Site;
use crate::target::Target;
use crate::{fatal, info};

/// A shell's status for a process that a signal ended is this plus the signal.
const SIGNALLED: i32 = 128;

pub(crate) struct Device {
    pub(crate) target: &'static Target,
    state: Mutex<State>,
    descriptors: SharedDescriptors,
    /// Set once the device has mapped the memory that it shares with the host.
    has_shared: OnceCell<()>,
}

struct State {
    images: Images,
    data: Environment,
}

/// A `target` construct, as the program describes it.
#[derive(Clone, Copy)]
pub(crate) struct Construct<'a> {
    pub(crate) site: Site,
    /// The address that stands for its kernel.
    pub(crate) region: usize,
    pub(crate) items: &'a [Item],
    pub(crate) thread_limit: i32,
    /// Whether the kernel starts with a parameter for a GPU's launch environment, as it does since clang 18.
    pub(crate) has_environment: bool,
}

impl Device {
    pub(crate) fn new(target: &'static Target, observer: Option<Box<dyn MappingObserver>>) -> Self {
        let data = Environment::new(observer);
        let state = Mutex::new(State { images: Images::default(), data });
        Self {
            target,
            state,
            descriptors: SharedDescriptors::default(),
            has_shared: OnceCell::new(),
        }
    }

    /// Runs `work` on the data environment, in which every registered variable is present.
    #[inline]
    pub(crate) fn with_data<T>(
        &self,
        work: impl FnOnce(&mut Environment, &Target) -> Result<T>,
    ) -> Result<T> {
        self.with_state(None, |state| work(&mut state.data, self.target))
    }

    #[inline]
    fn with_state<T>(
        &self,
        kernel: Option<&Kernel<'_>>,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        let result = {
            let state = &mut *self.state.lock();
            let _probing = state.data.observer.is_some().then(Probing::begin);
            state.images.catch_up(self.target, &mut state.data).and_then(|()| work(state))
        };
        result.map_err(|error| self.unless_crashed(error, kernel))
    }

    /// `shared` is the memory of LLVM's host and shared allocators, if the program has any.
    pub(crate) fn launch(&self, construct: Construct<'_>, shared: Option<&Shared>) -> Result {
        let Construct { site, items, .. } = construct;
        let (target, mut region) = (self.target, Region::default());
        let entry = self.with_state(None, |State { images, data }| {
            let entry = images.kernel(construct.region)?;
            data.enter_region(target, site, items, &mut region)?;
            info::directive(target.number, site, items, || data.mappings());
            if let Some(observer) = &mut data.observer {
                let kernel =
                    Kernel { site, symbol: entry.symbol, items, words: region.parameters() };
                observer.before_launch(target, &kernel)?;
            }
            Ok(entry)
        })?;
        let kernel = Kernel { site, symbol: entry.symbol, items, words: region.parameters() };
        let words = if construct.has_environment { region.words() } else { region.parameters() };
        let run = || {
            if let Some(shared) = shared {
                self.has_shared.get_or_try_init(|| shared.map_in(target))?;
            }
            target.run(&entry.function, words, construct.thread_limit)
        };
        let result =
            if entry.uses_descriptors { self.descriptors.during(target, run) } else { run() };
        result.map_err(|error| self.unless_crashed(error, Some(&kernel)))?;
        self.with_state(Some(&kernel), |State { data, .. }| {
            if let Some(observer) = &mut data.observer {
                observer.after_launch(target)?;
            }
            data.exit_region(target, site, items, &region)
        })
    }

    /// Ends the program if `error` is the death of the device, with the status that it would have
    /// had if the kernel had been part of it.
    #[cold]
    fn unless_crashed(&self, error: Error, kernel: Option<&Kernel<'_>>) -> Error {
        let Error::Coi(coi::Error::Crashed(crash)) = &error else { return error };
        // The thread that launched the crashing kernel can explain it best, so it gets to report first.
        if !crash.is_culprit() {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        fatal::claim();
        check::explain_crash(self.target, &mut self.state.lock().data, kernel, crash);
        fatal::end(status_of(crash))
    }

    /// Runs `work` on the data environment, unless that stays locked. For a thread that has faulted.
    pub(crate) fn if_free<T>(&self, work: impl FnOnce(&Environment) -> T) -> Option<T> {
        self.state.try_lock_for(std::time::Duration::from_secs(1)).map(|state| work(&state.data))
    }

    pub(crate) fn unload(&self, module: &Module) {
        let outcome = {
            let State { images, data } = &mut *self.state.lock();
            images.unload(module, self.target, data)
        };
        if let Err(error) = outcome {
            offlane_report::tell(self.unless_crashed(error, None));
        }
    }

    /// At the program's exit.
    pub(crate) fn close(&self) {
        // A thread that is ending the program for an error keeps the lock.
        if let Some(mut state) = self.state.try_lock_for(std::time::Duration::from_secs(1)) {
            check::at_exit(self.target, &mut state.data);
        }
        self.target.close();
    }
}

fn status_of(crash: &Crash) -> i32 {
    match crash.exit() {
        Exit::Code(code) => code,
        Exit::Signal(signal) => SIGNALLED + signal.number(),
        _ => 1,
    }
}
