//! What this process was started with.
//!
//! The variables are copied at the start, since the program may change or overwrite its own.

#![allow(unsafe_code)]

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::{AUDIT, LIBRARY, NOTES, PREFER_GPU, is_library, static_tls};

const AT_PHDR: usize = 3;
const AT_PHNUM: usize = 5;

/// The prefixes of the other variables that this library needs later.
const KEPT: [&str; 5] = [
    "OFFLANE_",
    "LD_LIBRARY_PATH=",
    "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=",
    "OMP_DEFAULT_DEVICE=",
    "OMP_TARGET_OFFLOAD=",
];

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());

/// C's list of arguments or of variables, which ends with null. The list itself may be null.
///
/// Only the C library and its callers make one, and it is valid while it is used.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Strings(pub(crate) *const *const c_char);

pub(crate) struct Process {
    /// Offlane's `lib`, with a slash at its end.
    lib: Vec<u8>,
    /// The entry of the environment that loads only this library.
    pub(crate) audit: CString,
    /// The variables that match [`KEPT`], as `NAME=VALUE`.
    pub(crate) variables: Vec<CString>,
    /// The file for notes. Only `run` and `check` give one.
    pub(crate) notes: Option<CString>,
    pub(crate) arguments: Strings,
    /// It is the process's environment only until the program's code runs.
    pub(crate) first_environment: Strings,
    /// The address and the count of the program's headers.
    pub(crate) program_headers: (usize, usize),
    /// The bytes of static thread-local storage that the dynamic linker was asked to keep spare.
    pub(crate) spare_tls: usize,
}

impl Strings {
    /// This does not call `strlen`, which would be most of this library's cost to a process.
    pub(crate) fn pointers(self) -> impl Iterator<Item = *const c_char> + Clone {
        // SAFETY: the list is valid up to its null, at which this stops.
        let pointer = move |index| unsafe { self.0.wrapping_add(index).as_ref() }.copied();
        (0..).map_while(pointer).take_while(|it| !it.is_null())
    }

    pub(crate) fn starting_with<'a>(self, start: &[u8]) -> impl Iterator<Item = &'a CStr> + Clone {
        // SAFETY: each is a string. `start` has no zero, so the comparison stops at that of the string.
        self.pointers().filter_map(move |string| unsafe {
            let is_same = |(index, &byte)| *string.cast::<u8>().add(index) == byte;
            start.iter().enumerate().all(is_same).then(|| CStr::from_ptr(string))
        })
    }

    pub(crate) fn iter<'a>(self) -> impl Iterator<Item = &'a CStr> + Clone {
        self.starting_with(b"")
    }

    /// Each value that this environment has for `name`.
    pub(crate) fn values<'a>(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.starting_with(name.as_bytes()).filter_map(move |entry| value_of(entry, name))
    }

    /// The entry of `LD_AUDIT` in this environment that is this library.
    pub(crate) fn audit_library<'a>(self) -> Option<&'a [u8]> {
        self.values(AUDIT).flat_map(|list| list.split(|&it| it == b':')).find(|it| is_library(it))
    }
}

pub(crate) fn value_of<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

impl Process {
    /// `None` if this library was not loaded by the name that the command gives it.
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: it is null, or was leaked and never changes.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    /// # Safety
    ///
    /// It is this library's constructor, which glibc gives the lists on the first stack.
    #[cfg_attr(not(freestanding), expect(dead_code))]
    pub(crate) unsafe extern "C" fn initialise(_: c_int, arguments: Strings, environment: Strings) {
        let Some(library) = environment.audit_library() else { return };
        let Ok(audit) = CString::new([AUDIT.as_bytes(), b"=", library].concat()) else { return };
        let Some(lib) = lib_of(library) else { return };
        let kept = KEPT.iter().flat_map(|start| environment.starting_with(start.as_bytes()));
        let vector =
            environment.0.wrapping_add(environment.pointers().count() + 1).cast::<[usize; 2]>();
        // SAFETY: the auxiliary vector follows the environment, and its last key is zero.
        let vector = (0..).map(|index| unsafe { *vector.add(index) }).take_while(|it| it[0] != 0);
        let auxiliary = |key| vector.clone().find(|it| it[0] == key).map_or(0, |it| it[1]);
        // `ldd` loads a program's libraries, and runs nothing.
        let will_run = environment.values("LD_TRACE_LOADED_OBJECTS").next().is_none();
        let process = Self {
            lib: lib.into(),
            audit,
            variables: kept.map(Into::into).collect(),
            notes: environment
                .values(NOTES)
                .find_map(|path| CString::new(path).ok())
                .filter(|_| will_run),
            arguments,
            first_environment: environment,
            program_headers: (auxiliary(AT_PHDR), auxiliary(AT_PHNUM)),
            // SAFETY: no other code is running yet.
            spare_tls: unsafe { static_tls::take_setting(environment) },
        };
        CURRENT.store(Box::into_raw(Box::new(process)), Release);
    }

    /// The value that one of [`KEPT`] had at the start.
    pub(crate) fn variable(&self, name: &str) -> &[u8] {
        self.variables.iter().find_map(|entry| value_of(entry, name)).unwrap_or_default()
    }

    /// Whether it runs under `offlane check`.
    pub(crate) fn is_checked(&self) -> bool {
        self.notes.is_some() && !self.variable("OFFLANE_FINDINGS").is_empty()
    }

    pub(crate) fn prefers_gpu(&self) -> bool {
        self.variable(PREFER_GPU) == b"1"
    }

    /// The path that `parts` make under Offlane's `lib`.
    pub(crate) fn in_lib(&self, parts: &[&[u8]]) -> Vec<u8> {
        [&self.lib[..], &parts.concat()].concat()
    }
}

/// Offlane's `lib` folder, from the path of this library. A shell that re-read the environment may
/// have expanded `$PLATFORM` to nothing, and the layout allows for that.
fn lib_of(library: &[u8]) -> Option<&[u8]> {
    let (before, after) = LIBRARY.split_once("$PLATFORM")?;
    let rest = library.strip_suffix(after.as_bytes())?;
    rest.strip_suffix(b"$PLATFORM").unwrap_or(rest).strip_suffix(before.as_bytes())
}
