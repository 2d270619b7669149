//! Asking Linux what the client has mapped.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use offlane_isa::Span;
use offlane_os::maps::Mapping;
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};
use rustix::mm::{Advice, MsyncFlags, madvise, msync};

use super::pages::pointer;

/// Linux's `struct procmap_query`.
#[repr(C)]
#[derive(Default)]
struct Query {
    size: u64,
    flags: u64,
    address: u64,
    start: u64,
    end: u64,
    rights: u64,
    /// The page size, and the offset, inode and device of the file.
    _file: [u64; 4],
    name_size: u32,
    _build_id_size: u32,
    name: u64,
    _build_id: u64,
}

const PROCMAP_QUERY: Opcode = opcode::read_write::<Query>(b'f', 17);
const READABLE: u64 = 1;
const WRITABLE: u64 = 2;

/// Whether all these pages are mapped, with any rights.
pub(super) fn is_mapped(pages: Range<u64>) -> bool {
    // SAFETY: with this flag, Linux only looks the addresses up.
    unsafe { msync(pointer(pages.start), (pages.end - pages.start) as usize, MsyncFlags::ASYNC) }
        .is_ok()
}

/// Whether the page at `address` has been touched since it was mapped, and is not swapped out.
pub(super) fn is_resident(address: u64) -> bool {
    let mut state = 0;
    // SAFETY: it writes one byte for the one page.
    unsafe { libc::mincore(pointer(address), 1, &raw mut state) == 0 && state & 1 != 0 }
}

/// Reads the page at `address`, if it can be read.
pub(super) fn touch(address: u64) {
    // SAFETY: the advice changes no bytes.
    let _ = unsafe { madvise(pointer(address), 1, Advice::LinuxPopulateRead) };
}

/// The readable mappings at and next to `address` that have the same rights, as of now.
pub(super) fn mapped(address: u64) -> Option<Span> {
    let maps = File::open("/proc/self/maps").ok()?;
    query_run(&maps, address).unwrap_or_else(|_| read_run(maps, address))
}

/// Fails before Linux 6.11. Each dispatch asks, and reading all the mappings takes longer than many kernels.
fn query_run(maps: &File, address: u64) -> io::Result<Option<Span>> {
    let Some(mut run) = query(maps, address)? else { return Ok(None) };
    let writable = run.writable;
    let neighbour =
        |address| query(maps, address).map(|it| it.filter(|it| it.writable == writable));
    while let Some(below) = neighbour(run.start.wrapping_sub(1))? {
        run.start = below.start;
    }
    while let Some(above) = neighbour(run.end)? {
        run.end = above.end;
    }
    Ok(Some(run))
}

/// The one readable mapping at `address`.
fn query(maps: &File, address: u64) -> io::Result<Option<Span>> {
    let mut name = [0_u8; libc::PATH_MAX as usize];
    let mut query = Query {
        size: size_of::<Query>() as u64,
        flags: READABLE,
        address,
        name_size: name.len() as u32,
        name: name.as_mut_ptr().expose_provenance() as u64,
        ..Query::default()
    };
    // SAFETY: the structure is the one of this request, and its name has the room that it says.
    match unsafe { ioctl(maps, Updater::<PROCMAP_QUERY, Query>::new(&mut query)) } {
        Err(Errno::NOENT) => return Ok(None),
        result => result?,
    }
    let Query { start, end, rights, .. } = query;
    Ok((!is_clock(&name)).then_some(Span { start, end, writable: rights & WRITABLE != 0 }))
}

/// Some of the kernel's clock pages are listed as readable, and are not.
fn is_clock(name: &[u8]) -> bool {
    name.starts_with(b"[vvar")
}

fn read_run(maps: File, address: u64) -> Option<Span> {
    let lines = BufReader::new(maps).split(b'\n');
    let mut run: Option<Span> = None;
    for span in lines.map_while(Result::ok).filter_map(|line| parse(&line)) {
        match &mut run {
            Some(run) if run.end == span.start && run.writable == span.writable => {
                run.end = span.end
            }
            Some(run) if address < run.end => break,
            _ => run = Some(span),
        }
    }
    run.filter(|run| (run.start..run.end).contains(&address))
}

fn parse(line: &[u8]) -> Option<Span> {
    let Mapping { addresses, is_readable, is_writable: writable, name, .. } = Mapping::parse(line)?;
    let span = Span { start: addresses.start, end: addresses.end, writable };
    (is_readable && !is_clock(name)).then_some(span)
}

#[test]
fn mappings_are_found_with_their_rights() {
    static CONSTANT: u8 = 1;
    let variable = Box::new(0_u8);
    // Old kernels have only the second way.
    let ways: [fn(u64) -> _; 2] =
        [mapped, |address| read_run(File::open("/proc/self/maps").unwrap(), address)];
    let [constant, variable] =
        [&CONSTANT, &*variable].map(|it| std::ptr::from_ref(it).addr() as u64);
    for find in ways {
        let writable = |address| find(address).map(|it| it.writable);
        assert_eq!(
            [constant, variable, 8, u64::MAX].map(writable),
            [Some(false), Some(true), None, None]
        );
    }
    let [first, second] = ways.map(|find| find(constant).map(|it| it.start..it.end));
    assert_eq!(first, second);
}
