//! Compiling kernels, from a build script and with `cargo xtask build-target`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use offlane_code_object::CodeObject;
use offlane_tests::code_objects::{Build, source};
use offlane_tests::{assert_contains, assert_fails, isolated, output_of};

fn project() -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("my kernels").tempdir().unwrap();
    fs::create_dir(folder.path().join("include")).unwrap();
    fs::write(folder.path().join("include/body.h"), "#warning look here\n#define BODY {}").unwrap();
    fs::write(folder.path().join("k.cl"), "#include <body.h>\n__kernel void NAME(void) BODY")
        .unwrap();
    folder
}

#[test]
fn a_build_script_tells_cargo_what_was_read_and_said() {
    let output = isolated("OUT_DIR=.", || {
        let folder = project();
        std::env::set_current_dir(&folder).unwrap();
        let object =
            Build::new("k.cl").include("include").define("NAME", "named").compile().unwrap();
        assert!(CodeObject::parse(&fs::read(object).unwrap()).unwrap().kernel("named").is_some());
    });
    let lines = ["rerun-if-changed=k.cl\n", "rerun-if-changed=include/body.h\n", "look here"];
    assert_contains(&output, &lines);
    assert_contains(&output, &["cargo::rerun-if-env-changed=OFFLANE_CLANG", "cargo::warning="]);
}

#[test]
fn a_debug_build_has_source_lines() {
    for (debug, flag, has_lines) in
        [("true", "-O2", true), ("false", "-O2", false), ("true", "-g0", false)]
    {
        let output = isolated(&format!("OUT_DIR=. DEBUG={debug} FLAG={flag}"), || {
            let folder = project();
            std::env::set_current_dir(&folder).unwrap();
            let build = Build::new("k.cl").include("include").flag(std::env::var("FLAG").unwrap());
            let mut readelf = std::process::Command::new("llvm-readelf-19");
            println!(
                "{}",
                offlane_tests::output_of(readelf.arg("-S").arg(build.compile().unwrap()))
            );
        });
        assert_eq!(output.contains(".debug_line"), has_lines, "{debug} {flag}");
    }
}

#[test]
fn what_is_missing_or_wrong_is_named_with_what_to_do() {
    isolated("PATH=/nowhere ROCM_PATH=/nowhere OFFLANE_DEVICE_LIBS=/tmp", || {
        let folder = project();
        let compile = |build: Build| build.compile_to(folder.path().join("out"));
        let build = || Build::new(source("kernels.cl"));
        assert_fails(compile(build()), &["install the packages clang-15 and lld-15"]);
        assert_fails(compile(build().version(7)), &["no code object version 7"]);
        assert_fails(compile(build().clang("cc")), &["OFFLANE_DEVICE_LIBS is \"/tmp\"", "ockl.bc"]);
        assert_fails(
            compile(build().clang("absent").device_libraries(false)),
            &["start \"absent\""],
        );
        assert_fails(compile(Build::new("absent.cl")), &["cannot read absent.cl"]);
    });
    let folder = project();
    fs::write(folder.path().join("p.cl"), r#"__kernel void k(int x) { printf("%d", x); }"#)
        .unwrap();
    let old =
        Build::new(folder.path().join("p.cl")).version(3).compile_to(folder.path().join("out"));
    assert_contains(old.unwrap().warnings, &["`printf` may print nothing"]);
    let refused = Build::new(folder.path().join("k.cl")).compile_to(folder.path().join("out"));
    assert_fails(refused, &["cannot compile", "k.cl:1:10", "'body.h' file not found"]);
}

#[test]
fn a_target_that_cannot_be_compiled_for_is_named_with_what_to_do() {
    let folder = project();
    let build = |target| Build::new(source("kernels.cl")).architecture(target);
    let compile = |build: Build| build.compile_to(folder.path().join("out"));
    assert_fails(compile(build("gfx1250")), &["do not know gfx1250", "OFFLANE_DEVICE_LIBS"]);
    assert_fails(compile(build("gfx950").clang("clang-19")), &["'gfx950'", "22 has gfx950"]);
    assert_fails(compile(build("mi300")), &["'mi300'", "Check the target's name"]);
    let atomic = folder.path().join("atomic.cl");
    fs::write(&atomic, "kernel void k(global atomic_int *n) { atomic_fetch_add(n, 1); }").unwrap();
    let linked = compile(Build::new(atomic).architecture("gfx950"));
    assert_fails(linked, &["atomic_fetch_add", "too old for this clang"]);
    assert_fails(compile(build("gfx11-generic").version(5)), &["needs code object version 6"]);
}

#[test]
fn build_target_compiles_for_each_architecture() {
    let folder = project();
    let mut xtask = Command::new(env!("CARGO"));
    xtask.args("xtask build-target --arch gfx900 --arch gfx942:xnack+ -DNAME=named".split(' '));
    xtask.args(["--code-object-version", "5", "-I"]).arg(folder.path().join("include"));
    let describe = |path: &str| {
        let bytes = fs::read(path).unwrap();
        let object = CodeObject::parse(&bytes).unwrap();
        format!("{} {} {}", object.target(), object.version(), object.kernels()[0].name)
    };
    let paths = output_of(xtask.arg(folder.path().join("k.cl")));
    let objects: Vec<_> = paths.lines().map(describe).collect();
    assert_eq!(objects, ["gfx900 5 named", "gfx942:xnack+ 5 named"]);
}

fn code_objects_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let kept = paths.filter(|it| !["target", ".git", "fuzz"].iter().any(|name| it.ends_with(name)));
    let files = kept.flat_map(|it| if it.is_dir() { code_objects_under(&it) } else { vec![it] });
    files.filter(|it| it.extension().is_some_and(|extension| extension == "hsaco")).collect()
}

pub(crate) fn committed() -> Vec<PathBuf> {
    let objects = code_objects_under(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    assert!(objects.iter().any(|object| object.ends_with("atmi/kernels/saxpy.hsaco")));
    objects
}

fn build_of_committed(source: &Path) -> Build {
    if !source.ends_with("tests/examples/squares.cl") {
        return Build::new(source).clang("clang-15");
    }
    // The tour's kernel has source lines. Their paths must be the same in every checkout.
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let build = Build::new(source).clang("clang-19").architecture("gfx942").version(5).flag("-g");
    let relative_paths = format!("-ffile-prefix-map={}/=", workspace.display());
    build.flag(relative_paths).flag("-fdebug-compilation-dir=.")
}

#[test]
fn each_committed_code_object_is_what_the_source_beside_it_compiles_to() {
    for object in committed() {
        let source =
            ["cl", "s"].map(|it| object.with_extension(it)).into_iter().find(|it| it.exists());
        let source = source.unwrap_or_else(|| panic!("{object:?} has no source beside it"));
        let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join(object.file_name().unwrap());
        build_of_committed(&source).compile_to(&fresh).unwrap();
        let is_current = fs::read(&object).unwrap() == fs::read(&fresh).unwrap();
        assert!(is_current, "run: cp {fresh:?} {object:?}");
    }
}
