//! The `tracing` crate: the subscriber in a device, and forwarding its events to the host's
//! subscriber.
//!
//! A subscriber needs each event's metadata to be `'static`. So the host makes the metadata once
//! for each call site in the device, and never frees it. A kernel's own spans stay in the device.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;
use tracing_core::callsite::{self, Callsite, Identifier};
use tracing_core::field::{self, Field, FieldSet, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{
    Dispatch, Event, Interest, Kind, Level, LevelFilter, Metadata, Subscriber, dispatcher,
};

use super::device;
use super::message::{Message, Site, Source, Value};

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// A hostile device could invent sites without end, so no more than this is kept of them.
const SITE_BYTES: usize = 4 << 20;

/// How many of [`LEVELS`] the device sends.
static SENT_LEVELS: AtomicU8 = AtomicU8::new(0);

#[inline]
pub(super) fn level() -> u8 {
    LevelFilter::current().into_level().map_or(0, number)
}

fn number(level: Level) -> u8 {
    LEVELS.iter().filter(|&&it| it <= level).count() as u8
}

fn numbered(number: u8) -> Option<Level> {
    LEVELS.get(usize::from(number).checked_sub(1)?).copied()
}

/// A subscriber that a kernel has installed itself is left alone.
pub(super) fn install(level: u8) {
    if SENT_LEVELS.swap(level, Relaxed) != level {
        let _ = dispatcher::set_global_default(Dispatch::new(ToHost));
        callsite::rebuild_interest_cache();
    }
}

struct ToHost;

impl Subscriber for ToHost {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        !metadata.is_span() && number(*metadata.level()) <= SENT_LEVELS.load(Relaxed)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(numbered(SENT_LEVELS.load(Relaxed)).into())
    }

    fn event(&self, event: &Event<'_>) {
        let metadata = event.metadata();
        let site = Site {
            level: number(*metadata.level()),
            name: metadata.name(),
            target: metadata.target(),
            module: metadata.module_path(),
            file: metadata.file(),
            line: metadata.line(),
            fields: event.fields().map(|field| field.name()).collect(),
        };
        let mut values = Values(event.fields().map(|_| None).collect());
        event.record(&mut values);
        device::send(Message { source: Source::Tracing, site, values: values.0 });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

struct Values(Vec<Option<Value>>);

macro_rules! record {
    ($($method:ident($type:ty) => $variant:ident;)*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.0[field.index()] = Some(Value::$variant(value.into()));
        }
    )*};
}

impl Visit for Values {
    record! {
        record_bool(bool) => Bool;
        record_i64(i64) => Signed;
        record_u64(u64) => Unsigned;
        record_f64(f64) => Float;
        record_str(&str) => Text;
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0[field.index()] = Some(Value::Formatted(format!("{value:?}")));
    }
}

/// The subscriber and the span of the thread that makes a call.
pub(super) struct Context {
    dispatch: Dispatch,
    span: Option<Id>,
}

impl Default for Context {
    fn default() -> Self {
        let dispatch = dispatcher::get_default(Dispatch::clone);
        Self { span: dispatch.current_span().id().map(|id| dispatch.clone_span(id)), dispatch }
    }
}

impl Context {
    /// Runs `deliver` with the caller's subscriber, and if `is_in_span`, in the caller's span.
    pub(super) fn run(&self, is_in_span: bool, deliver: impl FnOnce()) {
        let span = self.span.as_ref().filter(|_| is_in_span);
        dispatcher::with_default(&self.dispatch, || {
            span.inspect(|span| self.dispatch.enter(span));
            deliver();
            span.inspect(|span| self.dispatch.exit(span));
        });
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.span.take().map(|span| self.dispatch.try_close(span));
    }
}

/// Without `is_in_span` the event has no parent, since this thread's span may be another call's.
pub(super) fn deliver(Message { site, values, .. }: &Message<'_>, is_in_span: bool) {
    let Some(metadata) = describe(site).filter(|it| it.fields().len() == values.len()) else {
        return;
    };
    fn boxed(value: &Value) -> Box<dyn field::Value + '_> {
        match value {
            Value::Bool(it) => Box::new(it),
            Value::Signed(it) => Box::new(it),
            Value::Unsigned(it) => Box::new(it),
            Value::Float(it) => Box::new(it),
            Value::Text(it) => Box::new(it),
            Value::Formatted(it) => Box::new(field::display(it)),
        }
    }
    let values: Vec<_> = values.iter().map(|value| value.as_ref().map(boxed)).collect();
    let values: Vec<_> = values.iter().map(Option::as_deref).collect();
    let values = metadata.fields().value_set_all(&values);
    let event = match is_in_span {
        true => Event::new(metadata, &values),
        false => Event::new_child_of(None, metadata, &values),
    };
    dispatcher::get_default(|dispatch| {
        if *metadata.level() <= LevelFilter::current() && dispatch.enabled(metadata) {
            dispatch.event(&event);
        }
    });
}

struct Described(OnceLock<Metadata<'static>>);

impl Callsite for Described {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        self.0.wait()
    }
}

fn describe(site: &Site<'_>) -> Option<&'static Metadata<'static>> {
    /// By their encodings, from which their names are borrowed. With the bytes that they take.
    static KNOWN: Mutex<(BTreeMap<&[u8], &Described>, usize)> = Mutex::new((BTreeMap::new(), 0));
    let (level, encoding) = (numbered(site.level)?, postcard::to_stdvec(site).ok()?);
    let mut guard = KNOWN.lock();
    let (known, bytes) = &mut *guard;
    if let Some(described) = known.get(&encoding[..]) {
        return described.0.get();
    }
    if *bytes >= SITE_BYTES {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            offlane_report::tell(
                "devices have too many kinds of tracing event, so new kinds are dropped",
            )
        });
        return None;
    }
    *bytes += encoding.len() + size_of::<Described>() + size_of_val(&site.fields[..]);
    let encoding: &'static [u8] = encoding.leak();
    let Site { name, target, module, file, line, fields, .. } =
        postcard::from_bytes(encoding).ok()?;
    let described: &'static Described = Box::leak(Box::new(Described(OnceLock::new())));
    let fields = FieldSet::new(fields.leak(), Identifier(described));
    let metadata = Metadata::new(name, target, level, file, line, module, fields, Kind::EVENT);
    let metadata = described.0.get_or_init(|| metadata);
    known.insert(encoding, described);
    drop(guard);
    callsite::register(described);
    Some(metadata)
}
