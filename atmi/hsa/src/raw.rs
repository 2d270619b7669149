//! What `atmi` needs beyond the stable interface. It may change in any release.

use crate::Variable;

/// Unstable methods of [`Executable`](crate::Executable).
pub trait ExecutableExt {
    /// A variable that the loader does not show.
    ///
    /// # Safety
    /// Its bytes must lie in this executable's image.
    unsafe fn variable_at(&self, name: &str, address: u64, size: usize) -> Variable;
}
