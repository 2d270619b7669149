//! The commands that the manual gives, run as written.

use std::process::Command;

use offlane_tests::{assert_contains, output_of};

fn cargo(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(line.split(' ')).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    command
}

#[test]
fn the_tour_renders_reports_and_measures() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tour.png");
    let output = output_of(cargo("run --release --example tour --").arg(&file));
    assert_contains(output, &["SIGSEGV at address 0xbad0", "tour.rs", "An empty launch takes"]);

    let mut reader =
        png::Decoder::new(std::io::Cursor::new(std::fs::read(file).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    assert_eq!(reader.next_frame(&mut pixels).unwrap().width, 1600);
    assert!(
        pixels.chunks(3).collect::<std::collections::HashSet<_>>().len() > 100,
        "the picture is blank"
    );
}

#[test]
fn what_build_target_prints_runs_the_image_example() {
    let paths = output_of(&mut cargo("xtask build-target --target x86_64-unknown-linux-gnu"));
    assert_contains(
        &paths,
        &["x86_64-unknown-linux-gnu/debug/offlane-device\n", "libfilters.so\n"],
    );
    let output = output_of(cargo("run --example image --").args(paths.lines()));
    assert_contains(
        output,
        &["range Some((-900, 900))", "after:  [3, 4, 4, 5, 6, 7, 6, 7], range Some((3, 7))"],
    );

    let refused = cargo("xtask build-target coi").output().unwrap();
    assert!(!refused.status.success());
    assert_contains(String::from_utf8_lossy(&refused.stderr), &["`coi` is not an image", "cdylib"]);
}

#[test]
fn the_coi_example_runs() {
    assert_eq!(output_of(&mut cargo("run --example uppercase")), "HELLO, DEVICE\n");
}
