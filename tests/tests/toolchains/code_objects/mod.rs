//! Code objects as a library reads them. The command's tests hold them to llvm-readelf.

mod compiling;
mod containers;
mod hostile;
mod loading;
mod packing;

use std::process::Command;

pub(crate) use compiling::committed;
use offlane_code_object::{CodeObject, TargetId, select};
use offlane_tests::code_objects::{ROCRAND, assembly};
use offlane_tests::{assert_fails, output_of};

fn id(text: &str) -> TargetId {
    text.parse().unwrap()
}

/// Runs a shell line in a new folder that holds `files`, and returns the file `out` that it leaves.
#[track_caller]
fn made_by(line: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-ec", line]).env("SOURCES", offlane_tests::code_objects::source(""));
    output_of(shell.current_dir(&folder));
    std::fs::read(folder.path().join("out")).unwrap()
}

#[test]
fn every_processor_has_the_name_that_llvm_readelf_gives_it() {
    let object = offlane_fuzz::object_with_notes(4, &[]);
    let numbered = |number| [&object[..48], &[number, 0], &object[50..]].concat();
    let objects: Vec<_> = (0x20..0x80).map(|it| (format!("{it:x}.o"), numbered(it))).collect();
    let files: Vec<_> = objects.iter().map(|(name, bytes)| (&**name, &**bytes)).collect();
    // Each release knows some that the other does not.
    for readelf in ["llvm-readelf-19".into(), offlane_tests::llvm_22("llvm-readelf")] {
        let flags = made_by(&format!("LC_ALL=C {readelf} -h *.o | grep Flags: > out"), &files);
        let names = str::from_utf8(&flags).unwrap().lines().map(|line| line.split(", ").nth(1));
        let known: Vec<_> =
            names.zip(&objects).filter_map(|(name, it)| Some((name?, &it.1))).collect();
        assert!(known.len() >= 48, "{}", known.len());
        for (name, bytes) in known {
            assert_eq!(CodeObject::parse(bytes).unwrap().target().to_string(), name);
        }
    }
}

#[test]
fn features_come_from_the_header_and_decide_where_code_runs() {
    let agent = id("amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-");
    for (version, built_for, runs) in [
        (3, "gfx906", true),
        (3, "gfx906:sramecc-:xnack-", false),
        (4, "gfx906:sramecc+:xnack-", true),
        (4, "gfx906:xnack+", false),
        (5, "gfx900", false),
        (6, "gfx9-generic:xnack-", true),
        (6, "gfx10-3-generic", false),
    ] {
        let bytes = assembly("s_endpgm", |it| it.version(version).architecture(built_for));
        let object = CodeObject::parse(&bytes).unwrap();
        assert_eq!((object.version(), object.target()), (version, &id(built_for)));
        assert_eq!(object.target().runs_on(&agent), runs, "{built_for}");
    }
    for text in ["", "sm_80", "gfx906:xnack", "gfx906:xnack+:xnack-"] {
        assert_fails(text.parse::<TargetId>(), &["is not a target id"]);
    }
}

#[test]
fn the_closest_object_is_chosen_and_a_miss_names_both_sides() {
    let ids = ["gfx9-generic:xnack-", "gfx906", "gfx906:xnack-", "gfx906:xnack+"].map(id);
    assert_eq!(id("gfx906:sramecc+:xnack-").choose(&ids, |it| it), Ok(&ids[2]));
    assert_eq!(id("gfx900:xnack-").choose(&ids, |it| it), Ok(&ids[0]));

    let library = std::fs::read(ROCRAND).unwrap();
    let found = select(&library, &id("gfx90a:sramecc+:xnack+")).unwrap();
    assert_eq!(found.parse().unwrap().target(), &id("gfx90a:xnack+"));
    let parts = ["gfx803", "gfx906:xnack-", "the GPU is a gfx1100", "--offload-arch=gfx1100"];
    assert_fails(select(&library, &id("gfx1100")), &parts);
}
