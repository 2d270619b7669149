//! Memory that the host shares with one device.
//!
//! A [`Region`] is one mapping on both sides. Making one takes system calls and a request, and the
//! first touch of each page costs as much as several copies of it, so the [`Arena`] keeps regions
//! and hands out [`Block`]s of them. All bookkeeping is private to the host.

mod arena;
mod copy;
mod free_list;
mod region;

pub use arena::Placement;
pub(crate) use arena::{Arena, Block, Purpose, alignment_for};
pub(crate) use free_list::FreeList;
pub(crate) use region::Region;

/// Host memory for bytes from the device. Too many is an error, where `vec!` would abort.
pub(crate) fn zeroed_vec(length: usize) -> crate::Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| crate::Error::out_of_memory(length, "the host has no room for a copy"))
}
