//! Checking that a value is read as it was written.
//!
//! Postcard writes fields and variants by position. With an attribute such as `skip_serializing`, a
//! type's two halves count differently, and the bytes may still parse, as another value. So each
//! encoding ends with the *shape* of every kind of struct and variant in it, and a tally of its
//! numbers. The reader finds each variant by its name, and fails if anything else differs.
//!
//! ```text
//! | value | shapes | tally | words in the shapes |
//! ```
//!
//! The shapes are input like any other: a wrong one can only make the decoding fail.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

type Names = &'static [&'static str];

/// The reader's searches are linear, so a hostile writer could make them slow with more shapes than this.
const MAX_SHAPES: usize = 16_384;

/// The kinds of number whose encodings could be mistaken for each other. Each discriminant is that
/// kind's weight in the tally.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Unsigned = 1,
    Signed = 0x0001_0003,
    Single = 0x0100_0193,
    Double = 0x6135_79b1,
}

/// A struct or a variant.
#[derive(Clone, Copy, Default)]
pub(super) struct Subject {
    pub(super) name: &'static str,
    /// Its index as it is written, and its name. A reader that has no such name leaves that empty.
    pub(super) variant: Option<(u32, &'static str)>,
}

impl Subject {
    /// `Result` is very common and cannot be mismatched, so it is not checked.
    fn is_result(self) -> bool {
        self.name == "Result" && matches!(self.variant, Some((0, "Ok") | (1, "Err")))
    }

    /// What a shape starts with. The count and the names of the fields follow.
    fn head(self) -> [u32; 3] {
        let (index, name) = self.variant.unwrap_or((u32::MAX, ""));
        [digest(self.name), index, digest(name)]
    }

    /// Tells shapes apart within one process, without reading their names.
    fn key(self, count: usize, fields: &[&'static str]) -> u64 {
        let (index, variant) = self.variant.unwrap_or((u32::MAX, ""));
        let names = fields.iter().chain([&self.name, &variant]);
        let words = names.map(|name| name.as_ptr().addr() as u64 ^ (name.len() as u64) << 48);
        words.fold((count as u64) << 32 | u64::from(index), |key, word| {
            (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ word).rotate_left(29)
        })
    }
}

/// FNV-1a of the letters and digits, so that a `rename_all` for one direction changes nothing.
fn digest(name: &str) -> u32 {
    let letters =
        name.bytes().filter(|byte| !b"_-".contains(byte)).map(|it| it.to_ascii_lowercase());
    letters.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[derive(Default)]
pub(super) struct Writer {
    tally: Cell<u32>,
    seen: RefCell<BTreeSet<u64>>,
    words: RefCell<Vec<u32>>,
}

impl Writer {
    #[inline]
    pub(super) fn count(&self, number: Number) {
        self.tally.set(self.tally.get().wrapping_add(number as u32));
    }

    /// Notes that `count` fields of `subject` have been written, with these names if they have any.
    pub(super) fn note(&self, subject: Subject, count: usize, fields: &[&'static str]) {
        if !subject.is_result() && self.seen.borrow_mut().insert(subject.key(count, fields)) {
            let head = subject.head().into_iter().chain([count as u32, fields.len() as u32]);
            self.words.borrow_mut().extend(head.chain(fields.iter().map(|name| digest(name))));
        }
    }

    pub(super) fn append_to(self, bytes: &mut Vec<u8>) {
        let words = self.words.into_inner();
        bytes.extend_from_slice(bytemuck::cast_slice(&words));
        bytes.extend_from_slice(bytemuck::bytes_of(&[self.tally.get(), words.len() as u32]));
    }
}

struct Shape {
    head: [u32; 3],
    count: u32,
    fields: Vec<u32>,
    /// The name of its type, once a type of that name has been read.
    name: Cell<Option<&'static str>>,
    is_matched: Cell<bool>,
}

pub(super) struct Reader {
    written: Vec<Shape>,
    /// The writer's tally, less the numbers that have been read so far.
    tally: Cell<u32>,
    seen: RefCell<BTreeSet<u64>>,
    /// By the address of an enum's list of variants, and an index as it is written.
    variants: RefCell<BTreeMap<(usize, u32), Option<&'static str>>>,
}

impl Reader {
    /// Splits an encoding into its value and the rest.
    pub(super) fn new(bytes: &[u8]) -> Option<(&[u8], Self)> {
        let (bytes, end) = bytes.split_last_chunk::<8>()?;
        let [tally, length]: [u32; 2] = bytemuck::pod_read_unaligned(end);
        let (value, shapes) = bytes.split_at(bytes.len().checked_sub(4 * length as usize)?);
        let mut words = shapes.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
        let mut written = Vec::new();
        while let Some(name) = words.next() {
            let (head, count) = ([name, words.next()?, words.next()?], words.next()?);
            let named = words.next()? as usize;
            let fields = words.by_ref().take(named).collect();
            written.push(Shape {
                head,
                count,
                fields,
                name: None.into(),
                is_matched: false.into(),
            });
        }
        let (seen, variants) = (written.len() <= MAX_SHAPES).then(Default::default)?;
        Some((value, Self { written, tally: tally.into(), seen, variants }))
    }

    #[inline]
    pub(super) fn count(&self, number: Number) {
        self.tally.set(self.tally.get().wrapping_sub(number as u32));
    }

    /// Which of `variants` was written as number `index` of the enum `name`, if that is known.
    pub(super) fn variant(&self, name: &str, variants: Names, index: u32) -> Option<&'static str> {
        if self.written.is_empty() {
            return None;
        }
        let find = || {
            let name = digest(name);
            let was_written = |it: &&str| {
                self.written.iter().any(|shape| shape.head == [name, index, digest(it)])
            };
            // Another enum may have the same name, so the variant at that place comes first.
            variants.get(index as usize).into_iter().chain(variants).copied().find(was_written)
        };
        *self.variants.borrow_mut().entry((variants.as_ptr().addr(), index)).or_insert_with(find)
    }

    /// Notes that `count` fields of `subject` have been read. `fields` has their names and aliases.
    pub(super) fn note(&self, subject: Subject, count: usize, fields: Names) {
        if self.written.is_empty() || !self.seen.borrow_mut().insert(subject.key(count, fields)) {
            return;
        }
        let head = subject.head();
        for shape in self.written.iter().filter(|shape| shape.head[0] == head[0]) {
            // In order, and passing over the aliases.
            let mut read = fields.iter().map(|name| digest(name));
            let has_names =
                fields.is_empty() || shape.fields.iter().all(|&it| read.any(|name| name == it));
            shape.name.set(Some(subject.name));
            shape.is_matched.update(|it| {
                it || (shape.head == head && shape.count as usize == count && has_names)
            });
        }
    }

    /// Once the whole value has been read, says how that differed from the writing.
    pub(super) fn difference(&self) -> Option<String> {
        let unmatched = self.written.iter().filter(|shape| !shape.is_matched.get());
        match unmatched.filter_map(|shape| shape.name.get()).next() {
            Some(name) => Some(format!(
                "`{name}` is not read with the fields or variants that it is written with; \
                 make each `skip` and `rename` hold for both directions"
            )),
            None => (self.tally.get() != 0).then(|| {
                "it is not read with the types that it is written with; \
                 give each `serialize_with` its `deserialize_with`"
                    .into()
            }),
        }
    }
}
