//! Debian's clang 22, unpacked into cargo's folder: its OpenMP cannot be installed beside clang 19's.

use std::process::Command;

use crate::{made_once, output_of};

const PACKAGES: [&str; 9] = [
    "clang-22",
    "clang-tools-22",
    "libclang-common-22-dev",
    "libclang-cpp22",
    "libllvm22",
    "liboffload-22",
    "liboffload-22-dev",
    "libomp-22-dev",
    "llvm-22",
];

/// Both releases use the system's `libomp`, as they would if installed.
const UNPACK: &str = r#"apt-get -qq download "$@"
    for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
    ln -sf /usr/lib/x86_64-linux-gnu/libomp.so.5 usr/lib/x86_64-linux-gnu"#;

/// The start of a shell line that runs it.
pub fn clang_22() -> String {
    llvm_22("clang")
}

/// The same for another `tool` of that release.
pub fn llvm_22(tool: &str) -> String {
    let root = made_once("clang-22", |folder| {
        output_of(
            Command::new("sh").args(["-ec", UNPACK, "sh"]).args(PACKAGES).current_dir(folder),
        );
    });
    let root = root.display();
    format!("LD_LIBRARY_PATH='{root}/usr/lib/x86_64-linux-gnu' '{root}/usr/lib/llvm-22/bin/{tool}'")
}
