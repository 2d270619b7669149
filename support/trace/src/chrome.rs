//! Chrome's trace format, which Perfetto reads.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use crate::format::{QUEUE, TASK_QUEUE};
use crate::log::{Detail, Event, Log};
use crate::task::Arrows;

const OPENING: &[u8] = b"{\"traceEvents\": [";
const CLOSING: &[u8] = b"\n]}\n";

/// How the first event of every trace of ours begins. Other tools' traces may share the opening.
const FIRST_EVENT: &[u8] = b"\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":";

/// What a file that may be given a trace holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    /// It is empty, or a trace without events.
    Nothing,
    Events,
    /// A trace whose writer was killed.
    Torn,
}

/// Fails for a file that is not ours to write.
pub(crate) fn contents(file: &File) -> io::Result<Contents> {
    let size = file.metadata()?.len();
    let has = |at, parts: &[&[u8]]| {
        let expected = parts.concat();
        let mut found = vec![0; expected.len()];
        file.read_exact_at(&mut found, at).is_ok() && found == expected
    };
    let is_closed = has(size.saturating_sub(CLOSING.len() as u64), &[CLOSING]);
    if size == 0 || size == (OPENING.len() + CLOSING.len()) as u64 && has(0, &[OPENING, CLOSING]) {
        Ok(Contents::Nothing)
    } else if has(0, &[OPENING, FIRST_EVENT]) {
        Ok(if is_closed { Contents::Events } else { Contents::Torn })
    } else {
        Err(io::Error::other(
            "it holds something other than a trace; remove it or choose another name",
        ))
    }
}

pub(crate) fn write_empty(out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&[OPENING, CLOSING].concat())
}

impl Log {
    /// Writes a whole trace of the events to `out`.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(OPENING)?;
        self.write_rest(&mut out, false)
    }

    /// Adds the events to a whole trace. It is done in place, so that the cost does not grow
    /// with the trace, and is undone if it fails.
    pub(crate) fn append_to(&self, mut file: &File, has_events: bool) -> io::Result<()> {
        let end = file.seek(SeekFrom::End(-(CLOSING.len() as i64)))?;
        let written = self.write_rest(&mut BufWriter::with_capacity(1 << 16, file), has_events);
        written
            .inspect_err(|_| _ = file.set_len(end).and_then(|()| file.write_all_at(CLOSING, end)))
    }

    fn write_rest(&self, out: &mut impl Write, mut has_events: bool) -> io::Result<()> {
        let mut tracks = HashSet::new();
        let mut arrows = Arrows::default();
        self.for_each(|event| {
            arrows.note(event);
            if matches!(event.detail, Detail::Arrow { .. }) {
                return Ok(());
            }
            out.write_all(if std::mem::replace(&mut has_events, true) { b",\n" } else { b"\n" })?;
            if tracks.insert((event.process.number, event.track.tid)) {
                name_track(out, event)?;
            }
            write_event(out, event)
        })?;
        arrows.write(out)?;
        out.write_all(CLOSING)?;
        out.flush()
    }
}

fn name_track(out: &mut impl Write, Event { track, process, .. }: &Event<'_>) -> io::Result<()> {
    let (pid, tid) = (process.number, track.tid);
    let (role, thread) = match track.pid == track.host {
        true if tid & (QUEUE | TASK_QUEUE) != 0 => ("host", "GPU queue"),
        true => ("host", "thread"),
        false => ("device", "stream"),
    };
    let title = process.rank.map_or(role.into(), |rank| format!("rank {rank} {role}"));
    for (what, name) in [("process", &*title), ("thread", thread)] {
        writeln!(
            out,
            r#"{{"ph":"M","name":"{what}_name","pid":{pid},"tid":{tid},"args":{{"name":"{name}"}}}},"#
        )?;
    }
    Ok(())
}

fn write_event(out: &mut impl Write, event: &Event<'_>) -> io::Result<()> {
    let Event { track, process, name, start, duration, .. } = *event;
    write!(out, r#"{{"ph":"X","cat":"{}","name":"#, event.category())?;
    write_string(out, name)?;
    write!(out, r#","pid":{},"tid":{}"#, process.number, track.tid)?;
    for (key, nanoseconds) in [("ts", start), ("dur", duration.unwrap_or(0))] {
        write!(out, r#","{key}":{}.{:03}"#, nanoseconds / 1000, nanoseconds % 1000)?;
    }
    match (event.bytes(), duration) {
        (Some(bytes), _) => write!(out, r#","args":{{"bytes":{bytes}}}}}"#),
        (None, None) => write!(out, r#","args":{{"unfinished":true}}}}"#),
        (None, Some(_)) => write!(out, "}}"),
    }
}

/// Not `serde_json`, whose comparisons with numbers would break type inference in our users' crates.
fn write_string(out: &mut impl Write, text: &str) -> io::Result<()> {
    out.write_all(b"\"")?;
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => out.write_all(&[b'\\', byte])?,
            ..b' ' => write!(out, "\\u{byte:04x}")?,
            _ => out.write_all(&[byte])?,
        }
    }
    out.write_all(b"\"")
}
