//! Keeping Offlane's variables in the environment of a child that is started without them.
//!
//! A test that is run by `env -i` would otherwise go unchecked, and nobody would know. So under
//! `run` and `check`, the C library's functions that start programs are replaced by wrappers. Most
//! of those can be called after `vfork` and in signal handlers, so their wrappers take no lock and
//! allocate nothing.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::ptr::null;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::NOTES;
use crate::object::{Definition, Object};
use crate::process::{Process, Strings};

/// Marks a device process, whose environment is what its host has chosen.
const DEVICE: &str = "OFFLANE_DEVICE";

/// The prefixes of the variables that are restored in a child, besides `LD_AUDIT`.
const RESTORED: [&[u8]; 2] = [b"OFFLANE_", b"LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD="];

/// On x86-64 it stands for any function whose arguments and result are at most six integers or pointers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// The functions of the C library that are used here.
#[derive(Clone, Copy)]
enum Original {
    Execve,
    Execvpe,
    Fexecve,
    Execveat,
    Spawn,
    Spawnp,
    System,
    Popen,
    Putenv,
}

use Original::*;

const NAMES: [&[u8]; 9] = [
    b"execve",
    b"execvpe",
    b"fexecve",
    b"execveat",
    b"posix_spawn",
    b"posix_spawnp",
    b"system",
    b"popen",
    b"putenv",
];

static ORIGINALS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

/// The address of `environ`.
static ENVIRON: AtomicUsize = AtomicUsize::new(0);

/// The wrappers for the functions of `libc` that start programs.
pub(crate) fn wrappers(libc: Object) -> Option<[Definition; 13]> {
    // If the program itself refers to `environ`, a copy relocation makes its copy the one that all
    // objects use.
    let environ = [libc.first(), libc].into_iter().find_map(|it| it.address_of(b"__environ"))?;
    ENVIRON.store(environ, Relaxed);
    for (name, original) in NAMES.into_iter().zip(&ORIGINALS) {
        original.store(libc.address_of(name).unwrap_or(0), Relaxed);
    }
    let wrapper = |original: Original, ours: Function| (NAMES[original as usize], ours as usize);
    Some([
        wrapper(Execve, with_environment_at::<{ Execve as usize }, 2>),
        wrapper(Execvpe, with_environment_at::<{ Execvpe as usize }, 2>),
        wrapper(Fexecve, with_environment_at::<{ Fexecve as usize }, 2>),
        wrapper(Execveat, with_environment_at::<{ Execveat as usize }, 3>),
        wrapper(Spawn, with_environment_at::<{ Spawn as usize }, 5>),
        wrapper(Spawnp, with_environment_at::<{ Spawnp as usize }, 5>),
        (b"system", through_shell::<{ System as usize }> as *const () as usize),
        (b"popen", through_shell::<{ Popen as usize }> as *const () as usize),
        (b"execv", execv as *const () as usize),
        (b"execvp", execvp as *const () as usize),
        (b"execl", execl as *const () as usize),
        (b"execlp", execlp as *const () as usize),
        (b"execle", execle as *const () as usize),
    ])
}

/// # Safety
///
/// The C library must have function number `original`, and the arguments must suit it.
unsafe fn call(original: usize, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    // SAFETY: the caller vouches for both.
    unsafe { transmute::<usize, Function>(ORIGINALS[original].load(Relaxed))(a, b, c, d, e, f) }
}

fn environ() -> Strings {
    // SAFETY: `wrappers` has found the variable.
    unsafe { *(ENVIRON.load(Relaxed) as *const Strings) }
}

/// The entries to add to `environment`. There are none unless it would hide the child from the command.
fn missing(environment: Strings) -> impl Iterator<Item = &'static CStr> + Clone {
    let has = |name| environment.values(name).next().is_some();
    let is_audited = environment.audit_library().is_some();
    let is_hidden = !(is_audited && has(NOTES) || has(DEVICE));
    // After a `chroot`, the child's dynamic linker would only complain.
    let is_reachable = |it: &&Process| it.notes.as_deref().is_some_and(crate::system::exists);
    let process = Process::current().filter(|_| is_hidden).filter(is_reachable);
    let is_lost = move |entry: &&CStr| {
        let entry = entry.to_bytes();
        let name = entry.split_inclusive(|&byte| byte == b'=').next().unwrap_or(entry);
        RESTORED.iter().any(|it| name.starts_with(it))
            && name.strip_suffix(b"=") != Some(DEVICE.as_bytes())
            && environment.starting_with(name).next().is_none()
    };
    // The dynamic linker reads a second `LD_AUDIT` as well as the first.
    let audit = process.filter(|_| !is_audited).map(|it| &*it.audit);
    let variables = process.into_iter().flat_map(|it| it.variables.iter().map(|it| &**it));
    variables.filter(is_lost).chain(audit)
}

/// Calls function number `original`, whose argument number `position` is an environment.
///
/// # Safety
///
/// As for [`call`].
unsafe fn call_restoring(original: usize, arguments: [usize; 6], position: usize) -> usize {
    let environment = Strings(arguments[position] as _);
    let added = missing(environment);
    // SAFETY: the caller vouches for the call.
    let start = |list: Strings| unsafe {
        let mut arguments = arguments;
        arguments[position] = list.0 as usize;
        call(original, arguments)
    };
    let entries = environment.pointers().chain(added.clone().map(CStr::as_ptr));
    match added.count() {
        0 => start(environment),
        _ if entries.clone().count() < 256 => on_stack::<256>(entries, start),
        _ if entries.clone().count() < 16384 => on_stack::<16384>(entries, start),
        _ => start(environment),
    }
}

/// Calls `work` with a list of fewer than `ROOM` entries on the stack. It is a separate function so
/// that only the calls that need so much stack take it.
#[inline(never)]
fn on_stack<const ROOM: usize>(
    entries: impl Iterator<Item = *const c_char>,
    work: impl FnOnce(Strings) -> usize,
) -> usize {
    let mut list = [null::<c_char>(); ROOM];
    list[..ROOM - 1].iter_mut().zip(entries).for_each(|(slot, entry)| *slot = entry);
    work(Strings(list.as_ptr()))
}

unsafe extern "C" fn with_environment_at<const ORIGINAL: usize, const POSITION: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    // SAFETY: the caller meant to call the original function.
    unsafe { call_restoring(ORIGINAL, [a, b, c, d, e, f], POSITION) }
}

/// `system` and `popen` take no environment, so the variables are restored in the process's own.
/// This may allocate, since both functions allocate or lock anyway.
unsafe extern "C" fn through_shell<const ORIGINAL: usize>(line: usize, mode: usize) -> usize {
    // All are listed first, since `putenv` may move the list that they are compared with.
    let entries = alloc::vec::Vec::from_iter(missing(environ()));
    // SAFETY: the entries are never freed, and the caller meant to call the original function.
    unsafe {
        for entry in entries {
            call(Putenv as usize, [entry.as_ptr() as usize, 0, 0, 0, 0, 0]);
        }
        call(ORIGINAL, [line, mode, 0, 0, 0, 0])
    }
}

/// # Safety
///
/// The arguments must suit `original`, which is `execve` or `execvpe`.
unsafe fn exec(original: Original, path: usize, arguments: Strings, environment: Strings) -> c_int {
    let all = [path, arguments.0 as usize, environment.0 as usize, 0, 0, 0];
    // SAFETY: the caller vouches for them.
    unsafe { call_restoring(original as usize, all, 2) as c_int }
}

unsafe extern "C" fn execv(path: usize, arguments: Strings) -> c_int {
    // SAFETY: this is what `execv` means.
    unsafe { exec(Execve, path, arguments, environ()) }
}

unsafe extern "C" fn execvp(name: usize, arguments: Strings) -> c_int {
    // SAFETY: this is what `execvp` means.
    unsafe { exec(Execvpe, name, arguments, environ()) }
}

unsafe extern "C" fn execv_with_environment_after(path: usize, arguments: Strings) -> c_int {
    // SAFETY: a caller of `execle` passes the environment after the null that ends the arguments.
    unsafe {
        let environment = *arguments.0.add(arguments.pointers().count() + 1).cast::<Strings>();
        exec(Execve, path, arguments, environment)
    }
}

/// Defines a variadic function that passes all its arguments after the first to `$next` as a list. It
/// pushes those that came in registers next to those that came on the stack.
macro_rules! variadic {
    ($name:ident, $next:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                "pop rax",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push rax",
                "call {}",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                "ret",
                sym $next,
            )
        }
    };
}

variadic!(execl, execv);
variadic!(execlp, execvp);
variadic!(execle, execv_with_environment_after);
