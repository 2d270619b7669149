//! The `log` crate: the logger of a device, and giving its records to that of the host.

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::device;
use super::message::{Message, Site, Source, Value};

#[inline]
pub(super) fn level() -> u8 {
    log::max_level() as u8
}

/// A logger that a kernel has installed itself is left alone.
pub(super) fn install(level: u8) {
    static IS_OURS: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    if level > 0 && *IS_OURS.get_or_init(|| log::set_logger(&ToHost).is_ok()) {
        log::set_max_level(LevelFilter::iter().nth(level.into()).unwrap_or(LevelFilter::max()));
    }
}

struct ToHost;

impl Log for ToHost {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let site = Site {
            level: record.level() as u8,
            name: "",
            target: record.target(),
            module: record.module_path(),
            file: record.file(),
            line: record.line(),
            fields: Vec::new(),
        };
        let values = vec![Some(Value::Formatted(record.args().to_string()))];
        device::send(Message { source: Source::Log, site, values });
    }

    fn flush(&self) {}
}

pub(super) fn deliver(Message { site, values, .. }: &Message<'_>) {
    let level = Level::iter().find(|&level| level as u8 == site.level && level <= log::max_level());
    if let (Some(level), [Some(Value::Formatted(text))]) = (level, &values[..]) {
        let mut record = Record::builder();
        record
            .level(level)
            .target(site.target)
            .module_path(site.module)
            .file(site.file)
            .line(site.line);
        log::logger().log(&record.args(format_args!("{text}")).build());
    }
}
