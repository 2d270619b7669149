//! Every check and test, the quick ones first.

use anyhow::Result;

use crate::shell::{cargo, command, run, target};
use crate::tools;

pub(crate) fn run_all() -> Result<()> {
    tools::install()?;
    run(&mut cargo(["fmt", "--all", "--check"]))?;
    run(&mut command("shellcheck", [".ci/run"]))?;
    run(&mut command(
        "cppcheck",
        [
            "--quiet",
            "--enable=warning,portability",
            "--inline-suppr",
            "--error-exitcode=1",
            "tests",
            "benches",
            "cli",
            "coi",
            "myo-shim",
        ],
    ))?;
    run(&mut cargo([
        "clippy",
        "--locked",
        "--workspace",
        "--all-targets",
        "--all-features",
        "--",
        "--deny",
        "warnings",
    ]))?;
    // This includes the doc tests, and with them the README and the guides.
    run(&mut cargo(["test", "--locked", "--features", "offlane-tests/toolchains"]))?;
    under_loom(&["clippy", "--test", "loom", "--", "--deny", "warnings"])?;
    under_loom(&["test", "--test", "loom"])?;
    run(cargo(["doc", "--locked", "--no-deps"]).env("RUSTDOCFLAGS", "--deny warnings"))
}

/// In a folder of its own, since the flag would otherwise rebuild everything twice.
fn under_loom(arguments: &[&str]) -> Result<()> {
    let mut command = cargo([arguments[0], "--locked", "--package", "offlane-channel"]);
    run(command
        .args(&arguments[1..])
        .env("RUSTFLAGS", "--cfg loom")
        .env("CARGO_TARGET_DIR", target().join("loom")))
}
