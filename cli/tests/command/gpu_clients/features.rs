//! HIP's textures, surfaces and cooperative launches, under `run` and under `check`.

use offlane_tests::assert_contains;

use super::Client;
use super::checked::{mark, marks};

const CORRECT: [&str; 4] =
    ["textures", "textures_of_plain_memory", "surfaces", "cooperative_launches"];

fn features() -> Client {
    Client::built(r#"hipcc -g -O2 "$S/features.hip""#)
}

#[test]
fn they_give_the_right_results_on_one_thread() {
    let run =
        features().launch(&[("OFFLANE_GPU_THREADS", "1")], &[&["./a.out"], &CORRECT[..]].concat());
    run.assert_passed(&(CORRECT.join("\n") + "\n"), &["fetch", "invert", "rotate", "gwsInit"]);
}

#[test]
fn only_the_mistakes_among_them_are_found() {
    let mistakes = ["./a.out", "missing_grid_barrier", "unwritten_array", "freed_texture"];
    let checked = features().check(&[], &mistakes);
    let [.., unwritten, freed] = &checked.findings[..] else { panic!("{}", checked.said) };
    let marks = marks("textures.hpp");
    assert_eq!([mark(unwritten, "textures.hpp")], *marks["square_unwritten"]);
    assert_eq!([mark(freed, "textures.hpp")], *marks["fetch_freed"]);
    let races = &checked.findings[..checked.findings.len() - 2];
    assert!(!races.is_empty() && races.iter().all(|it| it["kind"] == "race"), "{}", checked.said);
    let silent = features().check(&[], &[&["--strict", "./a.out"], &CORRECT[..]].concat());
    silent.assert_silent();
}

#[test]
fn a_grid_barrier_that_cannot_be_passed_is_reported() {
    let checked = features()
        .check(&[("OFFLANE_CHECK_PATIENCE", "0.1")], &["./a.out", "skipped_grid_barrier"]);
    assert_contains(checked.said, &["error[hang]", "grid.sync();"]);
    let run = features().launch(&[], &["./a.out", "ordinary_launch"]);
    assert!(!run.status.success());
    assert_contains(run.said, &["in kernel rotate(", "needs a cooperative launch"]);
}
