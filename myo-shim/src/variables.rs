//! Shared variables: values that every process can find by name.

#![allow(unsafe_code)]

use std::hash::BuildHasher;
use std::mem::ManuallyDrop;

use foldhash::fast::FixedState;
use offload_engine::raw::describe_state;

use crate::argument::layout_of;
use crate::directory::{Entry, Kind};
use crate::{Error, Heap, Result, Shareable, Shared};

/// A digest of a type's name, with its modules, and of its layout. The contract of `Heap::open`
/// rules out two types that agree in both.
pub(crate) fn fingerprint<T>() -> u64 {
    FixedState::default().hash_one((std::any::type_name::<T>(), layout_of::<T>()))
}

impl Heap {
    /// Makes `value` known to the host and to every device, now and later, as `name`.
    ///
    /// Any process may do this. The value then lives as long as the heap. If it is ever
    /// [poisoned](Shared::is_poisoned), another of its type can be registered in its place.
    pub fn register_variable<T: Shareable>(self, name: &str, value: &Shared<T>) -> Result<()> {
        let loan = value.lend()?;
        let contents = [loan as u64, fingerprint::<T>()];
        let outcome =
            match self.0.header.directory.intern(Kind::Variable, name.as_bytes(), contents) {
                Ok((_, true)) => return Ok(()),
                Ok((entry, false)) if self.replace_poisoned::<T>(name, entry, loan) => {
                    return Ok(());
                }
                Ok((_, false)) => Err(Error::Duplicate(format!("shared variable `{name}`"))),
                Err(error) => Err(error),
            };
        // SAFETY: the directory did not take the loan.
        drop(unsafe { Shared::<T>::from_loan(self, loan) });
        outcome
    }

    fn replace_poisoned<T: Shareable>(self, name: &str, entry: Entry, loan: usize) -> bool {
        let [address, _] = entry.contents(self);
        self.variable::<T>(name).is_ok_and(|old| old.is_poisoned())
            && entry.replace(self, address, loan as u64)
    }

    /// The value that was [registered](Self::register_variable) as `name`.
    pub fn variable<T: Shareable>(self, name: &str) -> Result<Shared<T>> {
        self.me()?;
        let unknown = || Error::Unknown(format!("shared variable `{name}`"));
        let entry = self.0.header.directory.find(Kind::Variable, name.as_bytes());
        let [address, registered] = entry.ok_or_else(unknown)?.contents(self);
        if registered != fingerprint::<T>() {
            let wanted = describe_state::<T>();
            return Err(Error::Invalid(format!(
                "the shared variable `{name}` is not a `{wanted}`; ask for the type that it has"
            )));
        }
        // SAFETY: the directory holds a loan of a value of this type, which is never used up.
        let standing = ManuallyDrop::new(unsafe { Shared::from_loan(self, address as usize) }?);
        Ok(Shared::clone(&standing))
    }
}
