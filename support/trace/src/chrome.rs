//! Chrome's trace format, which Perfetto reads.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::format::{QUEUE, TASK_QUEUE};
use crate::log::{Detail, Event, Log};
use crate::task::Arrows;

const OPENING: &[u8] = b"{\"traceEvents\": [";
const CLOSING: &[u8] = b"\n]}\n";

/// Opens `path`, which must be empty or a trace that we wrote, at the place where events go on.
/// Also says whether it has any yet.
pub(crate) fn open(path: &Path) -> io::Result<(File, bool)> {
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    let end = file.metadata()?.len().saturating_sub(CLOSING.len() as u64);
    let has = |at, expected: &[u8]| {
        let mut found = vec![0; expected.len()];
        file.read_exact_at(&mut found, at).is_ok() && found == expected
    };
    if file.metadata()?.len() == 0 {
        file.write_all(&[OPENING, CLOSING].concat())?;
    } else if !has(0, OPENING) || !has(end, CLOSING) {
        return Err(io::Error::other(
            "it holds something other than a trace; remove it or choose another name",
        ));
    }
    let end = file.seek(SeekFrom::End(-(CLOSING.len() as i64)))?;
    Ok((file, end > OPENING.len() as u64))
}

impl Log {
    /// Adds the events to the trace at `path`.
    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        let (file, mut has_events) = open(path)?;
        let (mut out, mut tracks) = (BufWriter::with_capacity(1 << 16, file), HashSet::new());
        let mut arrows = Arrows::default();
        self.for_each(|event| {
            arrows.note(event);
            if matches!(event.detail, Detail::Arrow { .. }) {
                return Ok(());
            }
            out.write_all(if std::mem::replace(&mut has_events, true) { b",\n" } else { b"\n" })?;
            if tracks.insert((event.process.number, event.track.tid)) {
                name_track(&mut out, event)?;
            }
            write_event(&mut out, event)
        })?;
        arrows.write(&mut out)?;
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
