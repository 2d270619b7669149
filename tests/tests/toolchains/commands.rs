//! The commands that the manual gives, run as written.

use offlane_tests::{assert_contains, output_of};

use crate::cargo;

/// In place of `--release`: our crates as that builds them, on dependencies that are built already.
const RELEASE: &str = concat!(
    "--config=profile.dev.opt-level=3 --config=profile.dev.debug='line-tables-only' ",
    "--config=profile.dev.debug-assertions=false --config=profile.dev.overflow-checks=false ",
    "--config=profile.dev.package.'*'.opt-level=0 ",
    "--config=profile.dev.package.'*'.debug-assertions=true ",
    "--config=profile.dev.package.'*'.overflow-checks=true",
);

#[test]
fn the_tour_renders_reports_and_measures() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tour.png");
    let output = output_of(cargo(&format!("run {RELEASE} --example tour --")).arg(&file));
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
    let paths = output_of(&mut cargo("xtask build-target"));
    assert_contains(&paths, &["debug/offlane-device\n", "libfilters.so\n"]);
    let output = output_of(cargo("run --example image --").args(paths.lines()));
    assert_contains(
        output,
        &["range Some((-900, 900))", "after:  [3, 4, 4, 5, 6, 7, 6, 7], range Some((3, 7))"],
    );
}

#[test]
fn build_target_wants_an_image_and_hands_its_triple_to_rustc() {
    for (words, said) in [
        ("coi", ["`coi` is not an image", "cdylib"]),
        ("--target k1om-mpss-linux", ["target specification", "\"k1om-mpss-linux\""]),
    ] {
        let refused = cargo(&format!("xtask build-target {words}")).output().unwrap();
        assert!(!refused.status.success());
        assert_contains(String::from_utf8_lossy(&refused.stderr), &said);
    }
}

#[test]
fn the_coi_example_runs() {
    assert_eq!(output_of(&mut cargo("run --example uppercase")), "HELLO, DEVICE\n");
}
