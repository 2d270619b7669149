//! Loaded machine code, and the cache of its translations.
//!
//! A function is translated once for each combination of mode, wave size and instruments' selectors
//! with which it is called.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use offlane_arch::{Exit, Mode, Target, Text, WaveSize};
use parking_lot::RwLock;

use crate::backend::{Backend, Host};
use crate::instrument::{MOST_INSTRUMENTS, Selector};
use crate::ir::Function;
use crate::lower::{MODE_BITS, lower};
use crate::machine::Machine;
use crate::passes::optimise;
use crate::routine::Routine;

/// A machine from which code can be fetched.
pub trait Loader: Machine {
    /// The loaded code that holds `address`.
    fn code(&mut self, address: u64) -> Option<Arc<Code>>;
}

/// Loaded machine code, with the translations of the functions that have run so far.
pub struct Code {
    address: u64,
    bytes: Vec<u8>,
    target: &'static Target,
    host: Host,
    entries: RwLock<HashMap<(u64, Variant), Entry>>,
}

/// Everything that a translation depends on, apart from the function's address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variant {
    mode: Mode,
    wave_size: WaveSize,
    /// The addresses of the selectors.
    selectors: [usize; MOST_INSTRUMENTS],
}

/// A step at which a wave can enter a routine: the start of a function, or a point of resumption
/// such as the return address of a call.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) routine: Arc<Routine>,
    pub(crate) step: usize,
}

impl Code {
    /// Code for `target`, whose first byte kernels see at `address`.
    pub fn new(address: u64, bytes: Vec<u8>, target: &'static Target) -> Self {
        let host = Host::nearest(Backend::default());
        Self { address, bytes, target, host, entries: RwLock::default() }
    }

    /// Chooses the backend that runs this code. If the host lacks the instructions for `backend`,
    /// the nearest backend that it supports is used.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { host: Host::nearest(backend), entries: RwLock::default(), ..self }
    }

    /// Returns the IR of the function at `address`, as a wave of this size would run it in this
    /// mode.
    pub fn function(&self, address: u64, mode: Mode, wave_size: WaveSize) -> Function {
        self.lowered(address, mode, wave_size, |_| false).0
    }

    /// Lowers and optimises the function at `entry`. Also returns the addresses at which waves
    /// resume after its calls. The code at such an address is left out if `is_known` says that it
    /// has been translated already.
    fn lowered(
        &self,
        entry: u64,
        mode: Mode,
        wave_size: WaveSize,
        is_known: impl Fn(u64) -> bool,
    ) -> (Function, Vec<u64>) {
        let Self { address, ref bytes, target, .. } = *self;
        let blocks = Text { address, bytes, target, wave_size }.blocks(entry, is_known);
        let resumption =
            |exit: &Exit| if let Exit::ResumesAt(next) = *exit { Some(next) } else { None };
        let resumptions = blocks.iter().filter_map(|block| resumption(&block.exit)).collect();
        let mut function = lower(blocks, mode);
        optimise(&mut function);
        (function, resumptions)
    }

    pub(crate) fn entry(
        &self,
        address: u64,
        mode: Mode,
        wave_size: WaveSize,
        selectors: &[Selector],
    ) -> Entry {
        let variant = Variant {
            mode: Mode(mode.0 & MODE_BITS),
            wave_size,
            selectors: std::array::from_fn(|index| {
                selectors.get(index).map_or(0, |&it| it as usize)
            }),
        };
        let known = |address| self.entries.read().get(&(address, variant)).cloned();
        if let Some(entry) = known(address) {
            return entry;
        }
        // Translate without holding the lock, so that other kernels keep running. If two threads
        // translate the same function at once, the first result is kept.
        let (function, resumptions) =
            self.lowered(address, variant.mode, wave_size, |it| known(it).is_some());
        let (routine, starts) = Routine::new(function, selectors, self.host, wave_size);
        let (routine, mut entries) = (Arc::new(routine), self.entries.write());
        for at in resumptions.into_iter().chain([address]) {
            if let Some(&step) = starts.get(&at) {
                entries
                    .entry((at, variant))
                    .or_insert_with(|| Entry { routine: routine.clone(), step });
            }
        }
        entries[&(address, variant)].clone()
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes of {} code at {:#x}", self.bytes.len(), self.target, self.address)
    }
}
