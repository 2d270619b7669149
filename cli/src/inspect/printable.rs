//! Showing the file's text without control characters that a terminal would act on.

use std::fmt::{self, Display, Formatter, Write};

/// Displays control characters as escapes.
pub(super) struct Printable<T>(pub(super) T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(Escaper(out), "{}", self.0)
    }
}

struct Escaper<'a, 'b>(&'a mut Formatter<'b>);

impl Write for Escaper<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return self.0.write_str(text);
        }
        text.chars().try_for_each(|it| match it.is_control() {
            true => write!(self.0, "{}", it.escape_debug()),
            false => self.0.write_char(it),
        })
    }
}
