//! Snapshots of the IR. Each file is its own input: its comments are assembled and lowered again.
//!
//! `UPDATE_EXPECT=1` rewrites them, so a new case needs only its comment.

use std::path::Path;

use expect_test::expect_file;
use offlane_arch::{GFX906, KernelAbi, WaveSize};

use super::assembled;

#[test]
fn instructions_are_lowered_as_the_snapshots_say() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/toolchains/emulator/snapshots");
    let files = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!files.is_empty());
    for file in files {
        let snapshot = std::fs::read_to_string(&file).unwrap();
        let lines = snapshot.lines().filter_map(|line| line.trim_start().strip_prefix("; "));
        let code = assembled(&Vec::from_iter(lines).join("\n"), GFX906);
        let function = code.function(0, KernelAbi::default().mode, WaveSize::Wave64);
        expect_file![file].assert_eq(&function.to_string());
    }
}
