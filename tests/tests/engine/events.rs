//! A kernel's `log` and `tracing` events. A logger is for the whole process, so each test runs alone.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::path::Path;

use offlane_tests::{eventually, isolated};
use offload_engine::{Device, Pool, Sandbox, kernel};
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_core::span::Current;

use crate::images::image;
use crate::{crash_of, device};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn heard() -> Vec<String> {
    std::mem::take(&mut LINES.lock())
}

/// Writes each record or event to `LINES`.
#[derive(Default)]
struct Recorder(Mutex<Vec<&'static Metadata<'static>>>);

impl log::Log for Recorder {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        assert!(record.file().unwrap().ends_with(".rs") && record.line().is_some());
        LINES.lock().push(format!("{} {}: {}", record.level(), record.target(), record.args()));
    }

    fn flush(&self) {}
}

fn log_up_to(level: log::LevelFilter) {
    let _ = log::set_logger(Box::leak(Box::<Recorder>::default()));
    log::set_max_level(level);
}

thread_local! {
    static SPANS: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

struct Line(String);

impl Visit for Line {
    fn record_u64(&mut self, field: &Field, value: u64) {
        write!(self.0, " {field}={value}u").unwrap();
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        write!(self.0, " {field}={value:?}").unwrap();
    }
}

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= Level::INFO && metadata.target() != "unwanted"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut spans = self.0.lock();
        spans.push(span.metadata());
        Id::from_u64(spans.len() as u64)
    }

    fn event(&self, event: &Event<'_>) {
        let span =
            self.current_span().metadata().filter(|_| event.is_contextual()).map(Metadata::name);
        let metadata = event.metadata();
        assert!(metadata.file().unwrap().ends_with("events.rs"));
        let mut line = Line(format!("{} {} in {span:?}:", metadata.level(), metadata.target()));
        event.record(&mut line);
        LINES.lock().push(line.0);
    }

    fn current_span(&self) -> Current {
        let describe = |id: Id| Current::new(id.clone(), self.0.lock()[id.into_u64() as usize - 1]);
        SPANS.with_borrow(|spans| spans.last().cloned()).map_or_else(Current::none, describe)
    }

    fn enter(&self, span: &Id) {
        SPANS.with_borrow_mut(|spans| spans.push(span.clone()));
    }

    fn exit(&self, _: &Id) {
        SPANS.with_borrow_mut(Vec::pop);
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}
}

#[kernel]
fn note(text: &str, times: usize) {
    (0..times).for_each(|time| log::info!(target: "note", "{text} {time}"));
    log::debug!(target: "note", "done");
}

#[test]
fn records_reach_the_logger_before_the_result_at_its_level_of_the_moment() {
    #[kernel(name = "test_image::warn")]
    fn warn_from_the_image();

    isolated("exec", || {
        let device = device();
        device.run(note("unheard", 1)).unwrap();
        log_up_to(log::LevelFilter::Info);
        device.run(note("a", 1)).unwrap();
        assert_eq!(heard(), ["INFO note: a 0"]);
        log_up_to(log::LevelFilter::Debug);
        device.stream().unwrap().submit(note("b", 3000)).unwrap().wait().unwrap();
        let expected = (0..3000).map(|time| format!("INFO note: b {time}"));
        assert!(heard().into_iter().eq(expected.chain(["DEBUG note: done".into()])));

        device.load_image(image()).unwrap();
        device.run(warn_from_the_image()).unwrap();
        assert_eq!(heard(), ["WARN test_image: from the image"]);
        device.run(note(&"é".repeat(100_000), 1)).unwrap();
        assert!(heard()[0] == format!("INFO note: {}… (cut short)", "é".repeat(32 << 10)));
    });
}

#[test]
fn records_arrive_from_an_initialiser_a_running_call_and_one_that_crashes() {
    #[kernel]
    fn last_words(go: &Path) {
        log::error!(target: "k", "waiting");
        eventually(|| go.exists());
        log::error!(target: "k", "dying");
        std::process::abort();
    }
    isolated("exec", || {
        log_up_to(log::LevelFilter::Info);
        let each = Device::builder().sandbox(Sandbox::new()).init(|| note("ready", 1));
        let (pool, folder) =
            (Pool::builder().size(1).each(each).build().unwrap(), tempfile::tempdir().unwrap());
        assert_eq!(heard(), ["INFO note: ready 0"]);
        let go = folder.path().join("go");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| heard() == ["ERROR k: waiting"]);
                std::fs::write(&go, "").unwrap();
            });
            crash_of(pool.run(last_words(&go)));
            assert_eq!(LINES.lock()[0], "ERROR k: dying");
        });
    });
}

#[test]
fn events_keep_their_fields_and_reach_the_callers_subscriber_in_its_span() {
    #[kernel]
    fn trace(size: u32, pause: u64) {
        let _ignored = tracing::info_span!("inner").entered();
        tracing::warn!(target: "k", size, name = "a", ratio = 0.5, list = ?[1], "is {}", -1);
        tracing::debug!("too fine");
        tracing::info!(target: "unwanted", "filtered");
        std::thread::sleep(std::time::Duration::from_millis(pause));
    }
    isolated("exec", || {
        let pool = Pool::builder().size(1).build().unwrap();
        let call = |size, pause| {
            tracing::subscriber::with_default(Recorder::default(), || match size {
                1 => tracing::info_span!("first").in_scope(|| pool.run(trace(size, pause))),
                _ => tracing::info_span!("second")
                    .in_scope(|| pollster::block_on(pool.run_async(trace(size, pause)))),
            })
        };
        std::thread::scope(|scope| {
            for size in [1, 2] {
                scope.spawn(move || (0..20).for_each(|pause| call(size, pause % 3).unwrap()));
            }
        });
        let mut lines = heard();
        lines.sort();
        let line = |span, size| {
            format!(
                r#"WARN k in Some("{span}"): message=is -1 size={size}u name="a" ratio=0.5 list=[1]"#
            )
        };
        assert_eq!(lines, [vec![line("first", 1); 20], vec![line("second", 2); 20]].concat());
    });
}

#[test]
fn damaged_messages_are_dropped() {
    /// Sends every prefix of a true message, and each with one byte changed.
    #[kernel]
    fn babble() {
        let message =
            b"\x01\x02\x01n\x08unwanted\x00\x00\x00\x02\x01a\x01b\x02\x01\x00\x01\x01\x04\x01x";
        let sockets =
            crate::hostile::channels().into_iter().filter(|(name, _)| name.starts_with("socket:"));
        let marker = std::env::var("OFFLANE_DEVICE").unwrap();
        let control = format!("socket:[{}]", marker.split(':').nth(1).unwrap());
        let others = Vec::from_iter(sockets.filter(|(name, _)| *name != control));
        let [(_, socket)] = &others[..] else { panic!("{others:?}") };
        for at in 0..message.len() {
            rustix::io::write(&**socket, &message[..=at]).unwrap();
            for byte in [0, 1, 6, 0x7f, 0xff] {
                rustix::io::write(
                    &**socket,
                    &[&message[..at], &[byte], &message[at + 1..]].concat(),
                )
                .unwrap();
            }
        }
    }
    isolated("exec", || {
        log_up_to(log::LevelFilter::Info);
        let device = device();
        device.run(babble()).unwrap();
        device.run(note("after", 1)).unwrap();
        assert_eq!(heard(), ["INFO note: after 0"]);
    });
}
