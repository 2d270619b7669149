//! Starting, confining and closing a process, and loading its libraries.

use std::os::fd::{AsFd, RawFd};
use std::path::PathBuf;

use offlane_channel::SharedMemory;

use crate::{Buffer, CpuMask, DeviceAddress, Engine, Frame, Process, Result};

/// Unstable methods of [`Program`](crate::Program).
pub trait ProgramExt: Sized {
    /// Says that this host prints only through C's `stdout`, which spares a launch the flush of Rust's.
    fn c_host(self) -> Self;

    /// Says that the program replaces its standard output and error, so that they are not to follow the host's.
    fn own_streams(self) -> Self;

    /// Starts the program without anything of the host's that it should not have once it is
    /// [restricted](ProcessExt::restrict).
    fn for_sandbox(self) -> Self;

    /// Starts it on `cpus`, instead of those of the thread that spawns it.
    fn cpus(self, cpus: CpuMask) -> Self;

    /// Like [`spawn`](crate::Program::spawn), for a process in which none of the host's addresses is valid,
    /// and none of whose own is valid in the host. Nor does the host's `wait` see it.
    ///
    /// Under `ulimit -v` the addresses are left to chance, which nearly always has the same result.
    fn spawn_apart(self, engine: Engine) -> Result<Process>;
}

/// Unstable methods of [`Process`](crate::Process).
pub trait ProcessExt {
    /// Like [`check`](crate::Process::check), for a caller that will not report the error to the
    /// program.
    fn is_usable(&self) -> bool;

    /// Has `submit` queue the calls that drop the device's values, when the process is closed. If a
    /// call is cut short, the values are then left alone, not dropped on another thread.
    fn before_closing(&self, submit: impl Fn() + Send + Sync + 'static);

    /// A buffer with no bytes. Calls that are given it are ordered as if it stood for some other
    /// resource.
    fn token(&self) -> Buffer;

    /// Opens `file` in the device too, and returns its descriptor there, for a function to take over.
    ///
    /// A sandboxed device can do with it whatever the descriptor allows.
    fn send_file(&self, file: impl AsFd) -> Result<RawFd>;

    /// Does what dropping does, for an owner that shares the process.
    fn close(&self);

    /// A view of `size` bytes of the device's own memory, from the page at `address`.
    ///
    /// They must be writable, and no thread of the device may be using them.
    fn expose(&self, address: DeviceAddress, size: usize) -> Result<SharedMemory>;

    /// Whether `address` is one that this process has to itself. It takes no lock.
    fn owns(&self, address: DeviceAddress) -> bool;

    /// Gives `listener`, on a thread of its own, each word that the device
    /// [sends](super::notify). A process can have one listener.
    fn on_notice(&self, listener: impl FnMut(u64) + Send + 'static) -> Result<()>;

    /// Adds `change` to the [holds](super::hold) on `address`, and says whether any are
    /// left. A count below zero is refused.
    fn hold(&self, address: DeviceAddress, change: i64) -> Result<bool>;

    /// Relays the output of a process that was started with its [own streams](ProgramExt::own_streams).
    fn relay_output(&self) -> Result<()>;

    /// Like [`relay_output`](Self::relay_output), but holds both streams for [`take_output`](Self::take_output).
    fn hold_output(&self) -> Result<()>;

    /// What the process has written, if that is held.
    fn take_output(&self) -> Vec<u8>;

    /// Has `flush` run once the process has been closed, whether by a drop or by the host's exit.
    fn after_closing(&self, flush: impl Fn() + Send + Sync + 'static);

    /// Confines a process that was started [for a sandbox](ProgramExt::for_sandbox) to these files.
    ///
    /// No path may pass through a symbolic link, which an earlier device could have put there.
    fn restrict(&self, readable: &[PathBuf], writable: &[PathBuf]) -> Result<()>;

    /// Gives the device the host's present standard output and error. Launches do so by themselves.
    fn follow_streams(&self) -> Result<()>;

    /// The frames at `addresses` in the device, innermost first. Each must lie inside an instruction.
    ///
    /// A device that ended without a fault has left no map, and its frames have only addresses.
    fn symbolise(&self, addresses: &[u64]) -> Vec<Frame>;
}

/// Unstable methods of [`Crash`](crate::Crash).
pub trait CrashExt {
    /// Whether the device died because the host killed it.
    fn is_by_host(&self) -> bool;

    /// Writes the report to standard error, for a caller that cannot pass it on.
    ///
    /// Each death is written once, and one that the host asked for is not written.
    fn print_once(&self);
}

/// Unstable methods of [`Library`](crate::Library).
pub trait LibraryExt {
    /// Where the device has what is at `address` in the library's file, such as a symbol's value.
    fn relocate(&self, address: u64) -> DeviceAddress;
}

/// Unstable methods of [`Function`](crate::Function).
pub trait FunctionExt: Sized {
    /// The same function, with cheaper calls that an [unload](crate::Library::unload) neither waits for
    /// nor refuses.
    #[must_use]
    fn unguarded(self) -> Self;
}
