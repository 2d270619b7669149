//! Triton's kernels under pytest, through our Python module, with no ROCm but conda-forge's HIP.

use std::path::Path;

use offlane_tests::{assert_contains, build_folder, line_ending_with};

use crate::clients::{Client, python};

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../python");

/// Calls `start` with the variables and the words that run pytest on one `file` of the package's tests.
fn pytest<T>(
    python: &Path,
    file: &str,
    start: impl FnOnce(&Client, &[(&str, &str)], &[&str]) -> T,
) -> T {
    let cache = build_folder("triton");
    let bytecode = cache.join("bytecode");
    let variables = [
        ("TRITON_CACHE_DIR", cache.to_str().unwrap()),
        ("PYTHONPYCACHEPREFIX", bytecode.to_str().unwrap()),
    ];
    let words = [python.to_str().unwrap(), "-m", "pytest", "-q", "-pno:cacheprovider", file];
    start(&Client(PACKAGE.into()), &variables, &words)
}

#[test]
fn correct_kernels_give_numpys_results_and_no_finding() {
    let Some(python) = python() else { return };
    for option in ["--arch=gfx906", "--arch=gfx942"] {
        let checked = pytest(&python, "tests/test_kernels.py", |client, variables, words| {
            client.check(variables, &[&[option, "--strict"], words].concat())
        });
        checked.assert_silent();
    }
}

#[test]
fn an_unmasked_load_passes_its_test_and_is_reported_at_its_python_line() {
    let Some(python) = python() else { return };
    let file = "tests/test_unmasked.py";
    let run = pytest(&python, file, Client::launch);
    assert!(run.status.success() && run.kernels.contains("add_one"), "{}{}", run.printed, run.said);

    let coverage = tempfile::NamedTempFile::new().unwrap();
    let options = ["--coverage", coverage.path().to_str().unwrap()];
    let checked = pytest(&python, file, |client, variables, words| {
        client.check(variables, &[&options, words].concat())
    });
    let [finding] = &checked.findings[..] else { panic!("{}{}", checked.printed, checked.said) };
    assert_contains(&finding["file"], &[file]);
    let line = line_ending_with(&format!("python/{file}"), "# It has no mask.");
    assert_eq!(finding["line"], line);
    assert!(!checked.said.contains(".c:"), "Python's own source is shown: {}", checked.said);
    let test = format!("in test {file}::test_add_one\n");
    assert_contains(checked.said, &["0 bytes after the device allocation of 4000 bytes", &test]);

    let tracefile = std::fs::read_to_string(coverage).unwrap();
    let lines = format!("DA:{line},1024\nDA:{},", line + 1);
    assert_contains(super::counts::record(&tracefile, file), &[&lines, "FNDA:1024,add_one"]);
}

#[test]
fn matrix_cores_give_exact_products_in_each_format() {
    let Some(python) = python() else { return };
    let on_gfx942 = |client: &Client, variables: &[(&str, &str)], words: &[&str]| {
        client.check(variables, &[&["--strict", "--arch=gfx942"], words].concat())
    };
    pytest(&python, "tests/test_matrices.py", on_gfx942).assert_silent();
}
