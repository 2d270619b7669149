//! The blocks into which a pool divides an allocation. The pools are HIP's stream-ordered pools and
//! the program's own.
//!
//! A pool may reuse a block while the kernels of its previous owner are still queued. So the
//! checker is told of a change only once those kernels have run. If they do not finish in time, the
//! checker stops tracking that allocation's blocks for good.

use offlane_check::Checker;

use super::{Gpus, Program, interpose};

/// Records that the program's own pool has handed out `size` bytes at `start`, or without a size
/// that it has got that block back. `offlane/pool.h` calls this. It does nothing outside
/// `offlane check`, or for memory that the runtime did not allocate.
pub fn mark_block(start: u64, size: Option<u64>) {
    let Some((program, gpus)) = Program::current().zip(Gpus::current()) else { return };
    program.blocks.lock().keep(start..start.saturating_add(1));
    interpose::inside(|| match size {
        Some(0) => {}
        Some(size) => {
            program.when_idle(&gpus, start, |it| it.add_block(start..start.saturating_add(size)))
        }
        None => program.free_block(&gpus, start),
    });
}

impl Program {
    pub(super) fn free_block(&self, gpus: &Gpus, start: u64) {
        self.when_idle(gpus, start, |checker| checker.free_block(start));
    }

    fn when_idle(&self, gpus: &Gpus, address: u64, change: impl FnOnce(&Checker)) {
        if gpus.knows_blocks(address) {
            if self.drain(gpus) {
                change(&gpus.checks.checker)
            } else {
                gpus.forget_blocks(address)
            }
        }
    }
}

impl Gpus {
    pub(super) fn knows_blocks(&self, address: u64) -> bool {
        self.checks.memory.find(address).is_some_and(|it| !it.notes.lock().has_unknown_blocks)
    }

    /// Stops tracking the blocks of the allocation that contains `address`, for good.
    pub(super) fn forget_blocks(&self, address: u64) {
        self.checks.memory.find(address).inspect(|it| it.notes.lock().has_unknown_blocks = true);
        self.checks.checker.forget_blocks(address);
        self.checks.checker.follow(address, false);
    }
}
