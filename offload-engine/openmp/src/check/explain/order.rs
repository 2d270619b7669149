//! The warnings about order: the host reads too early, or nothing orders it or a directive with a `nowait` one.

use offlane_report::findings::{Finding, Kind};

use super::{Access, NamedBlock, Subject, note_site};
use crate::source::{Name, Site};

/// The host has made `access`, whose kernel is the likeliest to have changed the block.
pub(in crate::check) fn stale_on_host(
    access: &Access,
    named: &NamedBlock,
    is_unmapped: bool,
) -> Finding {
    let subject = named.subject(access.address).or(|| access.pointer());
    let (name, item) = (subject.or_say("data"), subject.item());
    let message =
        format!("the host reads {name}, which a kernel has changed since the last transfer");
    let mut finding = access.finding(Kind::Stale, &subject, message);
    finding.kernel = None;
    finding.label += &format!(
        ", including byte {} of {}",
        access.address - named.bytes().start,
        named.block.size
    );
    Access::default().note_directives(&mut finding, Some(named), &subject);
    if let Some(kernel) = &access.kernel_info {
        note_site(
            &mut finding,
            kernel.site,
            format!("the likeliest kernel to have changed it is {}", kernel.name()),
        );
    }
    finding.help = Some(match is_unmapped {
        true => format!(
            "only a part of it was copied back when it was unmapped: unmap it with `map(from: {item})`"
        ),
        false => format!(
            "add `#pragma omp target update from({item})` before this line, or `map(always, from: {item})` to the kernel's directive; a plain `from` copies nothing while the data stays mapped"
        ),
    });
    finding
}

/// The host has made `access` to the item `name`, which the `nowait` directive at `site` copies.
pub(in crate::check) fn race_with_host(
    access: &Access,
    site: Site,
    name: Name,
    copies_back: bool,
) -> Finding {
    let subject = Subject::of(name).or(|| access.pointer());
    let (what, copy) = (
        subject.or_say("data"),
        if copies_back { "back from the device" } else { "to the device" },
    );
    let message = format!(
        "the host {} {what} before it has waited for a `nowait` directive that copies it",
        access.verb()
    );
    let mut finding = access.finding(Kind::Race, &subject, message);
    note_site(
        &mut finding,
        site,
        format!("this directive may copy {what} {copy} at any time until then"),
    );
    finding.help = Some(
        "add `#pragma omp taskwait` before this line, or remove `nowait` from the directive".into(),
    );
    finding
}

/// Nothing orders `later` with `earlier`, which a directive with `nowait` has made.
pub(in crate::check) fn race_of_directives(
    later: &Access,
    earlier: &Access,
    named: &NamedBlock,
) -> Finding {
    let subject = named.subject(later.address).or(|| later.pointer());
    let (what, item) = (subject.or_say("data"), subject.item());
    let message = format!(
        "{} {} {what}, and nothing orders that with a `nowait` directive that {} it",
        later.actor(),
        later.verb(),
        earlier.verb()
    );
    let mut finding = later.finding(Kind::Race, &subject, message);
    finding.label = format!("{} it", later.verb());
    finding
        .note_at(format!("{} {} it here", earlier.actor(), earlier.verb()), earlier.stack.clone());
    for (access, which) in [
        (earlier, "that kernel is this directive's, which has `nowait`"),
        (later, "the later kernel is this directive's"),
    ] {
        access.kernel_info.iter().for_each(|kernel| note_site(&mut finding, kernel.site, which));
    }
    finding.help = Some(format!(
        "put `#pragma omp taskwait` between the two, or give both directives `depend(inout: {item})`"
    ));
    finding
}
