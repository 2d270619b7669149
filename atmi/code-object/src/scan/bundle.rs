//! A clang offload bundle: a count, then the offset, size and label of each entry.

use super::{BITCODE_MAGIC, Container, Found, SPIRV_MAGIC};
use crate::error::Result;
use crate::input::{Input, little_endian};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

const FIRST_ROW: u64 = MAGIC.len() as u64 + 8;
const ROW_SIZE: u64 = 24;

pub(super) struct Bundle<'a> {
    pub(super) objects: Vec<Found<'a>>,
    pub(super) has_bitcode: bool,
    pub(super) has_spirv: bool,
    /// The bytes that it takes in the file.
    pub(super) size: u64,
}

/// Whether `bytes` start with the magic, a small count and a short first label.
pub(super) fn is_likely(bytes: &[u8]) -> bool {
    let is_small =
        |at: usize| bytes.get(at..at + 8).is_some_and(|it| (1..4096).contains(&little_endian(it)));
    bytes.starts_with(MAGIC) && is_small(MAGIC.len()) && is_small(FIRST_ROW as usize + 16)
}

pub(super) fn parse(data: Input<'_>) -> Result<Bundle<'_>> {
    if !data.bytes.starts_with(MAGIC) {
        return Err(data.damaged("an offload bundle should start here"));
    }
    let what = "the bundle's table of entries";
    let count = data.number(MAGIC.len() as u64, 8, what)?;
    data.part(FIRST_ROW, count.saturating_mul(ROW_SIZE), what)?;
    let (mut entries, mut row, mut end) = (Vec::new(), FIRST_ROW, 0);
    let mut has_spirv = false;
    for _ in 0..count {
        let field = |index: u64| data.number(row + 8 * index, 8, what);
        let (offset, size) = (field(0)?, field(1)?);
        let label = data.part(row + ROW_SIZE, field(2)?, "the label of a bundle's entry")?;
        row += ROW_SIZE + label.len();
        if size > 0 {
            let label = String::from_utf8_lossy(label.bytes);
            let entry = data.part(offset, size, format_args!("the entry {label:.80}"))?;
            end = end.max(offset + size);
            has_spirv |= label.contains("-spirv") || entry.bytes.starts_with(SPIRV_MAGIC);
            entries.extend(
                Some(entry)
                    .filter(|it| label.contains("-amdgcn-") && !it.bytes.starts_with(SPIRV_MAGIC)),
            );
        }
    }
    entries.sort_by_key(|entry| entry.start);
    if let Some([_, second]) = entries.array_windows().find(|[a, b]| a.start + a.len() > b.start) {
        return Err(second.damaged("two entries of the bundle overlap"));
    }
    let (bitcode, code): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.bytes.starts_with(BITCODE_MAGIC));
    let objects = code.into_iter().map(|entry| Found::new(entry, Container::Bundle));
    let objects = objects.collect::<Result<_>>()?;
    Ok(Bundle { objects, has_bitcode: !bitcode.is_empty(), has_spirv, size: end.max(row) })
}
