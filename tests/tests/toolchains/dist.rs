//! `cargo xtask dist`, moved elsewhere, and used as the manual says.

use std::fs;
use std::path::Path;
use std::process::Command;

use offlane_tests::{assert_contains, output_of};

#[test]
fn the_manuals_c_programs_build_and_are_traced_from_a_moved_dist() {
    let (root, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), tempfile::tempdir().unwrap());
    let dist =
        output_of(Command::new(env!("CARGO")).args(["xtask", "dist", "--dev"]).current_dir(&root));
    let moved = folder.path().join("moved");
    output_of(Command::new("mv").arg(dist.trim()).arg(&moved));

    let blocks = |page: &str, fence: &str| -> Vec<String> {
        let manual = fs::read_to_string(root.join("docs").join(page)).unwrap();
        manual.split(fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
    };
    let path = format!("{}/bin:{}", moved.display(), std::env::var("PATH").unwrap());
    let follow = |page| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &blocks(page, "```sh\n")[0]]).current_dir(&folder).env("PATH", &path);
        let output = output_of(shell.env_remove("LD_LIBRARY_PATH"));
        (output, fs::read_to_string(folder.path().join("trace.json")).unwrap())
    };

    for (name, source) in ["sink.c", "host.c"].iter().zip(blocks("coi-c.md", "```c\n")) {
        fs::write(folder.path().join(name), source).unwrap();
    }
    let (output, trace) = follow("coi-c.md");
    assert_eq!(output, "HELLO, DEVICE\n");
    assert_contains(trace, &[r#""cat":"kernel","name":"shout""#, r#""cat":"copy""#]);

    for name in ["primes.c", "primes.cl"] {
        fs::copy(root.join("atmi/capi/examples").join(name), folder.path().join(name)).unwrap();
    }
    let (output, trace) = follow("atmi-c.md");
    assert_eq!(output, "78498 primes up to 1000000\n");
    assert_eq!(trace.matches(r#""cat":"task","name":"cross_out""#).count(), 168);
    assert_contains(trace, &[r#""cat":"task","name":"count""#]);
}
