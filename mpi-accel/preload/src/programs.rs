//! Every function that starts a program. A new program inherits our streams, but can use only their
//! real sockets.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::fd::{AsRawFd, IntoRawFd};

use libc::{FILE, pid_t};
use mpi_accel::raw::{self, BeforeExec};

use crate::numbers::file_opened;
use crate::x86_64::export_with_list;
use crate::{constant_array, export, next, quietly};

pub(crate) type Strings = *const *const c_char;

/// glibc's `posix_spawn_file_actions_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Actions {
    allocated: c_int,
    used: c_int,
    first: *const Action,
    unused: [c_int; 16],
}

/// One of its entries. The fields have these meanings if it is a [`DUPLICATE`].
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Action {
    kind: c_int,
    padding: std::mem::MaybeUninit<c_int>,
    original: c_int,
    copy: std::mem::MaybeUninit<c_int>,
    rest: std::mem::MaybeUninit<[usize; 2]>,
}

const DUPLICATE: c_int = 1;

impl Action {
    fn duplicate(original: c_int, copy: c_int) -> Self {
        let [padding, copy] = [0, copy].map(std::mem::MaybeUninit::new);
        Self { kind: DUPLICATE, padding, original, copy, rest: std::mem::MaybeUninit::zeroed() }
    }
}

/// Runs `exec`, which returns only if it fails.
pub(crate) fn executing<T>(exec: impl FnOnce() -> T) -> T {
    let prepared = quietly(BeforeExec::prepare);
    let result = exec();
    quietly(|| prepared.map(BeforeExec::undo));
    result
}

/// Runs `spawn` with `actions`, after others that withhold the streams which the child cannot use.
///
/// # Safety
/// `actions` is null or valid.
unsafe fn spawning(actions: *const Actions, spawn: impl FnOnce(*const Actions) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let own =
        unsafe { actions.as_ref().and_then(|it| constant_array(it.first, it.used as usize).ok()) };
    let own = own.unwrap_or_default();
    let withheld = quietly(|| {
        let duplicates = own.iter().filter(|action| action.kind == DUPLICATE);
        // SAFETY: such an action has both numbers.
        let copies =
            duplicates.map(|action| (action.original, unsafe { action.copy.assume_init() }));
        raw::before_spawn(&copies.collect::<Vec<_>>())
    });
    let Some(withheld) = withheld.filter(|fds| !fds.is_empty()) else { return spawn(actions) };
    let unusable = match raw::unusable_socket() {
        Ok(socket) => socket,
        Err(error) => return error.raw_os_error(),
    };
    let withholding = withheld.iter().map(|&fd| Action::duplicate(unusable.as_raw_fd(), fd));
    let all: Vec<_> = withholding.chain(own.iter().copied()).collect();
    let used = all.len() as c_int;
    let result = spawn(&Actions { allocated: used, used, first: all.as_ptr(), unused: [0; 16] });
    // SAFETY: the descriptor is ours. Unlike `close`, this cannot cancel the thread.
    unsafe { next::syscall(libc::SYS_close, unusable.into_raw_fd() as usize, 0, 0, 0, 0, 0) };
    result
}

/// Runs `shell` on `command`. `piped` is the child's descriptor that a pipe will replace.
///
/// # Safety
/// `command` is null or a string.
unsafe fn in_shell<T>(
    command: *const c_char,
    piped: Option<c_int>,
    shell: impl FnOnce(*const c_char) -> T,
) -> T {
    let prepare = || {
        let start = (!command.is_null()).then(|| raw::before_shell(piped))??;
        // SAFETY: the caller's promise.
        let whole = [start.as_bytes(), unsafe { CStr::from_ptr(command) }.to_bytes()].concat();
        CString::new(whole).ok().map(CString::into_raw)
    };
    // The thread may be cancelled in `shell`, so nothing with a destructor is kept meanwhile.
    let Some(whole) = quietly(prepare).flatten() else { return shell(command) };
    let result = shell(whole);
    quietly(|| {
        // SAFETY: it came from `into_raw`.
        drop(unsafe { CString::from_raw(whole) });
        raw::after_shell();
    });
    result
}

/// # Safety
/// As for `execle`, whose environment follows the null that ends `arguments`.
unsafe extern "C-unwind" fn exec_with_environment(
    path: *const c_char,
    arguments: Strings,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let mut end = arguments;
        while !(*end).is_null() {
            end = end.add(1);
        }
        execve(path, arguments, end.add(1).read().cast())
    }
}

export_with_list! {
    execl => execv,
    execle => exec_with_environment,
    execlp => execvp,
}

export! {
    fn execv(path: *const c_char, arguments: Strings) -> c_int {
        executing(|| next::execv(path, arguments))
    }

    fn execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int {
        executing(|| next::execve(path, arguments, environment))
    }

    fn execveat(folder: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) -> c_int {
        executing(|| next::execveat(folder, path, arguments, environment, flags))
    }

    fn execvp(name: *const c_char, arguments: Strings) -> c_int {
        executing(|| next::execvp(name, arguments))
    }

    fn execvpe(name: *const c_char, arguments: Strings, environment: Strings) -> c_int {
        executing(|| next::execvpe(name, arguments, environment))
    }

    fn fexecve(fd: c_int, arguments: Strings, environment: Strings) -> c_int {
        executing(|| next::fexecve(fd, arguments, environment))
    }

    fn posix_spawn(child: *mut pid_t, path: *const c_char, actions: *const Actions, attributes: *const c_void, arguments: Strings, environment: Strings) -> c_int {
        spawning(actions, |actions| next::posix_spawn(child, path, actions, attributes, arguments, environment))
    }

    fn posix_spawnp(child: *mut pid_t, name: *const c_char, actions: *const Actions, attributes: *const c_void, arguments: Strings, environment: Strings) -> c_int {
        spawning(actions, |actions| next::posix_spawnp(child, name, actions, attributes, arguments, environment))
    }

    fn system(command: *const c_char) -> c_int {
        in_shell(command, None, |command| next::system(command))
    }

    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
        let is_read = !mode.is_null() && CStr::from_ptr(mode).to_bytes().contains(&b'r');
        let file = in_shell(command, Some(is_read.into()), |command| next::popen(command, mode));
        file_opened(file);
        file
    }
}
