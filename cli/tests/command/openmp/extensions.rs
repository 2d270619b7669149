//! What LLVM's libomptarget exports beyond the directives and routines of OpenMP.

use std::process::Command;

use offlane_tests::{assert_contains, exported_symbols, output_of};

use super::Clang;
use crate::clients::Client;

const LLVM: &str = "/usr/lib/llvm-19/lib";
const TWO_DEVICES: [(&str, &str); 1] = [("OFFLOAD_EMUL_NUM", "2")];

fn extensions() -> Client {
    Clang::V19.built(r#"cc -g -O1 -Wall -Werror "$S/extensions.c""#)
}

fn on_llvm(client: &Client, cases: &[&str]) -> String {
    let mut stock = Command::new(client.0.join("a.out"));
    output_of(stock.args(cases).env("LD_LIBRARY_PATH", LLVM).current_dir(&client.0))
}

#[test]
fn every_function_that_llvm_exports_is_ours_too() {
    let ours = exported_symbols("openmp/libofflane-openmp.so");
    let theirs = exported_symbols(&format!("{LLVM}/libomptarget.so.19.1"));
    let functions = Vec::from_iter(theirs.iter().filter(|it| it.ends_with("@@VERS1.0")));
    let missing = Vec::from_iter(functions.iter().filter(|it| !ours.contains(**it)));
    assert!(functions.len() > 70 && missing.is_empty(), "{missing:?}");
}

#[test]
fn llvms_allocators_give_memory_of_a_device_or_of_all_sides() {
    let words = ["./a.out", "shared_memory", "allocators", "interop"];
    let run = extensions().launch(&TWO_DEVICES, &words);
    run.assert_passed("shared_memory\nallocators\ninterop\n", &words[1..]);
    extensions().check(&TWO_DEVICES, &words).assert_silent();
    on_llvm(&extensions(), &words[1..3]);
}

#[test]
fn a_write_beside_shared_memory_is_found() {
    let checked = extensions().check(&[], &["./a.out", "shared_overrun"]);
    assert_eq!(checked.code, Some(66));
    assert_contains(
        checked.said,
        &["error[out-of-bounds]", "past the end of `text`", "extensions.c:"],
    );
}

#[test]
fn the_debugging_routines_tell_of_directives_copies_and_mappings() {
    let run = extensions().launch(&TWO_DEVICES, &["./a.out", "debugging"]);
    assert_contains(run.printed, &["device 1 is process ", "debugging\n"]);
    let copy = "16 bytes of `told` to 0x";
    assert_contains(
        &run.said,
        &[copy, "the directive at ", "mappings of device 1", "a count of 1"],
    );
    assert!(!run.said.contains("silent"), "{}", run.said);
}

#[test]
fn the_entry_points_of_older_compilers_launch_kernels() {
    let client = Clang::V19.built(&format!(
        r#"gcc -DIMAGE -shared -fPIC "$S/legacy.c" -o image.so
        gcc "$S/legacy.c" -L{LLVM} -Wl,-rpath-link,{LLVM},--no-as-needed -lomp -lomptarget"#
    ));
    client.launch(&[], &["./a.out"]).assert_passed("2, 42\n", &["kernel"]);
    assert_eq!(on_llvm(&client, &[]), "2, 42\n");
}
