//! The table of a module's kernels.
//!
//! The linker builds it, so it is complete before any constructor runs. Kernels are found by name
//! and signature, since addresses differ between the host and the device.

use std::collections::HashMap;
use std::panic::Location;

use linkme::distributed_slice;
use once_cell::sync::Lazy;

use crate::Invocation;

/// Every kernel in this executable or image.
#[distributed_slice]
pub static KERNELS: [Kernel];

/// An entry in [`KERNELS`].
#[derive(Debug)]
pub struct Kernel {
    name: fn() -> &'static str,
    signature: fn() -> String,
    pub(crate) entry: fn(&mut Invocation<'_>) -> Result<(), String>,
    location: &'static Location<'static>,
}

impl Kernel {
    /// A kernel that `entry` runs, for hosts that ask for this name and this signature.
    #[track_caller]
    pub const fn new(
        name: fn() -> &'static str,
        signature: fn() -> String,
        entry: fn(&mut Invocation<'_>) -> Result<(), String>,
    ) -> Self {
        Self { name, signature, entry, location: Location::caller() }
    }
}

/// The index in [`KERNELS`] of the kernel called `name`, if there is one.
pub(crate) fn find(name: &str, signature: &str) -> Result<Option<usize>, String> {
    static BY_NAME: Lazy<HashMap<&str, Vec<usize>>> = Lazy::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        KERNELS
            .iter()
            .enumerate()
            .for_each(|(index, kernel)| by_name.entry((kernel.name)()).or_default().push(index));
        by_name
    });
    match BY_NAME.get(name).map_or(&[][..], Vec::as_slice) {
        [] => Ok(None),
        &[index] => match (KERNELS[index].signature)() {
            ours if ours == signature => Ok(Some(index)),
            ours => Err(format!(
                "kernel `{name}` is `{signature}` in the host but `{ours}` on the device; build both from the same source"
            )),
        },
        &[first, second, ..] => {
            let (first, second) = (KERNELS[first].location, KERNELS[second].location);
            Err(format!("two kernels are named `{name}`, at {first} and {second}; rename one"))
        }
    }
}
