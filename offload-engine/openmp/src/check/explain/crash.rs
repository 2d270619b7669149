//! Why a kernel has crashed: whose address it used, and how that got onto the device.
//!
//! The address alone shows which process owns it. To learn how it got there, we search the kernel's arguments and the
//! blocks on the device for the pointer that is closest to it.

use std::ops::Range;

use coi::DeviceAddress;
use coi::raw::ProcessExt;
use offlane_report::findings::{Finding, Kind};

use super::subject::distance;
use super::{Access, NamedBlock, Removed, Subject, note_site, overrun};
use crate::block::Purpose;
use crate::check::host::memory;
use crate::check::host::symbols::Symbols;
use crate::check::protocol::{PAGE, by_page, length};
use crate::check::stack;
use crate::item::{Item, MapType};
use crate::target::{Target, device_of};

/// Below this, an address is a null pointer and an offset.
const NULL: u64 = 64 << 10;

/// No pointer further than this from an address is taken to have led to it.
const REACH: u64 = 16 << 30;

/// A pointer above the address counts as this many times further away, since a negative index is rare.
const BACKWARDS: u64 = 64;

/// The most bytes that are searched for pointers: in one block, and in all of them.
const SEARCHED: (u64, u64) = (16 << 20, 256 << 20);

/// The blocks that are on a device or have lately been there, and the items of the kernel that was running.
pub(in crate::check) struct Inventory<'a> {
    pub(in crate::check) target: &'a Target,
    pub(in crate::check) items: &'a [Item],
    pub(in crate::check) live: Vec<NamedBlock>,
    /// The most recently removed block is the last.
    pub(in crate::check) removed: Vec<Removed>,
}

/// Where on the device a pointer has been found.
enum PointerLocation<'a> {
    Argument(&'a Item),
    /// Inside a block, at this device address.
    Inside(&'a NamedBlock, u64),
}

impl Inventory<'_> {
    /// Explains a faulting `access`. `pointer` is the value of the instruction's base register. `is_jump` says that
    /// the fault was in fetching the instruction.
    pub(in crate::check) fn explain(
        &self,
        access: &Access,
        pointer: Option<u64>,
        is_jump: bool,
    ) -> Option<Finding> {
        let address = access.address;
        if self.target.heap.addresses().contains(&address) {
            return self.beside_block(access, pointer).filter(|_| !is_jump);
        }
        if address < NULL {
            return Some(null(access));
        }
        if self.target.process.owns(DeviceAddress::new(address)) {
            return None;
        }
        let location = self.location(address, pointer);
        if let Some(device) = device_of(DeviceAddress::new(address)) {
            return Some(self.of_other_device(access, device, location));
        }
        if location.is_none() && !memory::is_readable(address) {
            return None;
        }
        let variable = Symbols::default().variable(address).map(|(_, name)| name);
        Some(match variable.as_deref().and_then(class_of_table) {
            _ if is_jump => host_code(access, location),
            Some(class) => host_object(access, class, location),
            None => self.host_data(access, location, variable),
        })
    }

    /// The block, on the device or gone, that the device's `address` is in or near.
    pub(in crate::check) fn nearest(&self, address: u64) -> Option<NamedBlock> {
        let all = self.live.iter().chain(self.removed.iter().rev().map(|it| &it.named));
        all.filter(|it| distance(&it.bytes(), address) < NULL)
            .min_by_key(|it| distance(&it.bytes(), address))
            .cloned()
    }

    /// For an access to the device's own memory, where there is no block.
    pub(in crate::check) fn beside_block(
        &self,
        access: &Access,
        pointer: Option<u64>,
    ) -> Option<Finding> {
        // An index is more likely to be off by a part of a large block than by many times a small one.
        let away = |named: &NamedBlock| {
            let (bytes, zero) = (named.bytes(), named.block.translate(named.block.base).get());
            let is_pointed_to = pointer.is_some_and(|it| it == zero || bytes.contains(&it));
            let gap = distance(&bytes, access.address);
            (gap > 0, !is_pointed_to, gap.saturating_mul(PAGE) / length(&bytes).max(PAGE))
        };
        let live = self.live.iter().min_by_key(|it| away(it));
        let removed = self.removed.iter().rev().min_by_key(|it| away(&it.named));
        match removed.filter(|it| live.is_none_or(|live| away(&it.named) < away(live))) {
            Some(removed) => Some(removed.used(access)),
            None => live.filter(|it| away(it).0).map(|named| overrun(access, named)),
        }
    }

    fn location(&self, address: u64, pointer: Option<u64>) -> Option<PointerLocation<'_>> {
        let remoteness = |value: u64| match address.checked_sub(value) {
            _ if value < NULL => None,
            _ if Some(value) == pointer => Some(0),
            Some(offset) => Some(offset + 1).filter(|&it| it < REACH),
            None => Some((value - address).saturating_mul(BACKWARDS)).filter(|&it| it < REACH),
        };
        let is_passed_on = |item: &&Item| {
            let is_mapped =
                || self.live.iter().any(|it| it.host_bytes().contains(&(item.begin as u64)));
            item.kind.contains(MapType::PARAMETER)
                && (item.kind.contains(MapType::LITERAL) || item.size == 0 && !is_mapped())
        };
        let arguments = self.items.iter().filter(is_passed_on);
        let arguments = arguments
            .filter_map(|it| Some((remoteness(it.base as u64)?, PointerLocation::Argument(it))));
        let mut best = arguments.min_by_key(|(remoteness, _)| *remoteness);

        // Those that the kernel names come first, and win a tie.
        let is_named = |named: &NamedBlock| {
            self.items.iter().any(|it| named.host_bytes().contains(&(it.begin as u64)))
        };
        let mut blocks: Vec<_> = self.live.iter().collect();
        blocks.sort_by_key(|it| (!is_named(it), it.block.size));
        let mut left = SEARCHED.1;
        for named in blocks {
            let Range { start, end } = named.bytes();
            let bytes = start..end.min(start + left.min(SEARCHED.0));
            left -= length(&bytes);
            for (at, value) in self.words(bytes) {
                if let Some(found) =
                    remoteness(value).filter(|it| best.as_ref().is_none_or(|(best, _)| it < best))
                {
                    best = Some((found, PointerLocation::Inside(named, at)));
                }
            }
        }
        best.map(|(_, location)| location)
    }

    /// The aligned words of the device's `bytes`, with their addresses.
    fn words(&self, bytes: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        by_page(bytes.start.next_multiple_of(8)..bytes.end).flat_map(|part| {
            let mut page = [0_u64; PAGE as usize / 8];
            let size = length(&part) as usize;
            if let Some(view) = self.target.view(DeviceAddress::new(part.start), size) {
                memory::read(
                    view.expose_provenance() as u64,
                    &mut bytemuck::bytes_of_mut(&mut page)[..size],
                );
            }
            part.step_by(8).zip(page).take(size / 8)
        })
    }

    fn host_data(
        &self,
        access: &Access,
        location: Option<PointerLocation<'_>>,
        variable: Option<String>,
    ) -> Finding {
        let holds = |named: &NamedBlock| named.host_bytes().contains(&access.address);
        let mapped = self.live.iter().find(|it| holds(it) && it.block.purpose != Purpose::Private);
        let earlier = self
            .removed
            .iter()
            .rev()
            .find(|it| holds(&it.named) && it.named.block.purpose == Purpose::Mapped);
        let subject = location.as_ref().map(PointerLocation::subject).unwrap_or_default();
        let subject = subject.or(|| access.pointer()).or(|| Subject::spelled(variable.clone()));
        let is_implicit = matches!(location, Some(PointerLocation::Argument(item)) if !item.kind.contains(MapType::LITERAL));
        // Memory is reused, so an old mapping counts only if it was made through the same pointer.
        if let (Some(removed), Some(PointerLocation::Argument(item)), None) =
            (earlier, &location, mapped)
            && is_implicit
            && removed.named.block.base == item.base
        {
            return removed.used_as(access, subject);
        }
        let (name, quoted) = (subject.name(), subject.or_say("a pointer"));
        let route = match &location {
            Some(PointerLocation::Inside(..)) => {
                format!("a pointer in {}", subject.or_say("a mapped block"))
            }
            _ => quoted.clone(),
        };
        let message = format!("a kernel {} host memory through {route}", access.verb());
        let mut finding = access.finding(Kind::HostPointer, &subject, message);
        let place =
            variable.map_or_else(String::new, |name| format!(", in the host's variable `{name}`"));
        finding.note(format!("the address is {:#x}{place}", access.address));
        let add = |pointer: &str| {
            format!(
                "add `map(tofrom: {pointer}[0:N])` to the directive, where N counts the elements"
            )
        };
        let help = match &location {
            Some(location @ PointerLocation::Inside(named, _)) => {
                let member = location.member().unwrap_or_else(|| access.pointer().name());
                finding.note("mapping copies a pointer as it is, and not what it points to");
                access.note_directives(&mut finding, Some(named), &subject);
                if member.contains("._M_") || member.contains(".__") {
                    format!(
                        "a container keeps its elements elsewhere: take `auto *data = {name}.data()`, use that in the kernel, and {}",
                        add("data")
                    )
                } else if mapped.is_some() {
                    format!("its target is mapped, but not through this pointer: {}", add(&member))
                } else {
                    add(&member)
                }
            }
            Some(PointerLocation::Argument(_)) if !is_implicit => {
                note_kernel(
                    &mut finding,
                    access,
                    format!(
                        "this directive passes {quoted} on as it is, as if it were a device pointer"
                    ),
                );
                match mapped {
                    Some(_) => format!(
                        "its target is mapped: get the device's address with `use_device_ptr({name})`, or drop `{name}` from `is_device_ptr` or `firstprivate`"
                    ),
                    None => format!(
                        "`is_device_ptr` is for memory from `omp_target_alloc`: in its place, {}",
                        add(&name)
                    ),
                }
            }
            Some(PointerLocation::Argument(_)) => {
                note_kernel(
                    &mut finding,
                    access,
                    format!(
                        "nothing is mapped where {quoted} points, so this directive passes it on as it is"
                    ),
                );
                match mapped {
                    Some(named) => format!(
                        "only a later part is mapped: name it in the directive, with `map({}: {})`",
                        named.map_type(),
                        named.subject(0).item()
                    ),
                    None => add(&name),
                }
            }
            None => {
                access.note_directives(&mut finding, None, &subject);
                add(&name)
            }
        };
        if let Some(named) = mapped {
            note_site(
                &mut finding,
                named.block.site,
                "the device has a copy of that memory, from this mapping",
            );
        }
        finding.help = Some(help);
        finding
    }

    fn of_other_device(
        &self,
        access: &Access,
        device: usize,
        location: Option<PointerLocation<'_>>,
    ) -> Finding {
        let subject = location
            .as_ref()
            .map(PointerLocation::subject)
            .unwrap_or_default()
            .or(|| access.pointer());
        let (ours, pointer) = (self.target.number, subject.or_say("a pointer"));
        let message = format!(
            "a kernel on device {ours} {} the memory of device {device} through {pointer}",
            access.verb()
        );
        let mut finding = access.finding(Kind::DevicePointer, &subject, message);
        access.note_directives(&mut finding, None, &subject);
        finding.help = Some(format!(
            "give the directive `device({device})`, or copy the data to device {ours} with `omp_target_memcpy`"
        ));
        finding
    }
}

impl PointerLocation<'_> {
    fn subject(&self) -> Subject {
        match self {
            Self::Argument(item) => Subject::of(item.name),
            Self::Inside(named, at) => named.subject(*at),
        }
    }

    /// How the program would spell a pointer that is inside a block.
    fn member(&self) -> Option<String> {
        let Self::Inside(named, at) = self else { return None };
        let subject = self.subject();
        let (name, zero) = (subject.name(), named.block.translate(named.block.base).get());
        if subject.is_member {
            return None;
        }
        let offset = at.checked_sub(zero)?;
        let element = subject.element(offset)?;
        let is_indexed = subject.has_section() || named.block.size as u64 > element.size;
        let index = if is_indexed { format!("[{}]", offset / element.size) } else { String::new() };
        Some(format!("{name}{index}{}", element.member))
    }
}

fn note_kernel(finding: &mut Finding, access: &Access, message: String) {
    note_site(finding, access.kernel_info.as_ref().map(|it| it.site).unwrap_or_default(), message);
}

fn null(access: &Access) -> Finding {
    let subject = access.pointer();
    let name = subject.name();
    let message = format!(
        "a kernel {} through {}",
        access.verb(),
        subject.variable().map_or("a null pointer".into(), |it| format!("`{it}`, which is null"))
    );
    let mut finding = access.finding(Kind::InvalidAccess, &subject, message);
    access.note_directives(&mut finding, None, &subject);
    finding.help = Some(format!(
        "a `declare target` pointer, or a `link` variable, is null on the device until it is mapped, as by `map(tofrom: {name}[0:N])`"
    ));
    finding
}

fn host_code(access: &Access, location: Option<PointerLocation<'_>>) -> Finding {
    let subject = location.as_ref().map(PointerLocation::subject).unwrap_or_default();
    let function = stack::in_host(&[access.address]).pop().and_then(|it| it.function);
    let called = function
        .as_ref()
        .map_or("a function of the host's".into(), |it| format!("the host's function `{it}`"));
    let through = subject.variable().map_or_else(String::new, |it| format!(" through `{it}`"));
    let subject = subject.or(|| Subject::spelled(function.clone()));
    let mut finding =
        access.finding(Kind::HostPointer, &subject, format!("a kernel calls {called}{through}"));
    access.note_directives(&mut finding, None, &subject);
    let function = function.as_deref().and_then(|it| it.split('(').next()).unwrap_or("NAME");
    finding.help = Some(format!(
        "take the function's address inside the kernel, or add `#pragma omp declare target to({function}) indirect`"
    ));
    finding
}

/// The class whose table of virtual functions has this demangled name.
fn class_of_table(name: &str) -> Option<&str> {
    name.strip_prefix("{vtable(")
        .and_then(|it| it.strip_suffix(")}"))
        .or(name.strip_prefix("vtable for "))
}

fn host_object(access: &Access, class: &str, location: Option<PointerLocation<'_>>) -> Finding {
    let subject = location.as_ref().map(PointerLocation::subject).unwrap_or_default();
    let object = subject.or_say("an object");
    let message = format!(
        "a kernel makes a virtual call on {object}, whose table of functions is the host's"
    );
    let mut finding = access.finding(Kind::HostPointer, &subject, message);
    let holder =
        if let Some(PointerLocation::Inside(named, _)) = location { Some(named) } else { None };
    access.note_directives(&mut finding, holder, &subject);
    finding.help = Some(format!(
        "no clause mends that: construct the `{class}` inside a kernel, or call its function by its full name"
    ));
    finding
}

impl Access {
    /// For a crash that no address explains. `cause` says what it was.
    pub(in crate::check) fn crashed(&self, kind: Kind, cause: String) -> Finding {
        let mut finding = self.finding(kind, &Subject::default(), cause);
        self.note_directives(&mut finding, None, &Subject::default());
        finding
    }
}
