//! Text: a vector whose bytes are always UTF-8.

#![allow(unsafe_code)]

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use crate::{Arena, Result, Vec};

/// Growable text in an arena. It has the methods of `str` too.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct String(Vec<u8>);

impl String {
    /// Empty text that will grow in `arena`.
    pub fn new_in(arena: Arena) -> Self {
        Self(Vec::new_in(arena))
    }

    /// A copy of `text`.
    pub fn from_str_in(text: &str, arena: Arena) -> Result<Self> {
        let mut copy = Self(Vec::with_capacity_in(text.len(), arena)?);
        copy.push_str(text).map(|()| copy)
    }

    /// The arena that it grows in.
    pub fn arena(&self) -> Arena {
        self.0.arena()
    }

    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        // SAFETY: only whole strings are added, and only whole characters taken away.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }

    /// Adds `text` at the end.
    pub fn push_str(&mut self, text: &str) -> Result<()> {
        self.0.extend_from_slice(text.as_bytes())
    }

    /// Adds `character` at the end.
    pub fn push(&mut self, character: char) -> Result<()> {
        self.push_str(character.encode_utf8(&mut [0; 4]))
    }

    /// Takes out the last character.
    pub fn pop(&mut self) -> Option<char> {
        let (index, last) = self.char_indices().next_back()?;
        self.0.truncate(index);
        Some(last)
    }

    /// Empties it, and keeps the capacity.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Deref for String {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for String {
    fn borrow(&self) -> &str {
        self
    }
}

impl Hash for String {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl PartialEq<str> for String {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for String {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Write for String {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push_str(text).map_err(|_| fmt::Error)
    }
}

impl fmt::Display for String {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl fmt::Debug for String {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
