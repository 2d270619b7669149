//! The file of `check --json`. Programs rely on these names, so fields are only ever added.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use offlane_report::Frame;
use offlane_report::findings::{Kind, OmissionTally, Severity, Tally};
use serde::Serialize;

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Finding<'a>>,
    offloaded: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unchecked: Vec<Unchecked<'a>>,
}

#[derive(Serialize)]
struct Unchecked<'a> {
    reason: &'a str,
    count: u64,
    kernel: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    partly: bool,
    option: Option<&'a str>,
    commands: &'a BTreeSet<String>,
}

#[derive(Serialize)]
struct Finding<'a> {
    severity: Severity,
    kind: Kind,
    variable: Option<&'a str>,
    kernel: Option<&'a str>,
    count: u64,
    #[serde(flatten)]
    statement: Statement<'a>,
    notes: Vec<Statement<'a>>,
    help: Option<&'a str>,
    commands: &'a BTreeSet<String>,
}

#[derive(Serialize)]
struct Statement<'a> {
    message: String,
    file: Option<&'a str>,
    line: Option<u32>,
    stack: Vec<Call<'a>>,
}

#[derive(Serialize)]
struct Call<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
}

fn statement<'a>(message: String, place: Option<&'a Frame>, stack: &'a [Frame]) -> Statement<'a> {
    let call = |it: &'a Frame| Call {
        function: it.function.as_deref(),
        file: it.file.as_deref(),
        line: it.line,
    };
    Statement {
        message,
        file: place.and_then(|it| it.file.as_deref()),
        line: place.and_then(|it| it.line),
        stack: stack.iter().map(call).collect(),
    }
}

fn entry(Tally { finding, count, commands, .. }: &Tally) -> Finding<'_> {
    let message = match &*finding.label {
        "" => finding.message.clone(),
        label => format!("{}: {label}", finding.message),
    };
    let notes = finding.notes.iter().map(|it| statement(it.message.clone(), it.place(), &it.stack));
    Finding {
        severity: finding.kind.severity(),
        kind: finding.kind,
        variable: finding.variable.as_deref(),
        kernel: finding.kernel.as_deref(),
        count: *count,
        statement: statement(message, finding.place(), &finding.stack),
        notes: notes.collect(),
        help: finding.help.as_deref(),
        commands,
    }
}

fn unchecked(OmissionTally { omission, count, commands, .. }: &OmissionTally) -> Unchecked<'_> {
    Unchecked {
        reason: &omission.reason,
        count: *count,
        kernel: omission.kernel.as_deref(),
        file: omission.place.as_ref().map(|(file, _)| &**file),
        line: omission.place.as_ref().map(|(_, line)| *line),
        partly: omission.is_partial(),
        option: omission.option.as_deref(),
        commands,
    }
}

pub(super) fn write(
    file: File,
    tallies: &[Tally],
    omissions: &[OmissionTally],
    offloaded: bool,
) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    let unchecked = omissions.iter().map(unchecked).collect();
    let document = Document { findings: tallies.iter().map(entry).collect(), offloaded, unchecked };
    serde_json::to_writer_pretty(&mut file, &document)?;
    writeln!(file)?;
    file.flush()
}
