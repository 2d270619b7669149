//! `check --write-suppressions`: a line for each finding, which hides that finding and no other.
//!
//! Lines are only ever added to the file, so it keeps what its user has written, and MPI ranks can
//! share it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use offlane_report::findings::{Suppression, Tally};
use offlane_report::{Output, OutputFile};

use crate::result_file::Destination;

const HEADING: &str = "# Findings that `offlane check --suppressions` accepts. Remove a line when its bug is mended.\n";

pub(super) struct Baseline(Destination);

impl Baseline {
    /// Refuses a file that holds anything but suppressions.
    pub(super) fn open(destination: Destination) -> Result<Self> {
        if let Output::File(file) = &destination.output {
            let old = file.lock().and_then(|locked| read(file, &locked));
            old.with_context(|| destination.unwritable())?;
        }
        Ok(Self(destination))
    }

    pub(super) fn add(mut self, tallies: &[Tally]) -> Result<()> {
        let written = match &mut self.0.output {
            Output::Stream(stream) => stream.write_all(&extended(Vec::new(), &[], tallies)),
            Output::File(file) => file.lock().and_then(|locked| {
                let (text, known) = read(file, &locked)?;
                let text = extended(text, &known, tallies);
                file.replace(&locked, |out| out.write_all(&text))
            }),
        };
        written.with_context(|| self.0.unwritable())
    }
}

fn read(file: &OutputFile, mut locked: &File) -> io::Result<(Vec<u8>, Vec<Suppression>)> {
    let mut text = Vec::new();
    locked.read_to_end(&mut text)?;
    let known = Suppression::parse_all(&text, file.path()).map_err(|reason| {
        io::Error::other(format!("it holds something other than suppressions: {reason}"))
    })?;
    Ok((text, known))
}

/// `text`, and then a line for each of `tallies` that is not `known`, in the order of their places.
fn extended(mut text: Vec<u8>, known: &[Suppression], tallies: &[Tally]) -> Vec<u8> {
    let mut lines = BTreeMap::new();
    for tally in tallies {
        let (finding, kind) = (&tally.finding, tally.finding.kind);
        let place = finding.place().map(|it| (&it.file, it.line));
        for &fingerprint in &tally.fingerprints {
            let line = format!("{kind}: @{fingerprint}  # {}\n", finding.headline());
            lines.entry(fingerprint.to_string()).or_insert((place, line));
        }
    }
    known.iter().filter_map(Suppression::fingerprint).for_each(|it| _ = lines.remove(it));
    let mut lines = Vec::from_iter(lines.into_values());
    lines.sort_unstable();
    match text.last() {
        None => text.extend(HEADING.as_bytes()),
        Some(b'\n') => {}
        Some(_) => text.push(b'\n'),
    }
    text.extend(lines.iter().flat_map(|(_, line)| line.as_bytes()));
    text
}
