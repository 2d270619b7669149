//! A compressed offload bundle. Memory is allocated as data is decompressed, never by the size that
//! the header claims.
//!
//! After the magic come 16 bits each of version and method, the total size (from version 2), the
//! decompressed size, and a 64-bit hash. The sizes have 32 bits, and 64 from version 3.

use std::io::Read;
use std::sync::Arc;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::bundle::{self, Bundle};
use super::found::once_inflated;
use crate::error::{ErrorKind, Result};
use crate::input::Input;

pub(super) const MAGIC: &[u8] = b"CCOB";

/// A file's bundles may decompress to this many bytes, plus `MAX_GROWTH` times the size of the
/// file.
const FREE_BYTES: u64 = 128 << 20;
const MAX_GROWTH: u64 = 256;

/// How many more bytes a file may decompress to.
pub(super) struct Budget(u64);

impl Budget {
    pub(super) fn new(file_size: usize) -> Self {
        Self(FREE_BYTES + MAX_GROWTH * file_size as u64)
    }
}

/// Whether `bytes` start with the magic, and a version and method that are known.
pub(super) fn is_likely(bytes: &[u8]) -> bool {
    let stream = |version: u8| bytes.get([20, 24, 32][usize::from(version) - 1]..).unwrap_or(&[]);
    match bytes.strip_prefix(MAGIC) {
        Some(&[version @ 1..=3, 0, 0, 0, ..]) => stream(version).starts_with(b"\x78"),
        Some(&[version @ 1..=3, 0, 1, 0, ..]) => stream(version).starts_with(b"\x28\xb5\x2f\xfd"),
        _ => false,
    }
}

pub(super) fn parse<'a>(data: Input<'_>, budget: &mut Budget) -> Result<Bundle<'a>> {
    let field = |offset, size| data.number(offset, size, "the header of a compressed bundle");
    let unknown = |offset, what| {
        let message = format_args!("the compressed bundle has an unknown {what}; build it plain");
        data.after(offset).error(ErrorKind::Unsupported, message)
    };
    let (total, size, header_size) = match field(4, 2)? {
        1 => (None, field(8, 4)?, 20),
        2 => (Some(field(8, 4)?), field(12, 4)?, 24),
        3 => (Some(field(8, 8)?), field(16, 8)?, 32),
        version => return Err(unknown(4, format!("version, {version}"))),
    };
    let decompress = match field(6, 2)? {
        0 => zlib,
        1 => zstd,
        method => return Err(unknown(6, format!("method, {method}"))),
    };
    let whole = data.part(0, total.unwrap_or(data.len()), "the compressed bundle")?;
    budget.0 = budget.0.checked_sub(size).ok_or_else(|| {
        let message = format_args!(
            "the bundle would decompress to {size} bytes, past the limit of 128 MiB and {MAX_GROWTH} times the file"
        );
        data.error(ErrorKind::Limit, message)
    })?;

    let mut stream = whole.after(header_size).bytes;
    let plain = decompress(&mut stream, size);
    let used = whole.len() - stream.len() as u64;
    let plain = Arc::new(plain.map_err(|why| {
        data.after(used).damaged(format_args!("the bundle cannot be decompressed: {why}"))
    })?);
    if plain.len() as u64 != size {
        let message =
            format_args!("the bundle does not decompress to the {size} bytes that it claims");
        return Err(data.damaged(message));
    }
    let inner = bundle::parse(Input::new(&plain)).map_err(|it| once_inflated(&it, data.start))?;
    Ok(Bundle {
        objects: inner.objects.into_iter().map(|it| it.inflated(&plain, data.start)).collect(),
        has_bitcode: inner.has_bitcode,
        has_spirv: inner.has_spirv,
        size: total.unwrap_or(used),
    })
}

type Decompressed = std::result::Result<Vec<u8>, String>;

/// Consumes `stream` up to its end, or until it has given more than `size` bytes.
fn zlib(stream: &mut &[u8], size: u64) -> Decompressed {
    let mut state = InflateState::new_boxed(DataFormat::Zlib);
    let (mut plain, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    while plain.len() as u64 <= size {
        let step = inflate(&mut state, stream, &mut chunk, MZFlush::None);
        *stream = &stream[step.bytes_consumed..];
        plain.try_reserve(step.bytes_written).map_err(|why| why.to_string())?;
        plain.extend_from_slice(&chunk[..step.bytes_written]);
        match step.status {
            Ok(MZStatus::StreamEnd) => break,
            Ok(_) if step.bytes_consumed + step.bytes_written > 0 => {}
            Ok(_) | Err(MZError::Buf) => return Err("its zlib stream is cut short".into()),
            Err(_) => return Err("its zlib stream is damaged".into()),
        }
    }
    Ok(plain)
}

/// As [`zlib`].
fn zstd(stream: &mut &[u8], size: u64) -> Decompressed {
    let mut decoder = FrameDecoder::new();
    // The decoder keeps a whole window back, so this also bounds what it holds.
    decoder.set_max_window_size(size.next_power_of_two().max(8 << 20));
    let decoder =
        StreamingDecoder::new_with_decoder(stream, decoder).map_err(|why| why.to_string())?;
    let mut plain = Vec::new();
    decoder.take(size + 1).read_to_end(&mut plain).map_err(|why| why.to_string())?;
    Ok(plain)
}
