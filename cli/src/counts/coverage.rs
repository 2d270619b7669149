//! Computing coverage: from the active lanes of each instruction to the work-items that ran each
//! line, function and branch.
//!
//! A *copy* of a function is either its own symbol, or one place into which it was inlined. Within
//! a copy, a line has the count of its most executed instruction. The counts of a line's copies are
//! added.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use offlane_code_object::raw::has_offload_section;
use offlane_code_object::{TargetId, scan};
use offlane_profile::LaneEffect;
use offlane_report::findings::{DebugInfo, ElfFile, Position, is_users_file};
use offlane_report::records::{Entry, Records};

use super::lcov::{Coverage, FileCoverage};
use super::listing::{Executed, Listing};
use super::{Sample, Samples};
use crate::inspect::Contents;

pub(super) fn measure(records: &Records, samples: &Samples) -> io::Result<Coverage> {
    add_unloaded_code(records)?;
    let mut coverage = Coverage::default();
    for id in records.ids(Entry::Code)? {
        let samples = samples.get(&id).map_or(&[][..], Vec::as_slice);
        cover_object(&mut coverage, records.get(Entry::Code, id)?.into(), samples);
    }
    Ok(coverage)
}

/// Adds the code objects that the run's own programs and libraries have for its GPUs.
fn add_unloaded_code(records: &Records) -> io::Result<()> {
    let entries = |kind| -> io::Result<Vec<_>> {
        records.ids(kind)?.into_iter().map(|id| records.get(kind, id)).collect()
    };
    let gpus = entries(Entry::Target)?;
    let gpus: HashSet<TargetId> =
        gpus.iter().filter_map(|it| str::from_utf8(it).ok()?.parse().ok()).collect();
    let paths = entries(Entry::File)?.into_iter().map(|it| PathBuf::from(OsString::from_vec(it)));
    for path in paths.filter(|it| it.is_file() && is_users_file(&it.to_string_lossy())) {
        let Some(file) = Contents::open(&path).ok().filter(|it| has_offload_section(it)) else {
            continue;
        };
        for found in scan(&file).flatten() {
            if gpus.iter().any(|gpu| found.target().runs_on(gpu)) {
                records.add_code(found.bytes())?;
            }
        }
    }
    Ok(())
}

fn cover_object(coverage: &mut Coverage, elf: Arc<[u8]>, samples: &[Sample]) {
    let listing = Listing::new(&elf, samples);
    ElfFile::new(elf.clone()).read(|debug| {
        let mut files = HashMap::new();
        for (symbol, indices) in &listing.functions {
            for copy in copies(debug, &listing.instructions[indices.clone()]).into_values() {
                copy.add_to(&mut files, symbol);
            }
        }
        files.into_iter().for_each(|(path, file)| coverage.add(path, file));
    });
}

/// What one copy of a function has run. A place is a file and a line.
#[derive(Default)]
struct FunctionCopy<'a> {
    name: Option<&'a str>,
    /// The lanes of its first instruction that had any.
    entries: u64,
    lines: HashMap<(&'a str, u32), u64>,
    /// For each place and each branch in it, the lanes that went on to the next instruction and the
    /// lanes that did not.
    branches: HashMap<(&'a str, u32), Vec<[u64; 2]>>,
}

/// The copies within the `code` of one symbol.
fn copies<'a>(debug: &'a DebugInfo<'_>, code: &[Executed]) -> HashMap<usize, FunctionCopy<'a>> {
    let (mut copies, mut is_spilling) = (HashMap::<_, FunctionCopy<'_>>::new(), false);
    for &Executed { address, effect, counts: [_, lanes, _], lanes_after, .. } in code {
        if effect != LaneEffect::Plain {
            is_spilling = effect == LaneEffect::EnablesAll;
        }
        // An instruction that only maintains the lane mask has the line of some nearby code, so it
        // is not counted.
        if is_spilling || effect == LaneEffect::Switches {
            continue;
        }
        let (positions, mut count) = (debug.positions(address), lanes);
        for (depth, &Position { copy, function, place }) in positions.iter().enumerate() {
            // An instruction without a line was made from several, and stands for none of them.
            let Some(place) = place else { break };
            let copy = copies.entry(copy).or_default();
            copy.name = function;
            if copy.entries == 0 {
                copy.entries = lanes;
            }
            let line = copy.lines.entry(place).or_default();
            *line = count.max(*line);
            if depth == 0 && effect == LaneEffect::Decides {
                let sides = [lanes_after, lanes.saturating_sub(lanes_after)];
                copy.branches.entry(place).or_default().push(sides);
            }
            // The line of an inlined call counts each entry to the function, however often the
            // function's own lines ran.
            count = copy.entries;
        }
    }
    copies
}

impl<'a> FunctionCopy<'a> {
    /// `symbol` is that of the function that it lies in.
    fn add_to(self, files: &mut HashMap<&'a str, FileCoverage>, symbol: &str) {
        if let Some(&(file, line)) = self.lines.keys().min_by_key(|(file, line)| (line, file)) {
            let name = self.name.unwrap_or(symbol);
            files.entry(file).or_default().add_function(name, line, self.entries);
        }
        for ((file, line), count) in self.lines {
            files.entry(file).or_default().add_line(line, count);
        }
        for ((file, line), decisions) in self.branches {
            for (block, sides) in (0..).zip(decisions) {
                files.entry(file).or_default().add_branch(line, block, sides);
            }
        }
    }
}
