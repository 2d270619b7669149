//! Recording one thread's events.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use memmap2::{Advice, MmapOptions, MmapRaw};
use offlane_channel::PAGE;
use offlane_os::clock;

use crate::format::{
    ChunkHeader, HEADER_WORDS, KERNEL, KIND_SHIFT, MAGIC, NAME, NAME_BITS, NAME_BYTES, NAME_MASK,
    QUEUE, TRANSFER,
};
use crate::process::Origin;

/// Chunks double up to this size, so that a quiet thread wastes little and a busy one seldom stops.
const LARGEST_CHUNK: usize = 256 << 10;

/// Names beyond this many are written anew each time.
const INTERNED: usize = 32;

/// One thread's row in a trace. If the log cannot grow, the track says so once and records nothing
/// more.
#[derive(Debug)]
pub struct Track {
    /// `None` after a failure.
    log: Option<PathBuf>,
    host: u32,
    /// Stands in for the id of the thread, if several take turns.
    id: Option<u32>,
    chunk: Option<MmapRaw>,
    /// The next free word of the chunk.
    next: usize,
    named: Vec<bool>,
    interned: Vec<String>,
    /// The start and the name of the kernel that is running.
    running: Option<(u64, u64)>,
}

impl Track {
    /// A track for the calling thread in the log at `log`, on behalf of the process `host`.
    pub fn new(log: PathBuf, host: u32) -> Self {
        Self {
            log: Some(log),
            host,
            id: None,
            chunk: None,
            next: 0,
            named: Vec::new(),
            interned: Vec::new(),
            running: None,
        }
    }

    /// A new track for a queue of this process's GPUs, which any thread may write.
    pub fn for_queue(log: PathBuf) -> Self {
        static TRACKS: AtomicU32 = AtomicU32::new(0);
        let id = Some(QUEUE | TRACKS.fetch_add(1, Ordering::Relaxed));
        Self { id, ..Self::new(log, std::process::id()) }
    }

    /// Records that a kernel starts. `name` is used only the first time that `number` is seen.
    #[inline]
    pub fn start_kernel(&mut self, number: usize, name: &str) {
        let name = self.name(number, name);
        self.start(name);
    }

    /// Like [`start_kernel`](Self::start_kernel), on a track whose kernels have no numbers.
    pub fn start_named_kernel(&mut self, name: &str) {
        let name = self.intern(name);
        self.start(name);
    }

    #[inline]
    fn start(&mut self, name: u64) {
        let start = clock::nanoseconds();
        self.running = self.push(KERNEL << KIND_SHIFT | start, &[name]).then_some((start, name));
    }

    /// Records that the kernel has ended.
    #[inline]
    pub fn end_kernel(&mut self) {
        if let Some((start, name)) = self.running.take() {
            self.words()[self.next - 1]
                .store(span(start, clock::nanoseconds(), name), Ordering::Relaxed);
        }
    }

    /// Records a transfer that began at `start` and has just ended.
    pub(crate) fn transfer(&mut self, name: &str, start: u64, bytes: usize) {
        let span = span(start, clock::nanoseconds(), self.intern(name));
        self.push(TRANSFER << KIND_SHIFT | start, &[span, bytes as u64]);
    }

    /// The number of a name, on a track whose caller gives no numbers.
    pub(crate) fn intern(&mut self, name: &str) -> u64 {
        let number = match self.interned.iter().position(|known| known == name) {
            Some(number) => number,
            None if self.interned.len() == INTERNED => (1 << NAME_BITS) + INTERNED,
            None => {
                self.interned.push(name.into());
                self.interned.len() - 1
            }
        };
        self.name(number, name)
    }

    #[inline]
    fn name(&mut self, number: usize, name: &str) -> u64 {
        if self.named.get(number) != Some(&true) {
            self.define(number, name);
        }
        number as u64 & NAME_MASK
    }

    #[cold]
    fn define(&mut self, number: usize, name: &str) {
        let name = &name.as_bytes()[..name.floor_char_boundary(NAME_BYTES)];
        let mut words = vec![number as u64 & NAME_MASK];
        words.extend(bytemuck::pod_collect_to_vec::<u8, u64>(name));
        self.push(NAME << KIND_SHIFT | name.len() as u64, &words);
        // Numbers past the mask share it, and so are defined anew each time.
        let slot = number & NAME_MASK as usize;
        self.named.resize(self.named.len().max(slot + 1), false);
        self.named[slot] = slot == number;
    }

    #[inline]
    pub(crate) fn push(&mut self, first: u64, rest: &[u64]) -> bool {
        if self.next + 1 + rest.len() > self.words().len() && !self.grow(1 + rest.len()) {
            return false;
        }
        let words = &self.words()[self.next..=self.next + rest.len()];
        words[1..].iter().zip(rest).for_each(|(word, &value)| word.store(value, Ordering::Relaxed));
        words[0].store(first, Ordering::Release);
        self.next += 1 + rest.len();
        true
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        let Some(chunk) = &self.chunk else { return &[] };
        // SAFETY: the mapping is page-aligned, lives as long as the borrow, and is used only as atomics.
        unsafe { std::slice::from_raw_parts(chunk.as_ptr().cast(), chunk.len() / 8) }
    }

    /// Moves to a new chunk, which has room for at least `words`.
    #[cold]
    pub(crate) fn grow(&mut self, words: usize) -> bool {
        let Some(log) = self.log.take() else { return false };
        let bytes = self.chunk.take().map_or(PAGE, |chunk| (2 * chunk.len()).min(LARGEST_CHUNK));
        let bytes = bytes.max((8 * (HEADER_WORDS + words)).next_multiple_of(PAGE));
        match File::options()
            .read(true)
            .append(true)
            .open(&log)
            .and_then(|file| self.append_chunk(file, bytes))
        {
            Ok(chunk) => (self.chunk, self.next, self.log) = (Some(chunk), HEADER_WORDS, Some(log)),
            Err(error) => offlane_report::tell(format_args!(
                "the trace is incomplete: cannot extend {}: {error}",
                log.display()
            )),
        }
        self.chunk.is_some()
    }

    /// Writing the zeros, in one append, both claims the space and makes sure that the disk has it.
    fn append_chunk(&self, mut file: File, bytes: usize) -> io::Result<MmapRaw> {
        let tid = self.id.unwrap_or_else(|| rustix::thread::gettid().as_raw_pid().cast_unsigned());
        let header = ChunkHeader {
            magic: MAGIC,
            bytes: bytes as u32,
            host: self.host,
            pid: std::process::id(),
            tid,
            origin: Origin::own(),
        };
        let mut blank = vec![0; bytes];
        blank[..size_of::<ChunkHeader>()].copy_from_slice(bytemuck::bytes_of(&header));
        offlane_channel::check_file_size(file.metadata()?.len() + bytes as u64)?;
        if file.write(&blank)? < bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let start = file.stream_position()? - bytes as u64;
        if !start.is_multiple_of(PAGE as u64) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let chunk = MmapOptions::new().offset(start).len(bytes).map_raw(&file)?;
        let _ = chunk.advise(Advice::PopulateWrite);
        Ok(chunk)
    }
}

/// Packs a name's number, with the duration in the upper bits. The duration is never zero, since
/// zero means unfinished.
#[inline]
pub(crate) fn span(start: u64, end: u64, name: u64) -> u64 {
    end.saturating_sub(start).clamp(1, u64::MAX >> NAME_BITS) << NAME_BITS | name
}
