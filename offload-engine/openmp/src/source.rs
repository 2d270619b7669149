//! Where directives and variables are in the program's source.
//!
//! The compiler passes both as strings in the program's own memory. A launch only copies the
//! pointers; they are read when there is something to report.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::fmt;

use offlane_report::findings::LoadedFile;

/// The compiler's record of a directive, `ident_t`.
#[repr(C)]
pub(crate) struct Ident {
    _reserved: [i32; 4],
    text: *const c_char,
}

impl Ident {
    pub(crate) const UNKNOWN: Self =
        Self { _reserved: [0; 4], text: c";unknown;unknown;0;0;;".as_ptr() };
}

/// A directive. The default is unknown, as for a call of a routine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site(usize);

/// An item of a clause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct Name(usize);

/// What a [`Site`] says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) file: String,
    pub(crate) function: String,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

/// What a [`Name`] says: the item as the clause spells it, and where its variable is declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Declaration {
    pub(crate) expression: String,
    pub(crate) file: String,
    pub(crate) line: u32,
}

impl Site {
    #[inline]
    pub(crate) fn new(ident: Option<&Ident>) -> Self {
        Self(ident.map_or(0, |ident| ident.text.expose_provenance()))
    }

    /// Where its text is. Without `-g`, all directives of a file have the same text.
    pub(crate) fn address(self) -> usize {
        self.0
    }

    /// `None` if the program was built without `-g`.
    pub(crate) fn read(self) -> Option<Position> {
        let (file, function, line, column) = fields(&text_at(self.0)?)?;
        Some(Position { file, function, line, column })
    }
}

impl Name {
    /// A name that the compiler gives bare, as it does a variable's.
    pub(crate) fn bare(name: *const c_char) -> Self {
        Self(name.expose_provenance())
    }

    /// Where its text is, which is in the file that declares the variable.
    pub(crate) fn address(self) -> usize {
        self.0
    }

    /// `None` if the program was built without `-g`. A bare name has no file, and line zero.
    pub(crate) fn read(self) -> Option<Declaration> {
        let text = text_at(self.0)?;
        if !text.starts_with(';') {
            return Some(Declaration { expression: text, file: String::new(), line: 0 });
        }
        let (expression, file, line, _) = fields(&text)?;
        Some(Declaration { expression, file, line })
    }
}

/// Continues a sentence with " at FILE:LINE", or with nothing.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read().map_or(Ok(()), |Position { file, line, .. }| write!(f, " at {file}:{line}"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.read() {
            Some(declaration) => write!(f, "`{}`", declaration.expression),
            None => f.write_str("an item (add -g for its name)"),
        }
    }
}

/// The string at `address`, unless the library that held it has been unloaded.
fn text_at(address: usize) -> Option<String> {
    LoadedFile::holding(address as u64)?;
    // SAFETY: the compiler put a string there, and the address is still inside a loaded file.
    let text = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(address)) };
    Some(text.to_string_lossy().into_owned())
}

/// Splits `;first;second;line;column;;`.
fn fields(text: &str) -> Option<(String, String, u32, u32)> {
    let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
    let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (second, first) = (fields.next()?, fields.next()?);
    (line > 0).then(|| (first.into(), second.into(), line, column))
}

#[test]
fn a_semicolon_may_be_part_of_the_first_field_and_line_zero_is_unknown() {
    assert_eq!(fields(";a;b.c;main;12;3;;"), Some(("a;b.c".into(), "main".into(), 12, 3)));
    assert_eq!(fields(";unknown;unknown;0;0;;"), None);
    assert_eq!(fields(";;"), None);
}
