//! The errors about a block that is known: an access beside it, after its end, or from the wrong side.

use std::ops::Range;

use offlane_report::findings::{Finding, Kind};

use super::{Access, NamedBlock, Subject, bytes, expression, note_site};
use crate::block::{Block, Purpose};
use crate::check::stack;
use crate::source::{Name, Site};

/// A block that is gone.
#[derive(Clone, Debug)]
pub(in crate::check) struct Removed {
    pub(in crate::check) named: NamedBlock,
    /// The directive that unmapped it, or else the host's stack at `omp_target_free`.
    pub(in crate::check) site: Site,
    pub(in crate::check) calls: Vec<u64>,
}

/// What the host has where a section starts.
#[derive(Clone, Debug)]
pub(in crate::check) enum Object {
    /// A variable that ends too early, and how to say what it is.
    Smaller(Range<u64>, String),
    /// A block of the heap that ends here, which may be a little later than the program asked.
    Allocation(u64),
    /// Memory that cannot be read from this address on, or before.
    Unreadable(u64),
    /// Memory that cannot be written.
    ReadOnly,
    /// The memory of this device.
    Device(usize),
}

/// `access.address` is in the device, beside the block.
pub(in crate::check) fn overrun(access: &Access, named: &NamedBlock) -> Finding {
    let (subject, own) = (named.subject(access.address).or(|| access.pointer()), named.bytes());
    let (side, gap) = match access.address.checked_sub(own.end) {
        Some(gap) => ("past the end", format!("{} after its end", bytes(gap))),
        None => (
            "before the start",
            format!("{} before its start", bytes(own.start.saturating_sub(access.address))),
        ),
    };
    let what = if subject.is_known() { format!("`{}`", subject.item()) } else { "a block".into() };
    let message = format!("{} {} {side} of {what}", access.actor(), access.verb());
    let mut finding = access.finding(Kind::OutOfBounds, &subject, message);
    finding.note(format!("the first byte outside it is {gap}"));
    access.note_directives(&mut finding, Some(named), &subject);
    finding.help = Some(match named.block.purpose {
        Purpose::Allocated => {
            "allocate more, or mend the index; `omp_target_alloc` counts bytes".into()
        }
        _ if subject.is_member => {
            "map every member that the kernel uses, or the whole struct".into()
        }
        _ if subject.is_known() && !subject.has_section() => {
            format!("all of `{}` is on the device, so mend the index", subject.name())
        }
        _ => format!(
            "if the index is right, map all that the kernel uses, as in `map({}: {})`; a section is written [first:length]",
            named.map_type(),
            covering(named, &subject, access.address)
        ),
    });
    finding
}

/// A canary on one `side` of the shared memory that was allocated at `calls` has changed.
pub(in crate::check) fn shared_overrun(side: &str, size: u64, calls: &[u64]) -> Finding {
    let access = Access::of_host(Site::default(), calls);
    let subject = Subject::spelled(access.stack.first().and_then(expression::assigned_at));
    let message =
        format!("a kernel or the host has written {side} of {}", subject.or_say("a block"));
    let mut finding = access.finding(Kind::OutOfBounds, &subject, message);
    finding.label = format!("allocates {} of shared memory", bytes(size));
    finding.help = Some("allocate more, or mend the index; an allocator counts bytes".into());
    finding
}

/// The least section that holds both the block and the device's `address`.
fn covering(named: &NamedBlock, subject: &Subject, address: u64) -> String {
    let (own, name) = (named.bytes(), subject.name());
    let zero = named.block.translate(named.block.base).get();
    let counted = || {
        let size = subject.element(0)?.size;
        let first = own.start.min(address).checked_sub(zero)? / size;
        Some(format!(
            "{name}[{first}:{}]",
            (own.end.max(address + 1) - zero).div_ceil(size) - first
        ))
    };
    counted().unwrap_or_else(|| format!("{name}[0:N]"))
}

impl Removed {
    /// The finding for an `access` to this block, by its device address or by its host address.
    pub(in crate::check) fn used(&self, access: &Access) -> Finding {
        self.used_as(access, Subject::default())
    }

    /// As [`used`](Self::used), through `pointer`, which may have another name than the mapping's.
    pub(super) fn used_as(&self, access: &Access, pointer: Subject) -> Finding {
        let Self { named, site, calls } = self;
        let mapped = named.subject(access.address).or(|| access.pointer());
        let is_same = !pointer.is_known() || pointer.variable() == mapped.variable();
        let subject = if is_same { mapped.clone() } else { pointer };
        let is_allocated = named.block.purpose == Purpose::Allocated;
        let name = subject.or_say("a block");
        let item = if is_same { subject.item() } else { format!("{}[0:N]", subject.name()) };
        let fate = if is_allocated { "freed" } else { "unmapped" };
        let message =
            format!("{} {} {name} after it has been {fate}", access.actor(), access.verb());
        let mut finding = access.finding(Kind::UseAfterFree, &subject, message);
        access.note_directives(&mut finding, Some(named), &mapped);
        finding.help = Some(if is_allocated {
            finding.note_at("it has been given to `omp_target_free`", stack::in_host(calls));
            "free it after its last use".into()
        } else {
            if site.read() == named.block.site.read() {
                finding.note("that mapping has ended with its directive's region");
            } else {
                note_site(&mut finding, *site, "it is unmapped here");
            }
            format!(
                "unmap it after its last use, or add `map(tofrom: {item})` to the kernel's directive"
            )
        });
        finding
    }
}

/// The host's own code has used the memory of `device`.
pub(in crate::check) fn on_host(
    access: &Access,
    device: usize,
    named: Option<&NamedBlock>,
) -> Finding {
    let subject = named.map(|it| it.subject(access.address)).unwrap_or_default();
    let pointer = access.pointer().or(|| subject.clone());
    let message = format!(
        "the host {} through {}, which points to the memory of device {device}",
        access.verb(),
        pointer.or_say("a pointer")
    );
    let mut finding = access.finding(Kind::DevicePointer, &pointer, message);
    finding.label = format!("{} device memory", access.verb());
    access.note_directives(&mut finding, named, &subject);
    let copy = "copy the data with `omp_target_memcpy`";
    let inside =
        format!("use the pointer only in a kernel, with `is_device_ptr({})`", pointer.name());
    finding.help = Some(match named.map(|it| it.block.purpose) {
        None | Some(Purpose::Allocated) => format!("{copy}, or {inside}"),
        Some(_) => format!(
            "`use_device_ptr`, `use_device_addr` and a pointer that a kernel has stored give device addresses: use the host's own after `#pragma omp target update from({})`, or {inside}",
            subject.item()
        ),
    });
    finding
}

/// A routine is told that an address is of `device`, when it is of `owner` or else the host's.
pub(in crate::check) fn misdirected(
    access: &Access,
    device: usize,
    owner: Option<usize>,
) -> Finding {
    let (kind, owner, number) = match owner {
        Some(owner) => (Kind::DevicePointer, format!("device {owner}"), owner.to_string()),
        None => (Kind::HostPointer, "the host".into(), "omp_get_initial_device()".into()),
    };
    let message = format!("a copy takes the memory of {owner} for that of device {device}");
    let mut finding = access.finding(kind, &Subject::default(), message);
    finding.help =
        Some(format!("pass `{number}` as that pointer's device; the destination's comes first"));
    finding
}

/// The directive at `site`, or else a routine at `calls`, cannot be obeyed for `item`. As in every error,
/// the advice in `error` follows its last semicolon.
pub(in crate::check) fn refused(site: Site, calls: &[u64], item: Name, error: &str) -> Finding {
    let (message, help) = error.rsplit_once("; ").unwrap_or((error, ""));
    let access = Access::of_host(site, calls);
    let mut finding = access.finding(Kind::InvalidMapping, &Subject::of(item), message.into());
    finding.help = Some(help.into());
    finding
}

/// A clause, or a routine at `calls`, names more than the host has.
pub(in crate::check) fn oversized(block: &Block, object: &Object, calls: &[u64]) -> Finding {
    let subject = Subject::of(block.name);
    let what =
        if subject.is_known() { format!("`{}`", subject.item()) } else { "a section".into() };
    let access = Access::of_host(block.site, calls);
    let (name, kind, start) =
        (subject.name(), NamedBlock::new(*block).map_type(), block.host as u64);
    let too_large = format!("{what} is larger than the host's object");
    let too_long = |fitting: &str| {
        format!(
            "map no more than `map({kind}: {name}[{fitting}])`; a section is written [first:length], in elements"
        )
    };
    let room = |end: u64| format!("has at most {} from there on", bytes(end.saturating_sub(start)));
    let (class, message, fact, help) = match object {
        Object::Smaller(object, description) => {
            let fitting = subject.element(0).and_then(|element| {
                let first = start.max(object.start).checked_sub(block.base as u64)? / element.size;
                Some(format!(
                    "{first}:{}",
                    object.end.checked_sub(start.max(object.start))? / element.size
                ))
            });
            let fact = format!("{description} {}", room(object.end));
            (Kind::OversizedSection, too_large, fact, too_long(fitting.as_deref().unwrap_or("0:N")))
        }
        Object::Allocation(end) => {
            let fact = format!("its block on the heap {}", room(*end));
            (Kind::OversizedSection, too_large, fact, too_long("0:N"))
        }
        Object::Unreadable(address) if *address == start => (
            Kind::OversizedSection,
            format!("{what} starts where the host has no memory"),
            format!("it starts at {start:#x}"),
            format!(
                "allocate `{name}` before this directive, and free it only after it is unmapped"
            ),
        ),
        Object::Unreadable(address) => (
            Kind::OversizedSection,
            too_large,
            format!("its byte {} is not the program's to use", address - start),
            too_long("0:N"),
        ),
        Object::ReadOnly => (
            Kind::InvalidAccess,
            format!("{what} is copied back into a constant of the host's"),
            format!("it starts at {start:#x}"),
            format!(
                "map it with `map(to: {})`; an array that no clause names is mapped `tofrom`",
                subject.item()
            ),
        ),
        Object::Device(device) => (
            Kind::DevicePointer,
            format!("{what} is taken for host memory, but is in the memory of device {device}"),
            format!("it starts at {start:#x}"),
            format!("pass it with `is_device_ptr({name})`, and in no `map` clause"),
        ),
    };
    let mut finding = access.finding(class, &subject, message);
    finding.label = format!("names {}", bytes(block.size as u64));
    finding.note(fact);
    finding.help = Some(help);
    finding
}
