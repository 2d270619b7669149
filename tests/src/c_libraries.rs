//! Offlane's C libraries, built for tests, and compiling programs against them.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use offlane_link::Workspace;

/// A folder called `name` beside this profile's executables. It lasts from one run to the next.
pub fn build_folder(name: &str) -> PathBuf {
    let executable = std::env::current_exe().expect("a path");
    let profile = executable.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    let folder = profile.expect("a folder").join(name);
    std::fs::create_dir_all(&folder).expect("a writable target folder");
    folder
}

/// A folder with `lib` and `include` as `cargo xtask dist` has them, in this test's own profile.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let prefix = build_folder("dist");
        // Another test process may be at it too.
        let turn = File::open(&prefix).expect("a folder");
        turn.lock().expect("a lock");
        let workspace = Workspace {
            root: concat!(env!("CARGO_MANIFEST_DIR"), "/..").into(),
            release: !cfg!(debug_assertions),
            target_dir: prefix.ancestors().nth(2).expect("cargo's folder").into(),
        };
        let built = workspace.build(&[]).expect("the C libraries should build");
        offlane_link::lay_out(&workspace, &built, &prefix).expect("the C libraries should link");
        prefix
    })
}

/// The public symbols of a shared library, with their versions. A relative path is in the
/// [`prefix`]'s `lib`.
pub fn exported_symbols(library: &str) -> BTreeSet<String> {
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only"]).arg(prefix().join("lib").join(library));
    let table = crate::output_of(&mut nm);
    // A version's own name is listed as an absolute symbol.
    let public =
        table.lines().filter(|it| !it.contains(" A ") && !it.ends_with("@OFFLANE_PRIVATE"));
    public.filter_map(|line| line.rsplit(' ').next()).map(String::from).collect()
}

/// Runs `command` and its devices under valgrind, which must find no error and no leak in any.
pub fn assert_clean_under_valgrind(command: &Command) {
    const VALGRIND: &str = "valgrind -q --log-fd=1 --leak-check=full --show-leak-kinds=definite";
    let mut checked = Command::new("env");
    checked.args(VALGRIND.split(' ')).arg(command.get_program()).args(command.get_args());
    checked.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    checked.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    let log = crate::output_of(checked.env("OFFLOAD_EMUL_RUN", VALGRIND));
    // A device that dies with its host has no status to fail with.
    assert!(!log.lines().any(|line| line.starts_with("==")), "{log}");
}

/// A strict C compiler that writes `output`, runs in `tests/c`, and finds what is in the [`prefix`].
pub fn c_compiler(output: &Path) -> Command {
    let (mut compiler, prefix) = (Command::new("cc"), prefix().display());
    compiler
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/c"))
        .args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread"])
        .args([
            format!("-I{prefix}/include"),
            format!("-L{prefix}/lib"),
            format!("-Wl,-rpath,{prefix}/lib"),
        ])
        .arg("-o")
        .arg(output);
    compiler
}
