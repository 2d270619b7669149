//! What a program can ask to be told about its mappings, through LLVM's debugging routines.

use std::fmt::Write;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offlane_report::tell;

use crate::block::{Block, Purpose};
use crate::item::{Item, MapType};
use crate::source::Site;
use crate::transfer::{Direction, Transfer};

/// The bits of `__tgt_set_info_flag` that ask for each directive's items, for the table after each, and for copies.
const ITEMS: u32 = 0x1 | 0x10;
const TABLE: u32 = 0x2 | 0x4 | 0x8;
const COPIES: u32 = 0x20;

static FLAGS: AtomicU32 = AtomicU32::new(0);

pub(crate) fn set(flags: u32) {
    FLAGS.store(flags, Relaxed);
}

/// The directive at `site` has dealt with `items`.
#[inline]
pub(crate) fn directive<'a, M>(
    device: usize,
    site: Site,
    items: &[Item],
    mappings: impl FnOnce() -> M,
) where
    M: Iterator<Item = (&'a Block, usize)>,
{
    let flags = FLAGS.load(Relaxed);
    if flags & ITEMS != 0 {
        tell_items(device, site, items);
    }
    if flags & TABLE != 0 {
        tell_table(device, mappings());
    }
}

#[inline]
pub(crate) fn copy(device: usize, transfer: &Transfer) {
    if FLAGS.load(Relaxed) & COPIES != 0 {
        let &Transfer { direction, address, length, name, site, .. } = transfer;
        let way = if direction == Direction::ToDevice { "to" } else { "from" };
        tell(format_args!(
            "a copy{site}: {length} bytes of {name} {way} {address} on device {device}"
        ));
    }
}

#[cold]
fn tell_items(device: usize, site: Site, items: &[Item]) {
    let mut text = format!("the directive{site}, on device {device}:");
    for &Item { name, size, begin, kind, .. } in items {
        let flags = (kind - MapType::MEMBER_OF).iter_names().map(|(flag, _)| flag.to_lowercase());
        let flags = Vec::from_iter(flags).join(", ");
        let _ = write!(text, "\n  {name}: {size} bytes at {begin:#x} ({flags})");
    }
    tell(text);
}

#[cold]
pub(crate) fn tell_table<'a>(device: usize, mappings: impl Iterator<Item = (&'a Block, usize)>) {
    let mut text = format!("the mappings of device {device}:");
    for (block, references) in mappings {
        let (name, size, host, address) = (block.name, block.size, block.host, block.address);
        let _ =
            write!(text, "\n  {name}: {size} bytes at {host:#x}, and at {address} on the device");
        if block.purpose == Purpose::Mapped {
            let _ = write!(text, ", mapped{}, with a count of {references}", block.site);
        }
    }
    tell(text);
}
