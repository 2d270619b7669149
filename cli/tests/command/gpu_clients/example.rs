//! The worked example of `docs/gpu/ci.md`, through the script of the GitHub Action.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use offlane_tests::{assert_contains, output_of};
use serde_json::json;
use tempfile::TempDir;

use super::Client;
use super::counts::{genhtml, record};
use super::sarif::{check_schema, valid_run};
use crate::clients::installed;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/hip");

/// What a runner gives the steps of an action.
struct Runner(TempDir);

impl Runner {
    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn step(&self, name: &str) -> Command {
        let added = fs::read_to_string(self.file("path")).unwrap_or_default().replace('\n', ":");
        let mut step = Command::new(Path::new(ROOT).join(".github/action.sh"));
        step.arg(name).env("PATH", format!("{added}{}:/usr/bin:/bin", self.0.path().display()));
        step.env("RUNNER_TEMP", self.0.path()).env("GITHUB_ACTION_PATH", ROOT);
        step.env("GITHUB_OUTPUT", self.file("output")).env("GITHUB_PATH", self.file("path"));
        step
    }

    fn output(&self, name: &str) -> PathBuf {
        let outputs = fs::read_to_string(self.file("output")).unwrap();
        outputs.lines().rev().find_map(|it| it.strip_prefix(&format!("{name}="))).unwrap().into()
    }
}

#[test]
fn the_action_installs_checks_and_keeps_the_findings_and_the_coverage() {
    let build = Client::built_from(
        EXAMPLE,
        r#"cmake -S "$S" -B . -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS="-g -O0"; cmake --build ."#,
    );
    let runner = Runner(TempDir::new().unwrap());
    // The installation's own tests run the real `cargo install`, which takes minutes.
    let cargo = format!(
        "#!/bin/sh -e\ntest -f \"$4/Cargo.toml\"; mkdir -p \"$6/bin\"; ln -s {:?} \"$6/bin\"\n",
        installed()
    );
    fs::write(runner.file("cargo"), cargo).unwrap();
    fs::set_permissions(runner.file("cargo"), PermissionsExt::from_mode(0o755)).unwrap();
    for step in ["locate", "install", "install"] {
        output_of(&mut runner.step(step));
    }
    assert!(runner.output("folder").join("bin/offlane").exists());

    let mut check = runner.step("check");
    check
        .env("ACTION_RUN", "echo \"$OFFLANE_GPU_ARCH\" >&2\nctest --test-dir \"$BUILD\"")
        .env("BUILD", &build.0);
    check
        .env("ACTION_ARCH", "gfx906")
        .env("ACTION_OPTIONS", "--strict\n--kernels * --kernels $(exit)");
    let summary = "warning[race] at filters.hip:24\n    in ";
    crate::assert_ends(check.current_dir(EXAMPLE), 66, &["gfx906\n", summary, "filters smooths"]);
    crate::assert_ends(check.env("ACTION_ARCH", "").env("ACTION_OPTIONS", ""), 0, &[summary]);

    let result = &valid_run(&runner.output("sarif"))["results"][0];
    for (key, line) in [("locations", 24), ("relatedLocations", 26)] {
        let place = &result[key][0]["physicalLocation"];
        assert_eq!(
            place["artifactLocation"],
            json!({"uri": "filters.hip", "uriBaseId": "%SRCROOT%"})
        );
        assert_eq!(place["region"]["startLine"], line);
    }

    // Of 128 work-items, 100 have a sample, and 24 of those are too loud. None is too low.
    let tracefile = fs::read_to_string(runner.output("coverage")).unwrap();
    let lines = "DA:8,100 DA:9,24 DA:10,76 DA:11,0 DA:12,76 DA:17,128 DA:18,100 DA:26,127 DA:30,0 \
                 BRDA:17,0,0,100 BRDA:17,0,1,28 FNDA:100,_Z7limitedii FNDA:0,_Z7amplifyPii";
    let counted = Vec::from_iter(record(&tracefile, "filters.hip").lines());
    assert!(lines.split(' ').all(|it| counted.contains(&it)), "{tracefile}");
    assert_contains(genhtml(&runner.output("coverage")), &["(3 of 4 functions)"]);
}

#[test]
fn the_action_and_the_gitlab_job_follow_their_schemas() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/gpu/ci.md")).unwrap();
    let (_, job) = page.split_once("```yaml\n# .gitlab-ci.yml").unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".yml").unwrap();
    fs::write(&file, job.split("```").next().unwrap()).unwrap();
    check_schema(["--builtin-schema", "vendor.gitlab-ci"], file.path());
    check_schema(
        ["--builtin-schema", "vendor.github-actions"],
        &Path::new(ROOT).join("action.yml"),
    );
}
