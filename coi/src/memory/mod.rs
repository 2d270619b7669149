//! Memory that the host shares with one device.
//!
//! A [`Region`] is one mapping that both sides have. Creating one takes system calls and a request,
//! and the first touch of each page costs as much as copying it several times. So the [`Arena`]
//! keeps regions, and hands out [`Block`]s of them. All bookkeeping is in the host's private
//! memory.

mod arena;
pub(crate) mod copy;
mod fixed;
mod free_list;
mod heap;
mod pages;
mod region;
mod reservation;

pub use arena::Placement;
pub(crate) use arena::{Arena, Block, Purpose, alignment_for};
pub(crate) use fixed::Fixed;
pub use free_list::FreeList;
pub use heap::Heap;
pub(crate) use pages::Pages;
pub(crate) use region::Region;
pub(crate) use reservation::{Reservation, stack_top};

use crate::machine::memory::Supply;

/// Fails if the machine lacks the memory for `size` more bytes, when `promised` bytes are mapped
/// already.
///
/// Pages are committed at their first touch, and a shortage at that point would wake the OOM
/// killer.
fn check_supply(size: usize, promised: usize) -> crate::Result<()> {
    let Ok(Supply { total, free }) = Supply::read() else { return Ok(()) };
    let left = free.min(total.saturating_sub(promised as u64));
    if size as u64 <= left {
        return Ok(());
    }
    let reason = format!("the machine has {} left", offlane_report::Size(left));
    Err(crate::Error::out_of_memory(size, reason))
}

/// Host memory for bytes from the device. Too many is an error, where `vec!` would abort.
pub(crate) fn zeroed_vec(length: usize) -> crate::Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| crate::Error::out_of_memory(length, "the host has no room for a copy"))
}
