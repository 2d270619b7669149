//! From the counts of instructions to the costs of source lines.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use offlane_report::findings::{DebugInfo, ElfFile, is_users_file, tidy_path};
use offlane_report::records::{Entry, Records};

use super::callgrind::{Costs, Profile, UNKNOWN, costs_of, costs_of_traffic};
use super::listing::{Executed, Listing};
use super::{Sample, Samples, add};

/// A file, a mangled function and a line.
type SourceLine<'a> = (&'a str, &'a str, u32);

pub(super) fn measure(records: &Records, samples: &Samples) -> io::Result<Profile> {
    let mut profile = Profile::default();
    for (&code, samples) in samples {
        match code {
            0 => add_kernels(&mut profile, records, samples),
            _ => add_lines(&mut profile, records.get(Entry::Code, code)?.into(), samples),
        }
    }
    Ok(profile)
}

/// The costs of each kernel, by the id of its name.
pub(super) fn by_kernel<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> HashMap<u64, Costs> {
    let mut totals = HashMap::new();
    samples
        .into_iter()
        .for_each(|it| add(totals.entry(it.kernel).or_default(), costs_of(it.measure)));
    totals
}

/// Without source lines, a kernel has all its costs in one place.
fn add_kernels(profile: &mut Profile, records: &Records, samples: &[Sample]) {
    for (kernel, costs) in by_kernel(samples) {
        profile.add(UNKNOWN, &readable(&records.name(kernel)), 0, costs);
    }
}

fn add_lines(profile: &mut Profile, elf: Arc<[u8]>, samples: &[Sample]) {
    let listing = Listing::new(&elf, samples);
    ElfFile::new(elf.clone()).read(|debug| {
        let mut lines = HashMap::<_, Costs>::new();
        for (symbol, indices) in &listing.functions {
            let run = listing.instructions[indices.clone()].iter().filter(|it| it.counts[0] > 0);
            let first = run.clone().find_map(|it| place(debug, it.address, symbol));
            let mut last = first.unwrap_or((UNKNOWN, symbol, 0));
            for it in run {
                // An instruction without a line was merged from several, and the one before it is the best guess.
                last = place(debug, it.address, symbol).unwrap_or(last);
                add(lines.entry(last).or_default(), costs(it));
            }
        }
        for ((file, function, line), costs) in lines {
            profile.add(&tidy_path(file), &readable(function), line, costs);
        }
    });
}

/// The source line of `address`. As for a finding, it is the innermost inlined line in the user's
/// code, or else the innermost of all.
fn place<'a>(debug: &'a DebugInfo<'_>, address: u64, symbol: &'a str) -> Option<SourceLine<'a>> {
    let positions = debug.positions(address);
    let mut places = positions
        .iter()
        .filter_map(|it| it.place.map(|(file, line)| (file, it.function.unwrap_or(symbol), line)));
    places.clone().find(|it| is_users_file(&tidy_path(it.0))).or_else(|| places.next())
}

fn costs(
    &Executed { counts: [waves, active, idle], is_vector, ref traffic, .. }: &Executed,
) -> Costs {
    let [active, idle] = if is_vector { [active, idle] } else { [0; 2] };
    let mut costs = [waves, active, idle, 0, 0, 0, 0];
    traffic.iter().for_each(|&it| add(&mut costs, costs_of_traffic(it)));
    costs
}

pub(super) fn readable(symbol: &str) -> String {
    offlane_report::demangle(symbol).unwrap_or_else(|| symbol.into())
}
