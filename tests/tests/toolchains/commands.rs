//! The commands that the manual gives, run as written.

use offlane_tests::{assert_contains, output_of};

use crate::cargo;

/// In place of `--release`: the example is optimised, and its dependencies are built already.
const RELEASE: &str = "--config=profile.dev.package.offlane-tests.opt-level=3";

#[test]
fn the_tour_draws_survives_a_crash_and_shows_the_line_of_a_gpu_bug() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tour.png");
    let mut tour = cargo(&format!("run {RELEASE} --example tour --"));
    // Any folder of the checkout will do.
    let ended = tour.arg(&file).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs"));
    let ended = ended.output().unwrap();
    let (output, report) = (ended.stdout, String::from_utf8(ended.stderr).unwrap());
    assert!(ended.status.success(), "{report}");
    assert_contains(
        String::from_utf8(output).unwrap(),
        &["SIGSEGV at address 0xbad0", "tour.rs", "An empty launch takes", "results are right"],
    );
    assert_contains(
        report,
        &["error[out-of-bounds]", "--> tests/examples/squares.cl:4:", "4 |     if (i <= count)"],
    );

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
