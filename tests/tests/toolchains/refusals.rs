//! Programs that must not compile, each with what rustc should say in a `.stderr` file beside it.
//!
//! Rustc is run on the libraries that the tests were built with, so nothing is compiled again.

use std::fs;
use std::path::Path;
use std::process::Command;

use offlane_tests::{build_folder, output_of};
use serde_json::Value;

use crate::cargo;

const PROGRAMS: &str = "tests/tests/toolchains/refused";

/// The arguments with which rustc finds `offload_engine` and `myo_shim`.
fn libraries() -> Vec<String> {
    let messages = output_of(&mut cargo("build --example routes --message-format=json"));
    let messages: Vec<Value> = messages.lines().map(|line| line.parse().unwrap()).collect();
    let arguments = ["offload_engine", "myo_shim"].map(|name| {
        let artifact = messages.iter().find(|message| message["target"]["name"] == name).unwrap();
        format!("--extern={name}={}", artifact["filenames"][0].as_str().unwrap())
    });
    [&arguments[..], &[format!("-Ldependency={}", build_folder("deps").display())]].concat()
}

/// The lines of `diagnostics`, without the summary and without what moves when a library is edited.
fn essence(diagnostics: &str) -> Vec<&str> {
    let summary = ["error: aborting due to", "For more information", "Some errors have detailed"];
    let lines = diagnostics.lines().map(|line| {
        let line = line.trim_start_matches(|it: char| it == ' ' || it.is_ascii_digit());
        let is_in_library = line.starts_with("--> ") && !line.contains(PROGRAMS);
        if is_in_library { line.split(':').next().unwrap() } else { line }
    });
    lines.filter(|it| !it.is_empty() && !summary.iter().any(|end| it.starts_with(end))).collect()
}

#[test]
fn wrong_signatures_and_wrong_calls_do_not_compile() {
    let (root, libraries) = (Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap(), libraries());
    let files = root.join(PROGRAMS).read_dir().unwrap();
    let mut programs: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    programs.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    assert!(programs.len() >= 8, "{programs:?}");
    for program in programs {
        let mut rustc = Command::new("rustc");
        rustc.current_dir(root).arg(program.strip_prefix(root).unwrap()).args(&libraries);
        rustc.args(["--edition=2024", "--emit=metadata", "--verbose", "--allow=dead_code"]);
        rustc.args(["--diagnostic-width=140", "--out-dir"]).arg(build_folder("refused"));
        let output = rustc.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let expected = fs::read_to_string(program.with_extension("stderr")).unwrap();
        assert!(!output.status.success(), "{program:?} compiles");
        assert!(essence(&said) == essence(&expected), "of {program:?}, rustc says:\n{said}");
    }
}
