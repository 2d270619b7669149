//! The variables by which the command has processes record what their kernels do.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::variable::Variable;

/// Set by `run` and `check`: names the folder in which processes say how far their kernels have got.
pub const LAUNCHES: &str = "OFFLANE_LAUNCHES";

/// Set by `--coverage`, `--profile` and `--report` to a [`Counted::setting`].
pub const COUNTS: &str = "OFFLANE_COUNTS";

/// What counts are wanted for. With neither, they are only for the totals of kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counted {
    /// For coverage, which needs the lines of all code.
    pub coverage: bool,
    /// For a profile, which needs lines and accesses.
    pub profile: bool,
}

impl Counted {
    /// The value that asks for these counts in `folder`: a digit for each field, and then the path.
    pub fn setting(self, folder: &Path) -> OsString {
        let mut value =
            OsString::from(format!("{}{}", u8::from(self.coverage), u8::from(self.profile)));
        value.push(folder);
        value
    }
}

/// See [`LAUNCHES`].
pub fn launches_folder() -> Option<PathBuf> {
    Variable::read(LAUNCHES).trimmed().map(PathBuf::from)
}

/// See [`COUNTS`].
pub fn counts() -> Option<(PathBuf, Counted)> {
    let value = Variable::read(COUNTS).trimmed()?;
    let ([coverage, profile], folder) = value.as_bytes().split_first_chunk()?;
    let wanted = Counted { coverage: *coverage == b'1', profile: *profile == b'1' };
    Some((OsStr::from_bytes(folder).into(), wanted))
}
