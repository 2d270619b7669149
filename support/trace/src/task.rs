//! Tasks, which are recorded when they have ended, and their dependencies, which a trace shows as
//! arrows.
//!
//! A dependency is logged as two task ids. Only the conversion to JSON looks up where and when
//! those tasks ran.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use crate::format::{ARROW, KIND_SHIFT, TASK, TASK_QUEUE};
use crate::host::with_track;
use crate::log::{Detail, Event};

/// A task that has ended.
#[derive(Clone, Debug)]
pub struct Task<'a> {
    /// What to call it.
    pub name: &'a str,
    /// Tells it from the process's other tasks.
    pub id: u64,
    /// The id that stands for it together with some others.
    pub group: u64,
    /// The ids of the tasks and groups that it waited for.
    pub after: &'a [u64],
    /// When it ran, on the monotonic clock.
    pub time: Range<Duration>,
    /// The GPU and the queue that it ran on, if not on the calling thread.
    pub queue: Option<(u8, u8)>,
}

/// Records a task, if this process is recording.
pub fn task(task: &Task<'_>) {
    let [start, end] = [task.time.start, task.time.end].map(|time| time.as_nanos() as u64);
    let line =
        task.queue.map_or(0, |(gpu, queue)| TASK_QUEUE | u32::from(gpu) << 8 | u32::from(queue));
    with_track(|track| {
        let span = crate::track::span(start, end, track.intern(task.name));
        track.push(TASK << KIND_SHIFT | start, &[span, task.id, task.group, line.into()]);
        for &before in task.after {
            track.push(ARROW << KIND_SHIFT, &[before, task.id]);
        }
    });
}

#[derive(Clone, Copy)]
struct Slice {
    tid: u32,
    start: u64,
    end: u64,
}

/// Collects what it takes to draw the arrows. Ids are paired with their process.
#[derive(Default)]
pub(crate) struct Arrows {
    /// For a group, that of its member which ended last.
    slices: HashMap<(u32, u64), Slice>,
    arrows: Vec<(u32, u64, u64)>,
}

impl Arrows {
    pub(crate) fn note(&mut self, event: &Event<'_>) {
        let (pid, start) = (event.process.number, event.start);
        match event.detail {
            Detail::Arrow { from, to } => self.arrows.push((pid, from, to)),
            Detail::Task { id, group } => {
                let slice =
                    Slice { tid: event.track.tid, start, end: start + event.duration.unwrap_or(0) };
                self.slices.insert((pid, id), slice);
                let last = self.slices.entry((pid, group)).or_insert(slice);
                *last = std::cmp::max_by_key(*last, slice, |slice| slice.end);
            }
            Detail::Kernel | Detail::Transfer { .. } => {}
        }
    }

    /// Writes each as a pair of flow events, after some other event.
    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (number, &(pid, from, to)) in self.arrows.iter().enumerate() {
            let [Some(first), Some(second)] = [from, to].map(|id| self.slices.get(&(pid, id)))
            else {
                continue;
            };
            // A viewer binds each end to the slice around its time.
            for (phase, Slice { tid, start, end }) in [("s", first), ("f", second)] {
                let time = start.midpoint(*end);
                write!(
                    out,
                    ",\n{{\"ph\":\"{phase}\",\"bp\":\"e\",\"cat\":\"dependency\",\"name\":\"after\",\
                     \"id\":{},\"pid\":{pid},\"tid\":{tid},\"ts\":{}.{:03}}}",
                    u64::from(pid) << 30 | number as u64,
                    time / 1000,
                    time % 1000,
                )?;
            }
        }
        Ok(())
    }
}
