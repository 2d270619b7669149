//! Every check and test, the quick ones first, and then how long each took.

use std::num::NonZero;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, ensure};

use crate::shell::{cargo, command, root, run, target};
use crate::tools;

/// The folders that hold C and C++.
const C_FOLDERS: &[&str] =
    &["tests", "benches", "cli", "coi", "myo-shim", "atmi", "offload-engine"];

const SHELL_SCRIPTS: &[&str] = &[
    ".ci/run",
    ".github/action.sh",
    "tests/mpi/containers",
    "tests/mpi/guest-init",
    "tests/mpi/guests",
];

pub(crate) fn run_all() -> Result<()> {
    let start = Instant::now();
    tools::install(&[])?;
    // Python comes from conda-forge, through a program that Debian does not have.
    let has_python = env::var_os("CI").is_some() || tools::can_install_python();
    if has_python {
        tools::install_python()?;
    }
    let mut times = vec![("installing", start.elapsed())];
    // A run takes minutes, so one failure should not hide the next.
    let mut failed = Vec::new();
    for (name, mut command) in has_python.then(python_steps).into_iter().flatten().chain(steps()) {
        let start = Instant::now();
        if let Err(error) = run(&mut command) {
            eprintln!("{error:#}");
            failed.push(name);
        }
        times.push((name, start.elapsed()));
    }
    times.push(("in all", times.iter().map(|(_, time)| time).sum::<Duration>()));
    for (name, time) in times {
        eprintln!("{:>6.0} s  {name}", time.as_secs_f64());
    }
    if !has_python {
        eprintln!(
            "SKIPPED: Triton's tests, the checks of SARIF and YAML against their schemas, and {}. \
             To run them too, put micromamba on the PATH.",
            Vec::from_iter(python_steps().iter().map(|(name, _)| *name)).join(", ")
        );
    }
    ensure!(failed.is_empty(), "these steps failed: {}", failed.join(", "));
    Ok(())
}

/// The linters that [`tools::install_python`] installs.
fn python_steps() -> Vec<(&'static str, Command)> {
    let ruff = |task: &[&str]| {
        let mut ruff = command(tools::python_tool("ruff"), task);
        ruff.args(["--no-cache", "--config=python/pyproject.toml", "python", "tests/clients"]);
        ruff.arg("benches/python");
        ruff
    };
    let mut mypy = command(tools::python_tool("mypy"), ["--cache-dir"]);
    mypy.arg(target().join("mypy")).current_dir(root().join("python"));
    vec![
        ("actionlint", command(tools::python_tool("actionlint"), ["-oneline"])),
        ("ruff's format", ruff(&["format", "--check"])),
        ("ruff", ruff(&["check"])),
        ("mypy", mypy),
    ]
}

fn steps() -> Vec<(&'static str, Command)> {
    let mut cppcheck = command("cppcheck", C_FOLDERS);
    cppcheck.args(["--quiet", "--enable=warning,portability", "--inline-suppr"]);
    cppcheck.arg("--error-exitcode=1");
    // The same packages and features for both, so that they share what was checked.
    let everything = ["--locked", "--workspace", "--all-features"];
    let mut clippy = cargo(["clippy", "--all-targets"]);
    clippy.args(everything).args(["--", "--deny", "warnings"]);
    let mut doc = cargo(["doc", "--no-deps"]);
    doc.args(everything).env("RUSTDOCFLAGS", "--deny warnings");
    vec![
        ("rustfmt", cargo(["fmt", "--all", "--check"])),
        ("shellcheck", command("shellcheck", SHELL_SCRIPTS)),
        ("pyflakes", command("pyflakes3", ["tests"])),
        ("cppcheck", cppcheck),
        ("clippy", clippy),
        ("building the tests", tests("--no-run")),
        // This includes the doc tests, and with them the README and the guides.
        ("running the tests", tests("--no-fail-fast")),
        ("loom", loom()),
        ("documentation", doc),
    ]
}

fn tests(mode: &str) -> Command {
    let features = "offlane-tests/toolchains,offlane/toolchains";
    let mut tests = cargo(["test", mode, "--locked", "--features", features]);
    // Most tests spend their time waiting for another process.
    if env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        tests.env("RUST_TEST_THREADS", (cores + 2).to_string());
    }
    tests
}

/// The loom tests are built in a folder of their own, since `--cfg loom` would otherwise rebuild
/// everything twice. Clippy's driver compiles our crates, which spares a second pass over loom's
/// dependencies.
fn loom() -> Command {
    let mut loom = cargo(["test", "--locked", "--package", "offlane-channel", "--test", "loom"]);
    loom.env("RUSTFLAGS", "--cfg loom --deny warnings")
        .env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver")
        .env("CARGO_TARGET_DIR", target().join("loom"));
    loom
}
