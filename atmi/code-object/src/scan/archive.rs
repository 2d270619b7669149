//! The members of a static library: each a header of 60 bytes, and contents padded to an even size.

use crate::error::Result;
use crate::input::Input;

pub(super) const MAGIC: &[u8] = b"!<arch>\n";

const HEADER_SIZE: u64 = 60;

/// The contents of the first of `members`, and the others.
pub(super) fn next(members: Input<'_>) -> Result<Option<(Input<'_>, Input<'_>)>> {
    if members.bytes.is_empty() {
        return Ok(None);
    }
    let header = members.part(0, HEADER_SIZE, "the header of an archive's member")?;
    let size = decimal(&header.bytes[48..58]).filter(|_| header.bytes.ends_with(b"`\n"));
    let size =
        size.ok_or_else(|| header.damaged("this is not the header of an archive's member"))?;
    let member = members.part(HEADER_SIZE, size, "an archive's member")?;
    // In the BSD format, a name of this length comes before the contents.
    let name_size = header.bytes[..16].strip_prefix(b"#1/").and_then(decimal).unwrap_or(0);
    Ok(Some((member.after(name_size), members.after(HEADER_SIZE + size.next_multiple_of(2)))))
}

fn decimal(field: &[u8]) -> Option<u64> {
    str::from_utf8(field.trim_ascii()).ok()?.parse().ok()
}
