//! Finding the C libraries and their headers. They are either embedded in the command or found
//! relative to its path, so an installation can be moved.

mod embedded;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A file that only Offlane's `lib` has.
const MARKER_FILE: &str = "lib/pkgconfig/coi_host.pc";

/// The folder that has `lib` and `include`.
pub(crate) struct Home(PathBuf);

impl Home {
    /// Unpacks the embedded libraries, if there are any. Otherwise it looks in the parent of the
    /// command's folder, and in the `dist` there.
    pub(crate) fn find() -> Result<Self> {
        if let Some(home) = embedded::unpacked() {
            return home.map(Self);
        }
        let command = std::env::current_exe().context("cannot find the command's own file")?;
        let above = command.ancestors().nth(2).unwrap_or(Path::new("/"));
        let home =
            [above.into(), above.join("dist")].into_iter().find(|it| it.join(MARKER_FILE).exists());
        home.map(Self).with_context(|| {
            format!(
                "the C libraries are not in {}; run `cargo xtask dist`, and use the command in the `bin` that it makes",
                above.join("lib").display()
            )
        })
    }

    pub(crate) fn lib(&self) -> PathBuf {
        self.0.join("lib")
    }

    /// The folder of our `libhsa-runtime64`.
    pub(crate) fn gpu(&self) -> PathBuf {
        self.lib().join("gpu")
    }

    /// The folder with a list for `rocm_agent_enumerator` under the name of each architecture.
    pub(crate) fn gpu_targets(&self) -> PathBuf {
        self.gpu().join("targets")
    }

    /// What `offlane mpi` preloads.
    pub(crate) fn mpi_library(&self) -> PathBuf {
        self.lib().join("mpi/libofflane-mpi.so.0")
    }

    /// The folder of our `libomptarget`.
    pub(crate) fn openmp(&self) -> PathBuf {
        self.lib().join("openmp")
    }

    pub(crate) fn include(&self) -> PathBuf {
        self.0.join("include")
    }
}
