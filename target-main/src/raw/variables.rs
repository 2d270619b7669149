//! The table of a module's variables, which the host matches with its own by name.

use linkme::distributed_slice;

/// Every variable in this executable or image.
#[distributed_slice]
pub static VARIABLES: [Variable];

/// An entry in `VARIABLES`.
#[derive(Debug)]
pub struct Variable {
    /// What the two sides know it by.
    pub name: &'static str,
    /// Gives its address and size in this process.
    pub extent: fn() -> (usize, usize),
    /// `false` if it only stands for a variable of an image, and so is not offered to hosts.
    pub defined: bool,
}

/// A variable's name, address and size.
pub type Listed<'a> = (&'a str, usize, usize);

/// This module's variables, or only those that it defines.
pub fn list(only_defined: bool) -> Vec<Listed<'static>> {
    let listed = VARIABLES.iter().filter(|variable| variable.defined || !only_defined);
    listed
        .map(|variable| (variable.name, (variable.extent)()))
        .map(|(name, (address, size))| (name, address, size))
        .collect()
}
