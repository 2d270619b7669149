//! The table of functions, and loading it from a shared library.
//!
//! Every entry can be called. If a runtime lacks a function, its entry is a stub that fails.

#![allow(unsafe_code)]

use std::error::Error;
use std::ffi::OsStr;
use std::fmt;

use libloading::Library;

use crate::*;

/// The name under which the system's runtime is installed.
pub const LIBRARY: &str = "libhsa-runtime64.so.1";

/// Is told about calls to the functions that a table lacks.
pub trait Missing {
    /// `function` was called, and is about to fail.
    fn called(function: &'static str);
}

/// Lets such calls fail silently.
impl Missing for () {
    fn called(_: &'static str) {}
}

/// A library could not be loaded, or is not an HSA runtime.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot load the HSA runtime {library}: {reason}")]
pub struct LoadError {
    library: String,
    reason: String,
}

macro_rules! table {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?
       $(, also [$($alias:ident,)*])?;)*) => {
        /// The functions of one HSA runtime.
        #[derive(Clone, Copy)]
        #[non_exhaustive]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter: $type),*) $(-> $result)?,)*
        }

        impl Api {
            /// A table for a runtime to fill in. Until then, each function tells `M` and returns
            /// [`HSA_STATUS_ERROR`], if it returns anything.
            pub const fn empty<M: Missing>() -> Self {
                $(extern "C" fn $name<M: Missing>($(_: $type),*) $(-> $result)? {
                    M::called(stringify!($name));
                    $(<$result>::from(HSA_STATUS_ERROR))?
                })*
                Self { $($name: $name::<M>,)* }
            }

            /// # Safety
            /// What `library` exports under HSA's names must be HSA's functions, and stay loaded.
            unsafe fn fill(&mut self, library: &Library) {
                // SAFETY: the caller vouches for the signature and for the lifetime.
                $(if let Ok(function) = unsafe { library.get(stringify!($name)) } {
                    self.$name = *function;
                })*
            }
        }
    };
}

functions!(table);

impl Api {
    /// Loads a runtime by its path, or by a name such as [`LIBRARY`]. It is never unloaded, since
    /// its threads may outlive its last call. The functions that it lacks return an error.
    ///
    /// # Safety
    /// The library's constructors run, and what it exports under HSA's names must be HSA.
    pub unsafe fn load(library: impl AsRef<OsStr>) -> Result<Self, LoadError> {
        let name = library.as_ref();
        let failed = |error: libloading::Error| LoadError {
            library: name.display().to_string(),
            reason: error.source().unwrap_or(&error).to_string(),
        };
        // SAFETY: the caller accepts what the constructors do.
        let library = unsafe { Library::new(name) }.map_err(failed)?;
        // SAFETY: the address is not used.
        unsafe { library.get::<*const c_void>("hsa_init") }.map_err(failed)?;
        let mut api = Self::empty::<()>();
        // SAFETY: the caller vouches for the functions, and the library is leaked below.
        unsafe { api.fill(&library) };
        std::mem::forget(library);
        Ok(api)
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_missing_function_fails_and_is_named() {
        static CALLED: Mutex<Vec<&str>> = Mutex::new(Vec::new());
        struct Recorder;
        impl Missing for Recorder {
            fn called(function: &'static str) {
                CALLED.lock().unwrap().push(function);
            }
        }
        // SAFETY: a stub does nothing with its arguments.
        assert_eq!(unsafe { (Api::empty::<Recorder>().hsa_shut_down)() }, HSA_STATUS_ERROR);
        assert_eq!(*CALLED.lock().unwrap(), ["hsa_shut_down"]);
    }

    #[test]
    fn a_library_that_is_absent_or_not_hsa_is_refused_with_the_reason() {
        for (library, reason) in [("libnone.so", "No such file"), ("libm.so.6", "hsa_init")] {
            // SAFETY: neither library has a harmful constructor.
            let message = unsafe { Api::load(library) }.unwrap_err().to_string();
            assert!(message.contains(library) && message.contains(reason), "{message}");
        }
    }
}
