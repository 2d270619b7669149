//! Reading a log back, a chunk at a time. What is damaged is skipped.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use offlane_channel::PAGE;

use crate::format::{
    ARROW, ChunkHeader, HEADER_WORDS, KERNEL, KIND_SHIFT, MAGIC, NAME, NAME_BITS, NAME_MASK, TASK,
    TRANSFER,
};
use crate::process::{Process, Processes};

/// The events that have been recorded.
#[derive(Debug)]
pub struct Log(pub(crate) File);

pub(crate) struct Event<'a> {
    pub(crate) track: &'a ChunkHeader,
    pub(crate) process: Process,
    pub(crate) name: &'a str,
    pub(crate) start: u64,
    /// `None` for a kernel that never ended.
    pub(crate) duration: Option<u64>,
    pub(crate) detail: Detail,
}

#[derive(Clone, Copy)]
pub(crate) enum Detail {
    Kernel,
    Transfer {
        bytes: u64,
    },
    Task {
        id: u64,
        group: u64,
    },
    /// It has no name or time of its own.
    Arrow {
        from: u64,
        to: u64,
    },
}

impl Event<'_> {
    /// Calls that Offlane makes for its own ends, such as dropping a handle, are not the user's kernels.
    pub(crate) fn category(&self) -> &'static str {
        match self.detail {
            Detail::Kernel if self.name.starts_with("offlane::") => "runtime",
            Detail::Kernel => "kernel",
            Detail::Transfer { .. } => "copy",
            Detail::Task { .. } => "task",
            Detail::Arrow { .. } => "dependency",
        }
    }

    /// The size of a transfer.
    pub(crate) fn bytes(&self) -> Option<u64> {
        match self.detail {
            Detail::Transfer { bytes } => Some(bytes),
            _ => None,
        }
    }
}

impl Log {
    pub(crate) fn for_each(
        &self,
        mut visit: impl FnMut(&Event<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (size, mut at, mut words) = (self.0.metadata()?.len(), 0, Vec::new());
        let mut names = HashMap::<(u32, u32), HashMap<u64, String>>::new();
        let mut processes = Processes::default();
        while at + PAGE as u64 <= size {
            let mut track: ChunkHeader = bytemuck::Zeroable::zeroed();
            self.0.read_exact_at(bytemuck::bytes_of_mut(&mut track), at)?;
            let bytes = track.bytes as usize;
            if track.magic != MAGIC
                || bytes == 0
                || !bytes.is_multiple_of(PAGE)
                || at + bytes as u64 > size
            {
                at += PAGE as u64;
                continue;
            }
            words.resize(bytes / 8, 0_u64);
            self.0.read_exact_at(bytemuck::cast_slice_mut(&mut words), at)?;
            let process = processes.writer_of(&track);
            read_chunk(
                &track,
                process,
                &words[HEADER_WORDS..],
                names.entry((process.number, track.tid)).or_default(),
                &mut visit,
            )?;
            at += bytes as u64;
        }
        Ok(())
    }
}

fn read_chunk(
    track: &ChunkHeader,
    process: Process,
    mut words: &[u64],
    names: &mut HashMap<u64, String>,
    visit: &mut impl FnMut(&Event<'_>) -> io::Result<()>,
) -> io::Result<()> {
    while let &[first, second, ref rest @ ..] = words {
        let (kind, value) = (first >> KIND_SHIFT, first & ((1 << KIND_SHIFT) - 1));
        let extra = match kind {
            KERNEL => 0,
            TRANSFER | ARROW => 1,
            TASK => 3,
            NAME => value.div_ceil(8) as usize,
            _ => break,
        };
        let Some((extra, rest)) = rest.split_at_checked(extra) else { break };
        if kind == NAME {
            names.insert(
                second,
                String::from_utf8_lossy(&bytemuck::cast_slice(extra)[..value as usize]).into(),
            );
        } else {
            let name = names.get(&(second & NAME_MASK)).map_or("(unknown)", String::as_str);
            let duration = Some(second >> NAME_BITS).filter(|&duration| duration > 0);
            let (detail, queue) = match *extra {
                [to] if kind == ARROW => (Detail::Arrow { from: second, to }, 0),
                [bytes] => (Detail::Transfer { bytes }, 0),
                [id, group, queue] => (Detail::Task { id, group }, queue as u32),
                _ => (Detail::Kernel, 0),
            };
            let track = &ChunkHeader { tid: if queue == 0 { track.tid } else { queue }, ..*track };
            visit(&Event { track, process, name, start: value, duration, detail })?;
        }
        words = rest;
    }
    Ok(())
}
