//! Killing the programs that a device has started. The host does so, and so does a device that crashes.
//!
//! They cannot be killed as a process group, because a device stays in the host's group. So each parent
//! is first stopped, which keeps it from starting another child, and from reaping one whose id could then
//! be reused. A program whose parent has ended is no longer a descendant, and is left alone.
//!
//! Nothing here allocates or takes a lock, so a signal handler can use it.

use std::ffi::CStr;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags, RawDir, open};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};

/// Descendants below this depth are left alone, which bounds the use of a signal handler's stack.
const MAX_DEPTH: usize = 32;

pub(crate) fn has_children(parent: Pid) -> bool {
    let mut is_found = false;
    for_each_child(parent, &mut |_| is_found = true);
    is_found
}

/// Kills every descendant of `root`, which the caller is about to kill. Its id must not have been reused.
pub(crate) fn kill(root: Pid) {
    let _ = kill_process(root, Signal::STOP);
    kill_below(root);
}

/// Kills every descendant of this process, which is about to end.
pub(crate) fn kill_own() {
    // This fails if there is no child, which spares most crashes a look at every thread.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, options).is_ok() {
        kill_below(getpid());
    }
}

fn kill_below(root: Pid) {
    // A stop takes a moment, during which a process can still fork. So repeat until no more are found.
    let mut stopped = 0;
    while let more = stop_all(root, MAX_DEPTH)
        && more > stopped
    {
        stopped = more;
    }
    kill_all(root, MAX_DEPTH);
}

/// Stops the descendants of `parent`, from the top down, and returns how many there are.
fn stop_all(parent: Pid, depth: usize) -> usize {
    let mut count = 0;
    for_each_child(parent, &mut |child| {
        // A program that cannot be stopped, such as `sudo`, cannot be killed either.
        if depth > 0 && kill_process(child, Signal::STOP).is_ok() {
            count += 1 + stop_all(child, depth - 1);
        }
    });
    count
}

/// Kills from the bottom up, because the children of a dead process pass to another parent.
fn kill_all(parent: Pid, depth: usize) {
    for_each_child(parent, &mut |child| {
        if depth > 0 && kill_process(child, Signal::STOP).is_ok() {
            kill_all(child, depth - 1);
            let _ = kill_process(child, Signal::KILL);
        }
    });
}

/// Linux lists a child under the thread that started it, as a number with a space after it.
pub(crate) fn for_each_child(parent: Pid, visit: &mut dyn FnMut(Pid)) {
    let parent = parent.as_raw_pid();
    let Some(folder) = open_path(format_args!("/proc/{parent}/task")) else { return };
    let mut entries = [MaybeUninit::uninit(); 128];
    let mut threads = RawDir::new(folder, &mut entries);
    while let Some(Ok(thread)) = threads.next() {
        let Ok(Ok(thread)) = thread.file_name().to_str().map(str::parse::<u32>) else { continue };
        let list = open_path(format_args!("/proc/{parent}/task/{thread}/children"));
        let (mut text, mut number) = ([0; 64], 0);
        while let Some(Ok(length @ 1..)) = list.as_ref().map(|it| rustix::io::read(it, &mut text)) {
            for &byte in &text[..length] {
                if byte.is_ascii_digit() {
                    number = 10 * number + i32::from(byte - b'0');
                } else if let Some(child) = Pid::from_raw(std::mem::take(&mut number)) {
                    visit(child);
                }
            }
        }
    }
}

fn open_path(path: std::fmt::Arguments<'_>) -> Option<OwnedFd> {
    let mut bytes = [0; 64];
    (&mut bytes[..]).write_fmt(path).ok()?;
    let path = CStr::from_bytes_until_nul(&bytes).ok()?;
    open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
}
