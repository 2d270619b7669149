//! Choosing the heap's size and address.
//!
//! The host proposes addresses until it finds one that is free in itself and in every running
//! device. Devices that start later cannot object, so the first proposals are ranges where neither
//! Linux nor a sanitizer maps anything.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};

use offlane_report::Size;
use rustix::fs::SealFlags;
use rustix::process::{Resource, getrlimit};

use super::{CHUNK, PROTECTED_ARENAS, Plan, Reservation, VERSION};
use crate::{Error, Result};

const GIB: usize = 1 << 30;
const LARGEST_DEFAULT: usize = 256 * GIB;
/// Valgrind's search for leaks reads the whole heap, and so commits it.
const UNDER_VALGRIND: usize = GIB / 2;
const SMALLEST_DEFAULT: usize = 16 << 20;

/// Addresses with the room that they have, in the order of preference, on x86-64.
fn proposals() -> impl Iterator<Item = (usize, usize)> {
    // ThreadSanitizer allows only these: below executables, below libraries, and low memory.
    let sanitizers_allow =
        [(0x5500 << 32, 340 * GIB), (0x7e80 << 32, 500 * GIB), (0x20 << 32, 380 * GIB)];
    let open_country = (0..24).map(|step| ((0x2000 + step * 0x200) << 32, 2048 * GIB));
    sanitizers_allow.into_iter().chain(open_country)
}

/// As much as the machine has, within this process's limits.
fn default_size(protected: bool) -> usize {
    if offlane_settings::involves_valgrind() {
        return UNDER_VALGRIND;
    }
    let machine = rustix::system::sysinfo();
    let memory = (machine.totalram + machine.totalswap) as usize * machine.mem_unit as usize;
    let address_space = getrlimit(Resource::As).current.map_or(usize::MAX, |it| it as usize / 4);
    let wanted = if protected { LARGEST_DEFAULT } else { memory.min(LARGEST_DEFAULT) };
    wanted.min(address_space).max(SMALLEST_DEFAULT)
}

/// Reserves a range that is free here and that the devices `accept`, and makes the file for it.
pub(crate) fn negotiate(mut accept: impl FnMut(&Plan) -> bool) -> Result<(Reservation, File)> {
    let protected = offlane_settings::protects_arenas()?;
    let chosen = offlane_settings::shared_heap_size()?;
    let smaller = |size: &usize| Some(size / 2).filter(|&it| it >= SMALLEST_DEFAULT);
    let sizes = std::iter::successors(Some(chosen.unwrap_or(default_size(protected))), smaller);
    let (secret, mut obstacle) = (RandomState::new().hash_one(0), String::new());
    for size in sizes.take(if chosen.is_some() { 1 } else { usize::MAX }) {
        let chunks = size.div_ceil(CHUNK).max(if protected { PROTECTED_ARENAS } else { 1 });
        let plan = Plan { version: VERSION, base: 0, chunks, protected, secret };
        if let Err(error) = offlane_channel::check_file_size(plan.file_size() as u64) {
            obstacle = error.to_string();
            continue;
        }
        let mut plans = proposals()
            .filter(|&(_, room)| plan.end() <= room)
            .map(|(base, _)| Plan { base, ..plan });
        match plans.find_map(|plan| Reservation::new(plan).ok().filter(|_| accept(&plan))) {
            Some(reservation) => {
                let file = file_for(&plan).map_err(|error| Error::Mapping(error.to_string()))?;
                return Ok((reservation, file));
            }
            None => {
                obstacle = format!(
                    "no range of {} is free in the host and in every device; lower \
                     OFFLANE_MYO_HEAP, or raise `ulimit -v`",
                    Size(size as u64)
                );
            }
        }
    }
    Err(Error::Mapping(obstacle))
}

fn file_for(plan: &Plan) -> std::io::Result<File> {
    let file = offlane_channel::memory_file("offlane-myo")?;
    file.set_len(plan.file_size() as u64)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}
