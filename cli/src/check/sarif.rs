//! The contents of the file of `check --sarif`: SARIF 2.1.0, with one run.
//!
//! Each finding is a SARIF result. Whatever went unchecked is a notification of the run's
//! invocation.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use offlane_report::Frame;
use offlane_report::findings::{Kind, OmissionTally, Tally, source_line};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::json::UNFINISHED;
use crate::result_file::{Format, Job, json_bytes};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const TOOL: &str = "Offlane";

/// Stands for the working folder.
const ROOT: &str = "%SRCROOT%";

/// The bytes of a path that a URI cannot have as they are.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Default)]
pub(super) struct Sarif {
    results: Vec<Value>,
    notifications: Vec<Value>,
    /// How many commands have begun and not finished.
    unfinished: u64,
    job: Option<Job>,
}

/// Names files as seen from the working folder.
struct Paths {
    /// The working folder in two forms: with its links resolved, and as the shell has it, which is
    /// how compilers record it.
    roots: Vec<PathBuf>,
}

impl Sarif {
    /// `nothing_checked` is the message that says that nothing was checked, and why.
    pub(super) fn new(
        tallies: &[Tally],
        omissions: &[OmissionTally],
        nothing_checked: Option<&str>,
    ) -> Self {
        let (paths, notification) =
            (Paths::new(), |text: &str| json!({"level": "warning", "message": message(text)}));
        let omissions = omissions.iter().map(|it| notification(&it.to_string()));
        Self {
            results: tallies.iter().map(|it| result(it, &paths)).collect(),
            notifications: omissions.chain(nothing_checked.map(notification)).collect(),
            ..Self::default()
        }
    }
}

impl Format for Sarif {
    const NAME: &str = "SARIF";

    fn read(file: &mut dyn BufRead) -> Option<Self> {
        let log: Value = serde_json::from_reader(file).ok()?;
        let [run] = &log["runs"].as_array()?[..] else { return None };
        let notifications = run["invocations"][0]["toolExecutionNotifications"].as_array()?;
        let notifications = notifications.iter().filter(|it| it["message"]["text"] != UNFINISHED);
        Some(Self {
            results: run["results"].as_array()?.clone(),
            notifications: notifications.cloned().collect(),
            unfinished: run["properties"]["unfinished"].as_u64()?,
            job: serde_json::from_value(run["properties"]["job"].clone()).ok()?,
        })
        .filter(|_| run["tool"]["driver"]["name"] == TOOL)
    }

    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let rules = Kind::ALL.iter().map(|kind| {
            json!({
                "id": kind.to_string(),
                "shortDescription": {"text": kind.description()},
                "defaultConfiguration": {"level": kind.severity()},
            })
        });
        let unfinished = json!({"level": "error", "message": {"text": UNFINISHED}});
        let notifications =
            self.notifications.iter().chain((self.unfinished > 0).then_some(&unfinished));
        let version = env!("CARGO_PKG_VERSION");
        let root = std::env::current_dir().map(|it| format!("file://{}", encoded(&it.join(""))));
        let roots = BTreeMap::from_iter(root.map(|uri| (ROOT, json!({"uri": uri}))));
        let run = json!({
            "tool": {"driver": {"name": TOOL, "version": version, "rules": Vec::from_iter(rules)}},
            "invocations": [{
                "executionSuccessful": self.unfinished == 0,
                "toolExecutionNotifications": Vec::from_iter(notifications),
            }],
            "originalUriBaseIds": roots,
            "columnKind": "utf16CodeUnits",
            "results": self.results,
            "properties": {"unfinished": self.unfinished, "job": self.job},
        });
        json_bytes(&json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
    }

    fn job(&mut self) -> &mut Option<Job> {
        &mut self.job
    }

    fn begin(&mut self) {
        self.unfinished += 1;
    }

    fn finish(&mut self, other: Self) {
        self.unfinished = self.unfinished.saturating_sub(1);
        self.notifications.extend(other.notifications);
        let id = |result: &Value| result["properties"]["id"].to_string();
        let indices: HashMap<_, usize> = self.results.iter().map(id).zip(0..).collect();
        for result in other.results {
            match indices.get(&id(&result)) {
                Some(&index) => merge(&mut self.results[index], &result),
                None => self.results.push(result),
            }
        }
    }
}

fn merge(result: &mut Value, repeat: &Value) {
    let counts = [&*result, repeat].map(|it| it["occurrenceCount"].as_u64().unwrap_or(1));
    result["occurrenceCount"] = counts[0].saturating_add(counts[1]).into();
    for key in ["commands", "tests"] {
        let lists = [&*result, repeat].map(|it| it["properties"][key].as_array());
        let all = lists.into_iter().flatten().flatten().filter_map(Value::as_str);
        result["properties"][key] = json!(BTreeSet::from_iter(all));
    }
}

fn result(tally: &Tally, paths: &Paths) -> Value {
    let Tally { finding, commands, tests, .. } = tally;
    let (places, facts): (Vec<_>, Vec<_>) =
        finding.notes.iter().partition(|it| it.place().is_some());
    let mut lines = vec![finding.statement()];
    lines.extend(finding.kernel.iter().map(|it| format!("in kernel {it}")));
    lines.extend(facts.iter().map(|it| it.message.clone()));
    // A reader shows a related location only if the message links to it.
    let links =
        (1..).zip(&places).map(|(id, it)| format!("[{}]({id})", escaped(&it.message, true)));
    // One test is enough to reproduce the finding, and a list of all could fill the annotation.
    let advice = tests.iter().map(|it| format!("in test {it}")).take(1).chain(finding.help.clone());
    let plain = |line: String| escaped(&line, false);
    let text = Vec::from_iter(lines.into_iter().map(plain).chain(links).chain(advice.map(plain)));

    let mut location = match finding.place() {
        Some(frame) => paths.location(frame),
        // SARIF readers refuse a result that has no file, so a finding without source lines is
        // placed in the program's file.
        None => {
            let words = commands.first().and_then(|it| shlex::split(it)).unwrap_or_default();
            let program = paths.artifact(words.first().map_or("unknown", String::as_str));
            json!({"physicalLocation": {"artifactLocation": program}})
        }
    };
    if let Some(kernel) = &finding.kernel {
        location["logicalLocations"] = json!([{"fullyQualifiedName": kernel, "kind": "function"}]);
    }
    let related = (1..).zip(&places).filter_map(|(id, note)| {
        let mut location = paths.location(note.place()?);
        (location["id"], location["message"]) = (json!(id), message(&note.message));
        Some(location)
    });
    let notes = finding.notes.iter().map(|it| (&it.message, &it.stack));
    let stacks = [(&finding.message, &finding.stack)].into_iter().chain(notes);
    let mut stacks =
        Vec::from_iter(stacks.filter(|(_, stack)| !stack.is_empty()).map(|(text, stack)| {
            let frames = stack.iter().map(|it| json!({"location": paths.location(it)}));
            json!({"message": message(text), "frames": Vec::from_iter(frames)})
        }));
    stacks.dedup();
    json!({
        "ruleId": finding.kind,
        "level": finding.kind.severity(),
        "message": {"text": text.join("\n")},
        "locations": [location],
        "relatedLocations": Vec::from_iter(related),
        "stacks": stacks,
        "partialFingerprints": {"offlane/v1": tally.fingerprint().to_string()},
        "occurrenceCount": tally.count,
        "properties": {"id": format!("{:016x}", tally.identity), "commands": commands, "tests": tests},
    })
}

fn message(text: &str) -> Value {
    json!({"text": escaped(text, false)})
}

/// In a message, braces mark an argument, and `[text](target)` is a link.
fn escaped(text: &str, is_in_link: bool) -> String {
    let text = text.replace('{', "{{").replace('}', "}}");
    match is_in_link || text.contains("](") {
        true => text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]"),
        false => text,
    }
}

fn encoded(path: &Path) -> String {
    percent_encode(path.as_os_str().as_encoded_bytes(), RESERVED).to_string()
}

impl Paths {
    fn new() -> Self {
        let here = std::env::current_dir().ok();
        let named = std::env::var_os("PWD").map(PathBuf::from);
        let named = named.filter(|it| it.is_absolute() && it.canonicalize().ok() == here);
        Self { roots: here.into_iter().chain(named).collect() }
    }

    fn artifact(&self, file: &str) -> Value {
        let path = Path::new(file.trim_start_matches("./"));
        let within = self.roots.iter().find_map(|root| path.strip_prefix(root).ok());
        match within.or(Some(path).filter(|it| it.is_relative())) {
            Some(path) => json!({"uri": encoded(path), "uriBaseId": ROOT}),
            None => json!({"uri": format!("file://{}", encoded(path))}),
        }
    }

    fn location(&self, frame: &Frame) -> Value {
        let mut location = json!({});
        if let Some(function) = &frame.function {
            location["logicalLocations"] =
                json!([{"fullyQualifiedName": function, "kind": "function"}]);
        }
        if let Some((file, line)) = frame.file.as_deref().zip(frame.line) {
            let mut region = json!({"startLine": line});
            // Compilers count columns in bytes.
            let before =
                frame.column.zip(source_line(file, line as usize)).and_then(|(at, text)| {
                    Some(text.get(..(at as usize).checked_sub(1)?)?.encode_utf16().count())
                });
            before.inspect(|before| region["startColumn"] = json!(before + 1));
            location["physicalLocation"] =
                json!({"artifactLocation": self.artifact(file), "region": region});
        }
        location
    }
}

#[test]
fn names_are_neither_links_nor_arguments() {
    assert_eq!(escaped("`a[0:n]` in {lambda()#1}", false), "`a[0:n]` in {{lambda()#1}}");
    assert_eq!(escaped("Grid::operator[](int)", false), r"Grid::operator\[\](int)");
    assert_eq!(escaped(r"`a[0:n]` \", true), r"`a\[0:n\]` \\");
}
