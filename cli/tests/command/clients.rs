//! Building unmodified programs with real compilers, and running them under the command.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;

use offlane_tests::{PATIENCE, assert_contains, build_folder, made_once, output_of, prefix};
use serde_json::Value;

use crate::OFFLANE;
use crate::tracing::events;

/// The command, where it finds this profile's libraries.
pub(crate) fn installed() -> &'static Path {
    static LINK: OnceLock<PathBuf> = OnceLock::new();
    LINK.get_or_init(|| {
        let link = prefix().join("bin/offlane");
        fs::create_dir_all(prefix().join("bin")).unwrap();
        let _ = fs::remove_file(&link);
        fs::hard_link(OFFLANE, &link).unwrap();
        link
    })
}

/// That command, with an end to a program that hangs.
pub(crate) fn offlane() -> Command {
    let mut command = Command::new("timeout");
    command.arg((5 * PATIENCE).as_secs().to_string()).arg(installed());
    command
}

/// A folder with `a.out`, which is made once for all tests and kept while its sources last.
pub(crate) struct Client(pub(crate) PathBuf);

/// How a client ran.
pub(crate) struct Run {
    pub(crate) status: ExitStatus,
    pub(crate) printed: String,
    pub(crate) said: String,
    /// The names of those that it launched, one on each line.
    pub(crate) kernels: String,
    pub(crate) copies: Vec<Value>,
}

/// How it ran under `offlane check`.
pub(crate) struct Checked {
    pub(crate) code: Option<i32>,
    pub(crate) printed: String,
    pub(crate) said: String,
    pub(crate) findings: Vec<Value>,
    pub(crate) unchecked: Vec<Value>,
}

impl Client {
    /// Runs the shell's `script` under `$OFFLANE run --gpu`, with `sources` as the folder `$S`.
    pub(crate) fn built_from(sources: &str, script: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        let files = Path::new(sources).read_dir().unwrap().map(|it| it.unwrap().path());
        (script, Vec::from_iter(files.map(|it| fs::read(it).unwrap()))).hash(&mut hasher);
        Self(made_once(&format!("clients/{:016x}", hasher.finish()), |folder| {
            let mut shell = offlane();
            shell.args(["run", "--gpu", "sh", "-ec", script]).env("S", sources);
            output_of(shell.env("OFFLANE", installed()).current_dir(folder));
        }))
    }

    /// `words` follow `offlane run`.
    pub(crate) fn launch(&self, variables: &[(&str, &str)], words: &[&str]) -> Run {
        let (mut command, trace) = (offlane(), tempfile::NamedTempFile::new().unwrap());
        command.args(["run", "--trace"]).arg(trace.path()).args(words).current_dir(&self.0);
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        let kernels = events(trace.path(), "kernel");
        let kernels = kernels.iter().map(|it| format!("{}\n", it["name"])).collect();
        Run { status: output.status, printed, said, kernels, copies: events(trace.path(), "copy") }
    }

    /// `words` follow `offlane check`.
    pub(crate) fn check(&self, variables: &[(&str, &str)], words: &[&str]) -> Checked {
        let (mut command, json) = (offlane(), tempfile::NamedTempFile::new().unwrap());
        command.args(["check", "--json"]).arg(json.path()).args(words).current_dir(&self.0);
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        let json: Value = serde_json::from_slice(&fs::read(json).unwrap()).expect(&said);
        let findings = json["findings"].as_array().unwrap().clone();
        let unchecked = json["unchecked"].as_array().cloned().unwrap_or_default();
        Checked { code: output.status.code(), printed, said, findings, unchecked }
    }
}

impl Checked {
    /// Since `check` fails a program that offloads nothing, this also shows that kernels ran.
    #[track_caller]
    pub(crate) fn assert_silent(&self) {
        assert!(self.code == Some(0) && self.findings.is_empty(), "{}{}", self.printed, self.said);
    }
}

impl Run {
    /// Asserts that it succeeded without a word from us, and launched these among its kernels.
    #[track_caller]
    pub(crate) fn assert_passed(&self, printed: &str, kernels: &[&str]) {
        assert!(self.status.success() && !self.said.contains("offlane:"), "{}", self.said);
        assert_eq!(self.printed, printed);
        assert_contains(&self.kernels, kernels);
    }
}

/// Where `cargo xtask test` installs Python, with Triton and a newer HIP.
pub(crate) fn python_folder() -> PathBuf {
    build_folder("triton").join("../../python")
}

/// That Python. If it is missing, this fails in CI, and elsewhere reports the test as skipped.
pub(crate) fn python() -> Option<PathBuf> {
    let python = python_folder().join("bin/python");
    if !python.exists() {
        offlane_tests::skip("the Python that `cargo xtask test` installs with micromamba");
        return None;
    }
    Some(python)
}
