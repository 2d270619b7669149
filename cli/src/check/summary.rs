//! The summary that `check` prints at its end: a row for each source location with findings, and
//! the tests or commands that had them.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write as _;
use std::io::{self, Write};

use offlane_report::findings::{Policy, Severity, Suppression, Tally};
use offlane_report::{printable, tell};

/// A row lists no more tests than this, and no more command lines.
const MOST_NAMES: usize = 5;

/// The findings that have one headline.
#[derive(Default)]
struct Row<'a> {
    headline: String,
    count: u64,
    tests: BTreeSet<&'a String>,
    commands: BTreeSet<&'a String>,
}

/// Prints the summary. A clean run prints nothing.
pub(super) fn summarise(shown: &[Tally], hidden: &[Tally], policy: &Policy) {
    for tally in shown.iter().filter(|it| !it.was_shown) {
        let _ = writeln!(io::stderr(), "{}\n", tally.finding);
    }
    if shown.is_empty() && hidden.is_empty() {
        return;
    }
    let count = |severity| {
        let count = shown.iter().filter(|it| it.finding.kind.severity() == severity).count();
        format!("{count} {severity}{}", if count == 1 { "" } else { "s" })
    };
    let mut summary = format!("{} and {}", count(Severity::Error), count(Severity::Warning));
    for Row { headline, count, tests, commands } in rows(shown) {
        let times = if count > 1 { format!(", {count} times") } else { String::new() };
        let _ = write!(summary, "\n  {headline}{times}");
        list(&mut summary, "in test", &tests);
        list(&mut summary, "in", &commands);
    }
    // `--write-suppressions` writes a line for each finding, so those lines are counted together.
    let mut counts = Vec::<(&str, usize)>::new();
    let mut indices = Vec::from_iter(hidden.iter().filter_map(|it| it.suppressed_by));
    indices.sort_unstable();
    for suppression @ Suppression { origin, .. } in
        indices.iter().map(|&it| &policy.suppressions[it])
    {
        let file = origin.rsplit_once(':').filter(|_| suppression.fingerprint().is_some());
        let origin = file.map_or(&**origin, |(file, _)| file);
        match counts.last_mut().filter(|(last, _)| *last == origin) {
            Some((_, count)) => *count += 1,
            None => counts.push((origin, 1)),
        }
    }
    for (origin, count) in counts {
        let _ = write!(summary, "\n  {count} suppressed by {origin}");
    }
    tell(summary);
}

/// In the order of their first appearance.
fn rows(tallies: &[Tally]) -> Vec<Row<'_>> {
    let (mut rows, mut indices) = (Vec::new(), HashMap::new());
    for tally in tallies {
        let index = *indices.entry(tally.finding.headline()).or_insert_with_key(|headline| {
            rows.push(Row { headline: headline.clone(), ..Row::default() });
            rows.len() - 1
        });
        let row = &mut rows[index];
        row.count = row.count.saturating_add(tally.count);
        row.tests.extend(&tally.tests);
        row.commands.extend(&tally.commands);
    }
    rows
}

fn list(summary: &mut String, label: &str, names: &BTreeSet<&String>) {
    for name in names.iter().take(MOST_NAMES) {
        let _ = write!(summary, "\n    {label} {}", printable(name));
    }
    if let more @ 1.. = names.len().saturating_sub(MOST_NAMES) {
        let _ = write!(summary, "\n    and in {more} more, which --json lists");
    }
}
