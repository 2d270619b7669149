//! What cargo makes of the repository: the command, each layer as a dependency, and the crates' packages.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use offlane_tests::{assert_contains, build_folder, output_of};

use crate::jobs::User;
use crate::{ROOT, VERSION, cargo};

/// Each layer, with the other layers and the `HEAVY` crates that it needs.
const LAYERS: [(&str, &[&str]); 8] = [
    ("offlane-coi", &[]),
    ("target-main", &["offlane-coi"]),
    ("offload-engine", &["offlane-coi", "target-main"]),
    ("myo-shim", &["offlane-coi", "target-main", "offload-engine"]),
    ("hsa-sys", &[]),
    ("offlane-gpu-runtime", &["hsa-sys", "iced-x86"]),
    ("atmi", &["hsa-sys", "iced-x86", "offlane-gpu-runtime"]),
    ("mpi-accel", &[]),
];

/// Crates that are slow to build, and that most layers can do without.
const HEAVY: [&str; 7] =
    ["anyhow", "clap", "criterion", "iced-x86", "offlane-link", "proptest", "tar"];

/// Between them they use every layer. Each has what it prints.
const EXAMPLES: [(&str, &str); 4] = [
    ("coi/examples/uppercase.rs", "HELLO, DEVICE"),
    ("tests/examples/chord.rs", "G was mixed at 0.10, and is heard at 0.10"),
    ("mpi-accel/examples/echo.rs", "region"),
    ("offload-engine/examples/isolate.rs", "the device is back"),
];

/// A repository with the working tree in it, committed or not.
static REPOSITORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let repository = build_folder("repository");
    let script = r#"export GIT_DIR=$0 GIT_CONFIG_GLOBAL=/dev/null; git init --quiet --bare
        git --work-tree=. add --all
        git --work-tree=. -c user.name=test -c user.email=test@localhost commit --quiet -m test ||
            git rev-parse HEAD"#;
    output_of(Command::new("sh").args(["-ec", script]).arg(&repository).current_dir(ROOT));
    repository
});

fn url() -> String {
    format!("file://{}", REPOSITORY.display())
}

/// Cargo in `folder`, which is outside the checkout. What it builds serves the other tests too.
fn cargo_in(folder: &Path, line: &str) -> Command {
    let mut cargo = cargo(line);
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", build_folder("outside"));
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo
}

/// Makes `folder` a crate that depends on `layers`, and on our own versions of other crates.
fn depend_on(folder: &Path, layers: &[&str]) {
    let lines = layers.iter().map(|name| format!("{name} = {{ git = {:?} }}\n", url()));
    let manifest = "[package]\nname = 'outside'\nedition = '2024'\n[dependencies]\n";
    fs::write(folder.join("Cargo.toml"), manifest.to_owned() + &String::from_iter(lines)).unwrap();
    fs::copy(Path::new(ROOT).join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("src/lib.rs"), "").unwrap();
}

#[test]
fn the_installed_command_carries_its_libraries() {
    let user = User::new();
    let mut install = cargo_in(user.home(), "install --debug --locked offlane --root . --git");
    // The command's own copy of the emulator runs no kernel, and optimising it takes a minute.
    let quickly = ["isa", "check"]
        .map(|name| format!("--config=profile.dev.package.offlane-{name}.opt-level=0"));
    output_of(install.arg(url()).args(quickly).env(offlane_link::CARRY, "1"));
    output_of(Command::new("chmod").args(["-R", "a+rX", "bin"]).current_dir(user.home()));
    assert_eq!(user.runs("", "ls bin"), "offlane\n");
    let lib = user.runs("bin", "offlane path lib");
    assert!(Path::new(&lib).starts_with(user.home().join(".local/share/offlane")), "{lib}");
    user.does_every_job("bin");
    let homeless = user.runs("bin", "HOME=/nonexistent offlane path lib");
    assert!(homeless.starts_with(&format!("{}/offlane-", user.home().display())), "{homeless}");
}

#[test]
fn a_layer_pulls_in_only_what_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    for (layer, needs) in LAYERS {
        depend_on(folder.path(), &[layer]);
        let tree = output_of(&mut cargo_in(folder.path(), "tree --prefix none"));
        let crates = tree.lines().filter_map(|line| line.split(' ').next());
        let is_telling =
            |name: &&str| HEAVY.contains(name) || LAYERS.iter().any(|it| it.0 == *name);
        let expected = needs.iter().copied().chain([layer]);
        assert_eq!(BTreeSet::from_iter(crates.filter(is_telling)), expected.collect());
    }
}

#[test]
fn the_layers_work_in_an_outside_crate() {
    let folder = tempfile::tempdir().unwrap();
    depend_on(folder.path(), &LAYERS.map(|(layer, _)| layer));
    // As deep as they are here, so that the kernel is where they expect it.
    let mut copy = Command::new("cp");
    copy.args(["--parents", "atmi/kernels/saxpy.hsaco"]).args(EXAMPLES.map(|(path, _)| path));
    output_of(copy.arg(folder.path()).current_dir(ROOT));
    let manifest = folder.path().join("Cargo.toml");
    let append =
        |text: &str| fs::write(&manifest, fs::read_to_string(&manifest).unwrap() + text).unwrap();
    append("tempfile = '3'\n");
    for (index, (path, printed)) in EXAMPLES.into_iter().enumerate() {
        append(&format!("[[bin]]\nname = 'program{index}'\npath = '{path}'\n"));
        let mut run = cargo_in(folder.path(), &format!("run --bin program{index}"));
        assert_contains(output_of(run.env("OFFLANE_TRACE", "trace.json")), &[printed]);
    }
    let trace = fs::read_to_string(folder.path().join("trace.json")).unwrap();
    assert_contains(trace, &[r#""name":"mix G""#, r#""name":"saxpy"#, "::loudness"]);
}

/// Cargo's own verification would build each against what an earlier run has left in its cache.
#[test]
fn the_library_crates_package_together() {
    let metadata = output_of(&mut cargo("metadata --no-deps --format-version 1"));
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let mut package = cargo_in(ROOT.as_ref(), "package --allow-dirty --locked --no-verify");
    let members = metadata["packages"].as_array().unwrap().iter();
    let libraries = members.filter(|it| it["publish"].is_null());
    let libraries = Vec::from_iter(libraries.map(|it| it["name"].as_str().unwrap()));
    output_of(package.args(libraries.iter().flat_map(|name| ["--package", name])));

    let folder = tempfile::tempdir().unwrap();
    let mut manifest =
        "[workspace]\nresolver = '3'\nmembers = ['*']\n[patch.crates-io]\n".to_owned();
    for name in libraries {
        let file = build_folder("outside").join(format!("package/{name}-{VERSION}.crate"));
        // A package's files have a fixed date, with which Cargo would reuse an earlier run's build.
        output_of(Command::new("tar").arg("-xmf").arg(file).current_dir(&folder));
        manifest += &format!("{name}.path = '{name}-{VERSION}'\n");
    }
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::copy(Path::new(ROOT).join("Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
    output_of(&mut cargo_in(folder.path(), "check --workspace"));
}

#[test]
fn another_platform_is_refused_in_a_sentence() {
    let line = "check --package offlane-channel --keep-going --target aarch64-apple-darwin";
    let refused = cargo_in(ROOT.as_ref(), line).output().unwrap();
    assert!(!refused.status.success());
    let sentence = "Offlane runs only on x86-64 Linux with glibc, and not on aarch64-apple-darwin.";
    assert_contains(String::from_utf8_lossy(&refused.stderr), &[sentence]);
}
