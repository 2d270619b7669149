//! The pool of *slots*, each of which is a completion signal with a block for kernel arguments. It
//! grows on demand, up to a limit.
//!
//! A slot is in use while its kernel is in flight, while a later kernel's barrier packet names its
//! signal, and while a thread waits on that signal. None of these users waits for a slot itself, so
//! slots always become free again.

use std::sync::Arc;

use offlane_hsa::{Buffer, Grain, Pool, Runtime, Signal};

use crate::Result;

/// The runtime allocates whole pages anyway.
const SMALLEST_BLOCK: usize = offlane_channel::PAGE;

pub(super) struct SignalSlot {
    pub(super) signal: Arc<Signal>,
    pub(super) kernarg: Buffer<u8>,
    /// Its kernel has failed or been dropped, so the signal will never come.
    pub(super) is_dead: bool,
    users: u32,
}

pub(super) struct SignalSlots {
    kernargs: Pool,
    all: Vec<SignalSlot>,
    free: Vec<usize>,
    limit: usize,
}

impl SignalSlots {
    pub(super) fn new(runtime: &Runtime, limit: usize) -> Result<Self> {
        let kernargs = runtime.cpu()?.pool(Grain::Kernarg)?;
        Ok(Self { kernargs, all: Vec::new(), free: Vec::new(), limit })
    }

    pub(super) fn has_free(&self) -> bool {
        !self.free.is_empty() || self.all.len() < self.limit
    }

    /// Takes a slot whose signal is one and whose block has `bytes`. There must be a free one.
    pub(super) fn take(&mut self, bytes: usize) -> Result<usize> {
        let block = || self.kernargs.allocate(bytes.max(SMALLEST_BLOCK));
        if self.free.is_empty() {
            let signal = Arc::new(Signal::new(self.kernargs.owner().runtime(), 1)?);
            self.all.push(SignalSlot { signal, kernarg: block()?, is_dead: false, users: 0 });
            self.free.push(self.all.len() - 1);
        }
        let index = self.free[self.free.len() - 1];
        let slot = &mut self.all[index];
        if slot.kernarg.len() < bytes {
            slot.kernarg = block()?;
        }
        slot.signal.store(1);
        (slot.is_dead, slot.users) = (false, 1);
        self.free.pop();
        Ok(index)
    }

    pub(super) fn share(&mut self, index: usize) {
        self.all[index].users += 1;
    }

    pub(super) fn give_back(&mut self, index: usize) {
        self.all[index].users -= 1;
        if self.all[index].users == 0 {
            self.free.push(index);
        }
    }
}

impl std::ops::Index<usize> for SignalSlots {
    type Output = SignalSlot;

    fn index(&self, index: usize) -> &SignalSlot {
        &self.all[index]
    }
}

impl std::ops::IndexMut<usize> for SignalSlots {
    fn index_mut(&mut self, index: usize) -> &mut SignalSlot {
        &mut self.all[index]
    }
}
