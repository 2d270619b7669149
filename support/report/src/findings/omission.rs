//! What went unchecked. A pass means that the program was checked, so each of these is reported.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::render::{nearby, shorten};
use crate::{demangle, printable};

/// The summary lists no more command lines than this for one omission.
const MAX_COMMANDS: usize = 10;

/// A process, a kernel or part of a kernel that was not checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Omission {
    /// The demangled name of the kernel. Without one, it is about the process.
    pub kernel: Option<String>,
    /// Why it was not checked.
    pub reason: String,
    /// The file and line that the kernel had reached.
    pub place: Option<(String, u32)>,
    /// If only some accesses were left out to limit the cost, the option that removes that limit.
    pub option: Option<String>,
}

/// An omission, with its repeats in all processes. It displays as the summary has it.
#[derive(Debug)]
#[non_exhaustive]
pub struct OmissionTally {
    /// What was not checked.
    pub omission: Omission,
    /// How often that happened.
    pub count: u64,
    /// The command lines of the processes that had it.
    pub commands: BTreeSet<String>,
}

impl Omission {
    pub(super) fn new(kernel: Option<&str>, reason: &str, option: Option<&str>) -> Self {
        let kernel = kernel.map(|name| demangle(name).unwrap_or_else(|| name.into()));
        Self { kernel, reason: reason.into(), place: None, option: option.map(String::from) }
    }

    /// Whether only some accesses were left out, which does not fail a strict check.
    pub fn is_partial(&self) -> bool {
        self.option.is_some()
    }
}

impl fmt::Display for OmissionTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Omission { kernel, reason, place, option } = &self.omission;
        let mut line = match kernel.as_deref().map(shorten) {
            Some(kernel) if option.is_some() => format!("part of kernel {kernel}: {reason}"),
            Some(kernel) => format!("kernel {kernel}: {reason}"),
            None => reason.clone(),
        };
        if self.count > 1 {
            line += &format!(", {} times", self.count);
        }
        write!(f, "unchecked: {}", printable(&line))?;
        if let Some((file, line)) = place {
            write!(f, "\n  it was last seen at {}:{line}", printable(&nearby(file)))?;
        }
        if let Some(option) = option {
            write!(f, "\n  {option} lifts the bound")?;
        }
        for command in self.commands.iter().take(MAX_COMMANDS) {
            write!(f, "\n  in {}", printable(command))?;
        }
        match self.commands.len().saturating_sub(MAX_COMMANDS) {
            0 => Ok(()),
            more => write!(f, "\n  and in {more} more, which --json lists"),
        }
    }
}
