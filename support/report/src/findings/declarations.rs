//! What DWARF says about the types of variables. A variable is identified by the place where it is
//! declared.
//!
//! Several variables may have the same declaration, as in the instances of a template. Information
//! that is missing, damaged or in another unit is treated as unknown.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{self, AttributeValue, DwAt, DwTag};

use crate::elf_file::Reader;

/// Types are followed no deeper than this, since damaged ones may form a circle.
const MAX_DEPTH: usize = 32;

/// A variable or a parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Declared {
    name: String,
    file: String,
    line: u64,
}

impl Declared {
    /// The one that is declared as `name` at that place. Only the last part of `file` counts.
    pub fn new(name: &str, file: &str, line: u32) -> Self {
        let file = Path::new(file).file_name().unwrap_or_default().to_string_lossy().into();
        Self { name: name.into(), file, line: line.into() }
    }
}

/// The element type of an array or a pointer, or else the type of the variable itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Element {
    /// In bytes, and not zero.
    pub size: u64,
    /// The way to the member that was asked for, such as `.row.cells`. It is empty if there is none.
    pub member: String,
}

/// The variables and parameters of all units.
pub(super) struct Declarations<'a> {
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    units: Vec<gimli::Unit<Reader<'a>>>,
    /// Each instance is the index of a unit, and an entry in that.
    instances: HashMap<Declared, Vec<(usize, gimli::UnitOffset)>>,
}

impl<'a> Declarations<'a> {
    pub(super) fn new(dwarf: Arc<gimli::Dwarf<Reader<'a>>>) -> Self {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let units = Vec::from_iter(headers.filter_map(|header| dwarf.unit(header).ok()));
        let mut instances = HashMap::<_, Vec<_>>::new();
        for (index, unit) in units.iter().enumerate() {
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                let variable = Type { unit: unit.unit_ref(&dwarf), at: entry.offset() };
                if [gimli::DW_TAG_variable, gimli::DW_TAG_formal_parameter].contains(&entry.tag())
                    && let Some(declared) = variable.name().and_then(|it| variable.declared(&it))
                {
                    instances.entry(declared).or_default().push((index, variable.at));
                }
            }
        }
        Self { dwarf, units, instances }
    }

    /// The size of each array whose elements are no pointers, and which is such an array in every instance.
    pub(super) fn arrays(&self) -> HashMap<Declared, u64> {
        let is_flat = |it: &Type<'_, '_>| it.is(gimli::DW_TAG_array_type) && !it.holds_pointers();
        let sized = self.instances.keys().filter_map(|declared| {
            let mut sizes = self.types(declared).map(|of| of.filter(is_flat)?.size(0));
            let largest = sizes.try_fold(0, |largest, size| Some(size?.max(largest)))?;
            Some((declared.clone(), largest))
        });
        sized.collect()
    }

    pub(super) fn element(
        &self,
        variable: &Declared,
        members: &[&str],
        offset: u64,
    ) -> Option<Element> {
        let describe = |root: Type<'_, '_>| {
            let member = |of: Type<'_, '_>, name: &&str| {
                of.innermost()?
                    .members()
                    .find(|it| it.name().as_deref() == Some(name))
                    .map(|it| it.at)
            };
            let mut of = root;
            for name in members {
                of = Type { at: member(of, name)?, ..of }.inner()?;
            }
            if of.is(gimli::DW_TAG_pointer_type) || of.is(gimli::DW_TAG_array_type) {
                of = of.inner()?;
            }
            let size = of.size(0).filter(|&size| size > 0)?;
            Some(Element { size, member: of.path_to(offset % size, 0).unwrap_or_default() })
        };
        let mut found = Vec::from_iter(self.types(variable).map(|of| of.and_then(describe)));
        found.dedup();
        if found.len() == 1 { found.pop()? } else { None }
    }

    /// The type of each instance of `variable`.
    fn types(&self, variable: &Declared) -> impl Iterator<Item = Option<Type<'_, 'a>>> {
        let instances = self.instances.get(variable).map_or(&[][..], |it| it);
        instances
            .iter()
            .map(|&(unit, at)| Type { unit: self.units[unit].unit_ref(&self.dwarf), at }.inner())
    }
}

/// A type, or an entry that has one.
#[derive(Clone, Copy)]
pub(super) struct Type<'u, 'a> {
    pub(super) unit: gimli::UnitRef<'u, Reader<'a>>,
    pub(super) at: gimli::UnitOffset,
}

impl<'a> Type<'_, 'a> {
    pub(super) fn is(&self, tag: DwTag) -> bool {
        self.unit.entry(self.at).is_ok_and(|it| it.tag() == tag)
    }

    pub(super) fn get(&self, attribute: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.unit.entry(self.at).ok()?.attr_value(attribute)
    }

    fn number(&self, attribute: DwAt) -> Option<u64> {
        self.get(attribute)?.udata_value()
    }

    pub(super) fn name(&self) -> Option<String> {
        Some(self.unit.attr_string(self.get(gimli::DW_AT_name)?).ok()?.to_string_lossy().into())
    }

    fn declared(&self, name: &str) -> Option<Declared> {
        let AttributeValue::FileIndex(index) = self.get(gimli::DW_AT_decl_file)? else {
            return None;
        };
        let file = self.unit.line_program.as_ref()?.header().file(index)?.path_name();
        let line = self.number(gimli::DW_AT_decl_line)?.try_into().ok()?;
        Some(Declared::new(name, &self.unit.attr_string(file).ok()?.to_string_lossy(), line))
    }

    /// The type that this entry refers to, looking through aliases, qualifiers and references.
    pub(super) fn inner(mut self) -> Option<Self> {
        const SKIPPED: [DwTag; 7] = [
            gimli::DW_TAG_typedef,
            gimli::DW_TAG_const_type,
            gimli::DW_TAG_volatile_type,
            gimli::DW_TAG_restrict_type,
            gimli::DW_TAG_atomic_type,
            gimli::DW_TAG_reference_type,
            gimli::DW_TAG_rvalue_reference_type,
        ];
        for _ in 0..MAX_DEPTH {
            let AttributeValue::UnitRef(at) = self.get(gimli::DW_AT_type)? else { return None };
            self.at = at;
            if !SKIPPED.iter().any(|&tag| self.is(tag)) {
                return Some(self);
            }
        }
        None
    }

    /// This type, then its element or target type, then that one's, and so on.
    fn layers(self) -> impl Iterator<Item = Self> {
        let is_layered =
            |it: &Self| it.is(gimli::DW_TAG_array_type) || it.is(gimli::DW_TAG_pointer_type);
        std::iter::successors(Some(self), move |it| is_layered(it).then(|| it.inner())?)
            .take(MAX_DEPTH)
    }

    fn innermost(self) -> Option<Self> {
        self.layers().last()
    }

    fn holds_pointers(self) -> bool {
        self.layers().any(|it| it.is(gimli::DW_TAG_pointer_type))
    }

    pub(super) fn children(self) -> Vec<Self> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.at))
            && let Ok(root) = tree.root()
        {
            let mut rest = root.children();
            while let Ok(Some(child)) = rest.next() {
                children.push(Self { at: child.entry().offset(), ..self });
            }
        }
        children
    }

    /// With the base classes, which have no names.
    fn members(self) -> impl DoubleEndedIterator<Item = Self> {
        let is_part = |it: &Self| it.is(gimli::DW_TAG_member) || it.is(gimli::DW_TAG_inheritance);
        self.children().into_iter().filter(is_part)
    }

    pub(super) fn size(self, depth: usize) -> Option<u64> {
        if self.is(gimli::DW_TAG_pointer_type) {
            return Some(self.unit.header.address_size().into());
        }
        if !self.is(gimli::DW_TAG_array_type) || self.get(gimli::DW_AT_byte_size).is_some() {
            return self.number(gimli::DW_AT_byte_size);
        }
        let count = |range: &Self| {
            let by_bound = || range.number(gimli::DW_AT_upper_bound)?.checked_add(1);
            range.number(gimli::DW_AT_count).or_else(by_bound)
        };
        let element = self.inner().filter(|_| depth < MAX_DEPTH)?.size(depth + 1)?;
        self.children().iter().try_fold(element, |size, range| size.checked_mul(count(range)?))
    }

    fn path_to(self, offset: u64, depth: usize) -> Option<String> {
        (depth < MAX_DEPTH).then_some(())?;
        if self.is(gimli::DW_TAG_array_type) {
            let (element, dimensions) = (self.inner()?, self.children().len());
            let size = element.size(0).filter(|&size| size > 0)?;
            let index = match dimensions {
                1 => format!("[{}]", offset / size),
                _ => "[...]".repeat(dimensions),
            };
            return Some(index + &element.path_to(offset % size, depth + 1).unwrap_or_default());
        }
        self.members().rev().find_map(|member| {
            let within = offset.checked_sub(member.number(gimli::DW_AT_data_member_location)?)?;
            let of = member.inner().filter(|it| it.size(0).is_none_or(|size| within < size))?;
            let name = member.name().map_or_else(String::new, |name| format!(".{name}"));
            Some(name + &of.path_to(within, depth + 1).unwrap_or_default())
        })
    }
}
