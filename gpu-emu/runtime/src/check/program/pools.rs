//! The blocks that a pool cuts from an allocation: HIP's stream-ordered pools, and the program's own.
//!
//! A pool hands a block on while the kernels of its last owner are still queued. So the checker's view
//! changes only once those have run. If they do not, it gives up that allocation's blocks for good.

use offlane_check::Checker;

use super::{Gpus, Program, interpose};

/// The program's own pool has handed out `size` bytes at `start`, or without a size has got that block back.
/// `offlane/pool.h` leads here. Outside `offlane check`, and for memory that is no GPU's, it does nothing.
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
            if self.settle(gpus) {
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

    /// From now on, nothing is known of who owns which part of the allocation that holds `address`.
    pub(super) fn forget_blocks(&self, address: u64) {
        self.checks.memory.find(address).inspect(|it| it.notes.lock().has_unknown_blocks = true);
        self.checks.checker.forget_blocks(address);
        self.checks.checker.follow(address, false);
    }
}
