//! Stack frames, and how a list of them is shown.

use std::fmt;

/// One function on a stack. An inlined function is a frame of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "findings", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Frame {
    /// The address of the instruction, in the process that it ran in.
    pub address: u64,
    /// The demangled name of the function.
    pub function: Option<String>,
    /// The source file, if there is debug information.
    pub file: Option<String>,
    /// The line in `file`.
    pub line: Option<u32>,
    /// The byte in that line, from 1.
    pub column: Option<u32>,
    /// The file name of the executable or library.
    pub module: Option<String>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => f.write_str(function)?,
            None => write!(f, "{:#x}", self.address)?,
        }
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => write!(f, " at {file}:{line}"),
            (_, _, Some(module)) => write!(f, " in {module}"),
            _ => Ok(()),
        }
    }
}

/// Displays frames, innermost first and each on a new line, with recursion folded.
#[derive(Clone, Copy, Debug)]
pub struct Backtrace<'a>(pub &'a [Frame]);

impl fmt::Display for Backtrace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut depth = 0;
        for run in self.0.chunk_by(PartialEq::eq) {
            write!(f, "\n{depth:4}: {}", run[0])?;
            if run.len() > 1 {
                write!(f, " ({} times)", run.len())?;
            }
            depth += run.len();
        }
        Ok(())
    }
}

#[test]
fn frames_show_the_best_that_is_known_and_recursion_is_folded() {
    let bare = Frame { address: 0x10, ..Frame::default() };
    let named =
        Frame { function: Some("f".into()), module: Some("libf.so".into()), ..bare.clone() };
    let located = Frame { file: Some("f.c".into()), line: Some(3), ..named.clone() };
    assert_eq!(
        Backtrace(&[bare, located.clone(), located, named]).to_string(),
        "\n   0: 0x10\n   1: f at f.c:3 (2 times)\n   3: f in libf.so",
    );
}
