//! Unmodified programs on the emulated GPU, with the compilers and runtimes that Debian ships.
//!
//! OpenMP and OpenACC fall back to the host and still print the right results, so every test also
//! looks for its kernels in the trace.

mod checked;
pub(crate) mod directives;
pub(crate) mod hip;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;

use offlane_tests::{PATIENCE, assert_contains, made_once, output_of, prefix};

use crate::OFFLANE;
use crate::tracing::events;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

/// The command, where it finds this profile's libraries.
fn installed() -> &'static Path {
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
struct Run {
    status: ExitStatus,
    printed: String,
    said: String,
    /// The names of those that it launched, one on each line.
    kernels: String,
    copies: Vec<serde_json::Value>,
}

impl Client {
    /// Runs the shell's `script` under `$OFFLANE run --gpu`, with the sources in the folder `$S`.
    fn built(script: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        let sources = Path::new(SOURCES).read_dir().unwrap().map(|it| it.unwrap().path());
        (script, Vec::from_iter(sources.map(|it| fs::read(it).unwrap()))).hash(&mut hasher);
        Self(made_once(&format!("clients/{:016x}", hasher.finish()), |folder| {
            let mut shell = offlane();
            shell.args(["run", "--gpu", "sh", "-ec", script]).env("S", SOURCES);
            output_of(shell.env("OFFLANE", installed()).current_dir(folder));
        }))
    }

    /// `words` follow `offlane run`.
    fn launch(&self, variables: &[(&str, &str)], words: &[&str]) -> Run {
        let (mut command, trace) = (offlane(), tempfile::NamedTempFile::new().unwrap());
        command.args(["run", "--trace"]).arg(trace.path()).args(words).current_dir(&self.0);
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        let kernels = events(trace.path(), "kernel");
        let kernels = kernels.iter().map(|it| format!("{}\n", it["name"])).collect();
        Run { status: output.status, printed, said, kernels, copies: events(trace.path(), "copy") }
    }
}

impl Run {
    /// Asserts that it succeeded without a word from us, and launched these among its kernels.
    #[track_caller]
    fn assert_passed(&self, printed: &str, kernels: &[&str]) {
        assert!(self.status.success() && !self.said.contains("offlane:"), "{}", self.said);
        assert_eq!(self.printed, printed);
        assert_contains(&self.kernels, kernels);
    }
}
