//! The kinds of text that a kernel can borrow. Each travels as a slice of its bytes.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[diagnostic::on_unimplemented(
    message = "`{Self}` has the name of one of the standard library's kinds of text, and is another type",
    note = "give it another name here, as with `type Kept = {Self};`"
)]
pub trait Text {
    fn bytes(&self) -> &[u8];

    fn parse(bytes: &[u8]) -> Result<&Self, String>;
}

impl Text for str {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    #[inline]
    fn parse(bytes: &[u8]) -> Result<&Self, String> {
        Self::from_utf8(bytes).map_err(|error| error.to_string())
    }
}

impl Text for OsStr {
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    fn parse(bytes: &[u8]) -> Result<&Self, String> {
        Ok(Self::from_bytes(bytes))
    }
}

impl Text for Path {
    fn bytes(&self) -> &[u8] {
        self.as_os_str().as_bytes()
    }

    fn parse(bytes: &[u8]) -> Result<&Self, String> {
        Ok(Self::new(OsStr::from_bytes(bytes)))
    }
}

impl Text for CStr {
    fn bytes(&self) -> &[u8] {
        self.to_bytes_with_nul()
    }

    fn parse(bytes: &[u8]) -> Result<&Self, String> {
        Self::from_bytes_with_nul(bytes).map_err(|error| error.to_string())
    }
}
