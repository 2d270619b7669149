//! Which of the host's descriptors a new device inherits.
//!
//! A device's copy of a descriptor would keep a pipe from reaching its end, and a file lock from
//! being released. So a device gets only the standard streams, its control socket, and the
//! descriptors that its command names.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CString, c_int};
use std::os::fd::RawFd;

use libc::posix_spawn_file_actions_t as Actions;

use super::streams;

/// What a new process inherits, beside its standard streams and its socket.
#[derive(Default)]
pub(super) struct Inherited {
    named: Vec<RawFd>,
    close_from: Option<CloseFrom>,
}

impl Inherited {
    /// Those that `texts` name by a path, or that the words of `wrapper` may name by a number.
    ///
    /// It takes the dynamic linker's lock, so call it on the thread that may be holding that.
    pub(super) fn named_in(texts: [&[CString]; 3], wrapper: &[CString]) -> Self {
        let named = texts.into_iter().flat_map(named_by_path).chain(numbers_in(wrapper));
        Self { named: named.collect(), close_from: close_from() }
    }
}

/// As in `/dev/fd/63`.
fn named_by_path(texts: &[CString]) -> impl Iterator<Item = RawFd> {
    let in_text = |text: &CString| -> Vec<RawFd> {
        let text = text.to_string_lossy();
        let tails = ["/dev/fd/", "/proc/self/fd/"].iter().flat_map(|it| text.split(it).skip(1));
        tails.filter_map(|tail| tail.split(is_no_digit).next()?.parse().ok()).collect()
    };
    texts.iter().flat_map(in_text)
}

/// As in `--log-fd=9`.
fn numbers_in(words: &[CString]) -> impl Iterator<Item = RawFd> {
    let in_word = |word: &CString| -> Vec<RawFd> {
        word.to_string_lossy().split(is_no_digit).filter_map(|it| it.parse().ok()).collect()
    };
    words.iter().flat_map(in_word)
}

fn is_no_digit(character: char) -> bool {
    !character.is_ascii_digit()
}

/// Has the new process close every descriptor but the standard streams, `socket` and `inherited`.
/// Returns an error number, or zero.
///
/// # Safety
/// `actions` must be initialised.
pub(super) unsafe fn pass_only(
    actions: *mut Actions,
    socket: RawFd,
    inherited: &Inherited,
) -> c_int {
    let &Inherited { ref named, close_from } = inherited;
    // SAFETY: only reads the flags of a descriptor.
    let is_open = |descriptor: &RawFd| unsafe { libc::fcntl(*descriptor, libc::F_GETFD) } >= 0;
    let kept: BTreeSet<_> = named.iter().copied().filter(is_open).chain([socket]).collect();
    let above = kept.last().unwrap_or(&socket) + 1;
    let unwanted: Vec<_> = if close_from.is_some() { (0..above).collect() } else { listed() };
    // SAFETY: the caller's promise, and the path is a constant.
    unsafe {
        // Duplicating a descriptor onto itself clears close-on-exec, in the child alone.
        let mut statuses = vec![libc::posix_spawn_file_actions_adddup2(actions, socket, socket)];
        for stream in 0..=2 {
            statuses.push(match streams::identify(stream) {
                Some(_) => libc::posix_spawn_file_actions_adddup2(actions, stream, stream),
                // If the stream stayed closed, one of the device's own files would get its number.
                None => libc::posix_spawn_file_actions_addopen(
                    actions,
                    stream,
                    c"/dev/null".as_ptr(),
                    libc::O_RDWR,
                    0,
                ),
            });
        }
        let closed = unwanted.into_iter().filter(|it| *it > 2 && !kept.contains(it));
        let closes = closed.map(|it| libc::posix_spawn_file_actions_addclose(actions, it));
        // A number past `ulimit -n` is refused. Valgrind's own are, which must be left alone.
        statuses.extend(closes.filter(|&status| status != 0 && status != libc::EBADF));
        statuses.extend(close_from.map(|add| add(actions, above)).filter(|&it| it != libc::EBADF));
        statuses.into_iter().find(|&status| status != 0).unwrap_or(0)
    }
}

type CloseFrom = unsafe extern "C" fn(*mut Actions, c_int) -> c_int;

/// The action of glibc 2.34 that also closes what another thread opens during the spawn.
fn close_from() -> Option<CloseFrom> {
    // Without `close_range`, glibc would try for ever to close valgrind's own descriptors.
    if offlane_settings::involves_valgrind() {
        return None;
    }
    let name = c"posix_spawn_file_actions_addclosefrom_np";
    // SAFETY: the function has this type, and null becomes `None`.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
}

fn listed() -> Vec<RawFd> {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

#[test]
fn descriptors_are_found_in_paths_and_options() {
    let texts =
        [c"A=/dev/fd/63:/proc/self/fd/7/x", c"/proc/1/fd/8", c"--log-fd=9"].map(CString::from);
    assert_eq!(named_by_path(&texts).collect::<Vec<_>>(), [63, 7]);
    assert_eq!(numbers_in(&texts[2..]).collect::<Vec<_>>(), [9]);
}
