//! The names of GPU kernels, as their authors wrote them.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// A short mangled name can stand for a vast one.
const MAX_GROWTH: usize = 64;

/// The C++ name behind `name`, if there is one.
pub fn demangle(name: &str) -> Option<String> {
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
