//! Turning the compiler's parallel arrays into items, and running users' mappers on the way.

#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::item::{Item, Items, MapType};
use crate::source::Name;

/// The function that the compiler makes of `declare mapper`. It pushes parts to its first argument.
type Mapper = unsafe extern "C" fn(*mut c_void, usize, usize, usize, MapType, Name);

/// Modifiers that apply to every part, though a compiled mapper passes them to none or to one.
const INHERITED: MapType = MapType::ALWAYS.union(MapType::DELETE).union(MapType::HOLD);

/// Each has an element for each item. The last two may be null.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Arrays {
    pub(crate) bases: *mut usize,
    pub(crate) begins: *const usize,
    pub(crate) sizes: *const usize,
    pub(crate) kinds: *const MapType,
    pub(crate) names: *const Name,
    pub(crate) mappers: *const Option<Mapper>,
}

impl Arrays {
    /// Appends the items to `items`.
    ///
    /// # Safety
    /// The arrays are those that the compiler made for `count` items.
    #[inline]
    pub(crate) unsafe fn expand(&self, count: usize, items: &mut Items) {
        for index in 0..count {
            // SAFETY: passed on to the caller.
            let (item, mapper) = unsafe { self.get(index) };
            let is_opaque =
                item.kind.intersects(MapType::LITERAL | MapType::PRIVATE | MapType::STRIDED);
            match mapper {
                // SAFETY: the compiler made the mapper for this item.
                Some(mapper) if !is_opaque && item.size > 0 => unsafe {
                    replace(item, mapper, items)
                },
                _ => items.push(item),
            }
        }
        if !self.names.is_null() && self.mappers.is_null() {
            name_structs(items);
        }
    }

    #[inline]
    unsafe fn get(&self, index: usize) -> (Item, Option<Mapper>) {
        // SAFETY: the caller keeps to the length of the arrays.
        unsafe {
            let item = Item {
                base: *self.bases.add(index),
                begin: *self.begins.add(index),
                size: *self.sizes.add(index),
                kind: *self.kinds.add(index),
                name: if self.names.is_null() { Name::default() } else { *self.names.add(index) },
            };
            (item, if self.mappers.is_null() { None } else { *self.mappers.add(index) })
        }
    }
}

unsafe fn replace(item: Item, mapper: Mapper, items: &mut Items) {
    let Item { base, begin, size, kind, name } = item;
    let first = items.len();
    // SAFETY: the caller vouches for the mapper, which hands the list only to the functions below.
    unsafe { mapper(std::ptr::from_mut(items).cast(), base, begin, size, kind, name) };
    for part in &mut items[first..] {
        part.kind -= MapType::PARAMETER | MapType::RETURN;
        part.kind |= MapType::PART | (kind & INHERITED);
    }
    // The first part spans the rest, and has no name of its own.
    if let Some(whole) = items.get_mut(first) {
        whole.name = name;
    }
    items.push(Item { kind: kind | MapType::REPLACED, ..item });
}

/// Names the item that the compiler adds to span the members of a struct after the first of them.
fn name_structs(items: &mut Items) {
    for index in 1..items.len() {
        if items[index].parent() == Some(index - 1)
            && !items[index - 1].kind.intersects(MapType::TO | MapType::FROM)
        {
            items[index - 1].name = items[index].name;
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_push_mapper_component(
    items: &mut Items,
    base: usize,
    begin: usize,
    size: usize,
    kind: MapType,
    name: Name,
) {
    items.push(Item { base, begin, size, kind, name });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_mapper_num_components(items: &Items) -> usize {
    items.len()
}
