//! Whether the host has as much memory as a clause names. The answer is "no" only when that is certain.
//!
//! There are four sources of evidence: the pages, a sanitizer, the symbol or the type of a variable, and `malloc`.

use std::ops::Range;

use coi::DeviceAddress;
use foldhash::HashMap;
use offlane_os::malloc;
use offlane_report::findings::{Declared, LoadedFile};

use super::memory;
use super::symbols::{self, Symbols};
use crate::block::{Block, Purpose};
use crate::check::explain::{Object, expression};
use crate::item::MapType;
use crate::source::{Name, Site};
use crate::target::device_of;

/// The most walks over the heap for one clause item, whose data may only look like the size of a block.
const WALKS: u32 = 4;

#[derive(Default)]
pub(in crate::check) struct Objects {
    symbols: Symbols,
    /// The size of the array that each item is a section of, if it is.
    arrays: HashMap<Name, Option<u64>>,
    walks: HashMap<(Site, Name), u32>,
}

impl Objects {
    /// What the host has in place of `block`, if that is not enough.
    pub(in crate::check) fn shortfall(&mut self, block: &Block) -> Option<Object> {
        if block.purpose == Purpose::Allocated || block.size == 0 {
            return None;
        }
        let bytes = block.host as u64..(block.host + block.size) as u64;
        if let Some(device) = device_of(DeviceAddress::new(bytes.start)) {
            return Some(Object::Device(device));
        }
        if !memory::is_readable(bytes.start) {
            return Some(Object::Unreadable(bytes.start));
        }
        let if_short = |object: Range<u64>, description: String| {
            (bytes.end > object.end).then_some(Object::Smaller(object, description))
        };
        let smaller = match self.symbols.variable(bytes.start) {
            Some((object, name)) => if_short(object, format!("the variable `{name}`")),
            None => self
                .local(block)
                .and_then(|array| if_short(array, "the array".into()))
                .or_else(|| self.allocation(block, &bytes)),
        };
        // A block without a map type may span members that the sanitizer forbids but that nothing copies.
        let is_copied = block.kind.intersects(MapType::TO | MapType::FROM);
        smaller.or_else(|| {
            let last = Some(bytes.end - 1).filter(|&last| !memory::is_readable(last));
            last.or_else(|| symbols::first_forbidden(&bytes).filter(|_| is_copied))
                .map(Object::Unreadable)
        })
    }

    /// The array that the item is a section of, by its declaration.
    fn local(&mut self, block: &Block) -> Option<Range<u64>> {
        // A pointer's target is usually on the heap, and then no debug information need be read.
        let is_on_a_heap = malloc::is_in_main_heap(block.base as u64);
        if is_on_a_heap || block.kind.intersects(MapType::POINTER_AND_OBJECT | MapType::PART) {
            return None;
        }
        let size = self.arrays.entry(block.name).or_insert_with(|| {
            let declaration = block.name.read()?;
            let array = expression::without_sections(&declaration.expression);
            let is_section = array != declaration.expression && expression::path(array)? == [array];
            let loaded_file =
                LoadedFile::holding(block.name.address() as u64).filter(|_| is_section)?;
            self.symbols
                .array(loaded_file, &Declared::new(array, &declaration.file, declaration.line))
        });
        Some(block.base as u64..block.base as u64 + (*size)?)
    }

    fn allocation(&mut self, block: &Block, bytes: &Range<u64>) -> Option<Object> {
        let pointer = block.base as u64;
        let object = malloc::claimed(pointer, memory::word)
            .filter(|it| it.contains(&bytes.start) && bytes.end > it.end)?;
        let walks = self.walks.entry((block.site, block.name)).or_default();
        *walks = walks.saturating_add(1);
        (*walks <= WALKS && malloc::is_block(pointer, memory::word))
            .then_some(Object::Allocation(object.end))
    }
}
