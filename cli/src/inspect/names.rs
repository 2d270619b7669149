//! Showing the file's text: demangled, and without anything that a terminal would obey.

use std::fmt::{self, Display, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// A short mangled name can stand for a vast one.
const MAX_GROWTH: usize = 64;

/// The C++ name behind `name`, if there is one.
pub(super) fn demangle(name: &str) -> Option<String> {
    struct Bounded(String, usize);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > self.1 { Err(fmt::Error) } else { Ok(()) }
        }
    }

    let symbol = Symbol::new(Some(name).filter(|name| name.starts_with("_Z"))?).ok()?;
    let mut text = Bounded(String::new(), MAX_GROWTH * name.len());
    symbol.structured_demangle(&mut text, &DemangleOptions::new()).ok()?;
    Some(text.0)
}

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
