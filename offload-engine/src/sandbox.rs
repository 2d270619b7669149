//! What a sandboxed device may reach. `coi` enforces it.

use std::path::{Path, PathBuf};

/// Confines a device, for code that its input may take over. Give it to
/// [`DeviceBuilder::sandbox`](crate::DeviceBuilder::sandbox).
///
/// The device can open only the files that are given here. It cannot use the network, start a program,
/// or signal or trace another process, and it has none of the host's descriptors or environment.
///
/// ```
/// # use offload_engine::{Device, Sandbox, kernel};
/// #[kernel]
/// fn can_list(folder: String) -> bool {
///     std::fs::read_dir(folder).is_ok()
/// }
///
/// let device = Device::builder().sandbox(Sandbox::new().read("/usr/share")).spawn()?;
/// assert!(device.run(can_list("/usr/share".into()))?);
/// assert!(!device.run(can_list("/usr".into()))?);
/// # Ok::<(), offload_engine::Error>(())
/// ```
///
/// It needs Linux 6.2 with Landlock, and without that the device does not start. It does not limit
/// memory or CPU time, or hide which files exist, and it has had no outside audit.
/// `docs/rust/sandbox.md` has the whole of what it stops and what it does not.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sandbox {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
}

impl Sandbox {
    /// A sandbox with no files at all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the device read this file, or all that is in this folder. It must exist.
    pub fn read(mut self, path: impl AsRef<Path>) -> Self {
        self.readable.push(resolved(path.as_ref()));
        self
    }

    /// Lets the device read and write this file, or read, write, create and remove what is in this folder.
    pub fn write(mut self, path: impl AsRef<Path>) -> Self {
        self.writable.push(resolved(path.as_ref()));
        self
    }
}

/// Resolves symbolic links. That is done only once, so that a device cannot redirect a path for the
/// device that replaces it.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}
