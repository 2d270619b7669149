//! Showing the file's text without anything that a terminal would obey.

use std::fmt::{self, Display};

/// Displays control characters as escapes.
pub(super) struct Printable<T>(pub(super) T);

impl<T: Display> Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        if !text.contains(char::is_control) {
            return f.pad(&text);
        }
        let escape =
            |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.into() };
        f.pad(&text.chars().map(escape).collect::<String>())
    }
}
