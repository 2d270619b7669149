//! `cargo xtask dist`, moved elsewhere, and used as the manual says.

use std::fs;
use std::path::Path;
use std::process::Command;

use offlane_tests::{assert_contains, output_of};

#[test]
fn the_manuals_c_program_builds_and_is_traced_from_a_moved_dist() {
    let (root, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), tempfile::tempdir().unwrap());
    let dist =
        output_of(Command::new(env!("CARGO")).args(["xtask", "dist", "--dev"]).current_dir(&root));
    let moved = folder.path().join("moved");
    output_of(Command::new("mv").arg(dist.trim()).arg(&moved));

    let manual = fs::read_to_string(root.join("docs/coi-c.md")).unwrap();
    let blocks =
        |fence| manual.split(fence).skip(1).map(|rest: &str| rest.split_once("```").unwrap().0);
    for (name, source) in ["sink.c", "host.c"].iter().zip(blocks("```c\n")) {
        fs::write(folder.path().join(name), source).unwrap();
    }
    let path = format!("{}/bin:{}", moved.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-ec", blocks("```sh\n").next().unwrap()]).current_dir(&folder).env("PATH", path);
    assert_eq!(output_of(shell.env_remove("LD_LIBRARY_PATH")), "HELLO, DEVICE\n");
    let trace = fs::read_to_string(folder.path().join("trace.json")).unwrap();
    assert_contains(trace, &[r#""cat":"kernel","name":"shout""#, r#""cat":"copy""#]);
}
