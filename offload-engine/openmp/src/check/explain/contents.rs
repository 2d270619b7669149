//! The warnings about a block's contents: a kernel reads stale or unwritten bytes, uses an old address, or writes
//! what nobody reads.

use offlane_report::findings::{Finding, Kind};

use super::{Access, NamedBlock, Subject, note_site};
use crate::block::Purpose;
use crate::item::MapType;
use crate::source::Site;

pub(in crate::check) fn stale(access: &Access, named: &NamedBlock) -> Finding {
    let subject = named.subject(access.address).or(|| access.pointer());
    let (name, item) = (subject.or_say("data"), subject.item());
    let message =
        format!("a kernel reads {name}, which the host has changed since the last transfer");
    let mut finding = start(Kind::Stale, message, access, named, &subject);
    finding.help = Some(format!(
        "add `#pragma omp target update to({item})` after the change, or `map(always, to: {item})` to the kernel's directive; a plain `to` copies nothing that is already on the device"
    ));
    finding
}

pub(in crate::check) fn unwritten(access: &Access, named: &NamedBlock) -> Finding {
    let subject = named.subject(access.address).or(|| access.pointer());
    let (name, item) = (subject.or_say("device memory"), subject.item());
    let message = format!("a kernel reads {name} where nothing has written it");
    let mut finding = start(Kind::Uninitialised, message, access, named, &subject);
    let is_kernels = access.kernel_info.as_ref().is_some_and(|it| it.site == named.block.site);
    let kind = if is_kernels || named.block.kind.contains(MapType::FROM) { "tofrom" } else { "to" };
    finding.help = Some(match named.block.purpose {
        Purpose::Allocated => "fill it first, with `omp_target_memcpy` or in a kernel".into(),
        _ if subject.is_member => {
            format!(
                "map every member that the kernel reads, with `to` or `tofrom`, as in `map({kind}: {item})`"
            )
        }
        _ => format!(
            "`{}` copies nothing in: use `map({kind}: {item})`, or `#pragma omp target update to({item})` before the kernel",
            named.map_type()
        ),
    });
    finding
}

/// `access.address` is in the place that the block had when it was mapped before.
pub(in crate::check) fn dangling(access: &Access, named: &NamedBlock) -> Finding {
    let subject = named.subject(named.bytes().start).or(|| access.pointer());
    let (name, item) = (subject.or_say("data"), subject.item());
    let message =
        format!("a kernel {} {name} through a pointer from an earlier mapping", access.verb());
    let mut finding = access.finding(Kind::DanglingPointer, &subject, message);
    access.note_directives(&mut finding, Some(named), &subject);
    finding.note("that works only where a new mapping happens to get the old one's address");
    finding.help = Some(format!(
        "take the address again, or keep it valid with `#pragma omp target data map({item})` around both"
    ));
    finding
}

/// `removal` is the directive that unmapped it, unless the program has ended first.
pub(in crate::check) fn lost_write(
    access: &Access,
    named: &NamedBlock,
    removal: Option<Site>,
) -> Finding {
    let subject = named.subject(access.address).or(|| access.pointer());
    let (name, item) = (subject.or_say("data"), subject.item());
    let message =
        format!("what a kernel writes to {name} is neither copied back nor read by a later kernel");
    let mut finding = start(Kind::LostWrite, message, access, named, &subject);
    let update = format!("`#pragma omp target update from({item})`");
    let remedy = match removal {
        None => {
            finding.note("it is still mapped when the program ends, so no `from` has copied it");
            format!(
                "add {update} after the kernel, or `#pragma omp target exit data map(from: {item})`"
            )
        }
        Some(site) if site.read() == named.block.site.read() => {
            format!("use `map(tofrom: {item})`")
        }
        Some(site) => {
            note_site(&mut finding, site, "it is unmapped here, without a copy");
            format!("unmap it with `map(from: {item})`, or add {update} after the kernel")
        }
    };
    finding.help = Some(format!(
        "{remedy}; if the host needs none of it, map it with `alloc`, or make it `firstprivate`"
    ));
    finding
}

fn start(
    kind: Kind,
    message: String,
    access: &Access,
    named: &NamedBlock,
    subject: &Subject,
) -> Finding {
    let mut finding = access.finding(kind, subject, message);
    if access.size.is_some() {
        finding.label += &format!(
            ", including byte {} of {}",
            access.address - named.bytes().start,
            named.block.size
        );
    }
    access.note_directives(&mut finding, Some(named), subject);
    finding
}
