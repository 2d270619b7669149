//! Making OpenCL's `printf` work.
//!
//! Clang 19 turns a call into writes to the printf buffer only while `printf` is undefined, and some
//! releases of the device libraries define it as a stub. So such a source is compiled in two steps,
//! and gets the libraries in the second.

use std::fs;
use std::path::{Path, PathBuf};

use crate::device_libraries::overloads_flag;
use crate::{Build, Error, toolchain};

pub(crate) const WARNING: &str = "warning: `printf` may print nothing; it needs clang 19 or later, and code object version 4 or later";

pub(crate) fn is_mentioned(inputs: &[PathBuf]) -> bool {
    inputs.iter().flat_map(fs::read).any(|text| text.windows(6).any(|word| word == b"printf"))
}

/// Compiles to `output` again, and returns whether a compiler could do it.
pub(crate) fn recompile(build: &Build, output: &Path) -> Result<bool, Error> {
    if build.chosen_version() < 4 {
        return Ok(false);
    }
    // The calls are rewritten by an optimisation pass.
    let build = build.clone().optimisation(build.optimisation.max(1));
    let intermediate = output.with_added_extension("ll");
    for clang in toolchain::compilers(build.clang.as_deref(), 6)? {
        let first = build.clone().device_libraries(false).flag("-S").flag("-emit-llvm");
        let first = overloads_flag(&clang).into_iter().fold(first, Build::flag);
        let (lowered, _) = first.run(&clang, &build.source, &[], &intermediate)?;
        let text = fs::read_to_string(&intermediate).unwrap_or_default();
        let is_done = if text.contains("!llvm.printf.fmts") {
            build.run(&clang, &intermediate, &[], output)?.0
        } else {
            // It may have been mentioned only in a comment.
            lowered && !text.contains("@printf(")
        };
        let _ = fs::remove_file(&intermediate);
        if is_done {
            return Ok(true);
        }
    }
    Ok(false)
}
