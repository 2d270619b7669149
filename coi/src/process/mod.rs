//! Device processes, from the host's side.
//!
//! A [`Process`] owns the device, and closes it when it is dropped. The buffers, pipelines and
//! libraries of a process share its [`Link`], which outlives the device, so that they can still
//! report how it ended.

mod apart;
mod child;
mod closing;
mod descriptors;
mod link;
mod notices;
mod post_mortem;
mod program;
mod reaper;
mod relay;
mod sandbox;
mod streams;
mod symbols;

use std::collections::HashMap;
use std::fmt;
use std::os::fd::{AsFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use link::Link;
use offlane_channel::SharedMemory;
use offlane_report::Frame;
use parking_lot::Mutex;
pub use program::Program;
pub use relay::spawn_reader;

use crate::crash::Cause;
use crate::memory::Arena;
use crate::pipeline::StallReason;
use crate::raw::ProcessExt;
use crate::wire::control::{Request, Response};
use crate::{
    Buffer, Convention, DeviceAddress, Error, Exit, Function, Library, Pipeline, PipelineBuilder,
    Placement, Result,
};

/// A running device, started from a [`Program`].
///
/// Dropping it waits for its queued calls, and then for it to exit. So does the host's exit, if it was
/// never dropped. Work that has been *given up*, by a panic or by a wait that timed out, gets two more
/// seconds, and is then cut short with a line on standard error. If the host is killed, so is the device.
pub struct Process {
    link: Arc<Link>,
    libraries: Mutex<HashMap<u32, Library>>,
    own_addresses: apart::OwnAddresses,
}

impl Process {
    /// The device's process id.
    pub fn id(&self) -> u32 {
        self.link.pid()
    }

    /// `Ok` while the device runs; afterwards, the error that calls on it get.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.link.check()
    }

    /// Finds a function in the executable, or else in the libraries in the order they were loaded.
    pub fn function(&self, name: &str, convention: Convention) -> Result<Function> {
        self.check()?;
        let libraries = self.libraries.lock();
        let (function, library) = Function::find(&self.link, None, name, convention)?;
        // The host forgets a library as soon as its unload begins, while the device may still find
        // functions in it.
        let unloading = || Error::Refused(format!("the library of `{name}` is being unloaded"));
        let library = library.map(|id| libraries.get(&id).cloned().ok_or_else(unloading));
        Ok(Function { library: library.transpose()?, ..function })
    }

    /// Loads a shared library. A bare name that is no file is looked for as `dlopen` does.
    pub fn load_library(&self, path: impl AsRef<Path>) -> Result<Library> {
        self.load_library_with(path, libc::RTLD_NOW)
    }

    /// Like [`load_library`](Self::load_library), with these `dlopen` flags instead of `RTLD_NOW`.
    pub fn load_library_with(&self, path: impl AsRef<Path>, flags: i32) -> Result<Library> {
        self.remember(|| Library::from_file(&self.link, path.as_ref(), flags))
    }

    /// Loads a shared library from its bytes. Reports call it `name`.
    pub fn load_library_from_memory(&self, name: &str, image: &[u8]) -> Result<Library> {
        self.load_library_from_memory_with(name, image, libc::RTLD_NOW)
    }

    /// Like [`load_library_from_memory`](Self::load_library_from_memory), with these `dlopen` flags.
    pub fn load_library_from_memory_with(
        &self,
        name: &str,
        image: &[u8],
        flags: i32,
    ) -> Result<Library> {
        self.remember(|| Library::from_memory(&self.link, name, image, flags))
    }

    fn remember(&self, load: impl FnOnce() -> Result<Library>) -> Result<Library> {
        self.check()?;
        let mut libraries = self.libraries.lock();
        let library = load()?;
        libraries.retain(|_, library| !library.token.is_revoked());
        libraries.insert(library.id, library.clone());
        Ok(library)
    }

    /// A buffer of `size` zeros.
    pub fn buffer(&self, size: usize) -> Result<Buffer> {
        self.placed_buffer(size, Placement::Pooled)
    }

    /// A buffer of `size` zeros, placed as asked.
    pub fn placed_buffer(&self, size: usize, placement: Placement) -> Result<Buffer> {
        Buffer::zeroed(&self.link, size, placement)
    }

    /// A buffer that holds a copy of `bytes`.
    pub fn buffer_from(&self, bytes: &[u8]) -> Result<Buffer> {
        Buffer::copied(&self.link, bytes)
    }

    /// A buffer whose home is `memory`. The device works on a copy; see [`State`](crate::State).
    pub fn wrap_host(&self, memory: impl AsMut<[u8]> + Send + 'static) -> Result<Buffer> {
        Buffer::over_host(&self.link, Box::new(memory))
    }

    /// A buffer over memory that the device got by its own means, and keeps for long enough.
    ///
    /// A wrong address can hurt only the device. Reading or writing an unmapped one is an error.
    pub fn wrap_device(&self, address: DeviceAddress, size: usize) -> Result<Buffer> {
        Buffer::over_device(&self.link, address, size)
    }

    /// Faults in `bytes` of the pool that buffers come from, so that their first use is fast.
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.check()?;
        Arena::reserve(&self.link, bytes)
    }

    /// Shares each copy of several megabytes among up to `threads` threads, instead of one.
    pub fn set_copy_threads(&self, threads: usize) -> Result<()> {
        crate::limits::check("threads for a copy", threads, offlane_settings::MAX_COPY_THREADS)?;
        self.link.arena.copy_threads.store(threads, std::sync::atomic::Ordering::Relaxed);
        Ok(())
    }

    /// Gives the unused parts of the pool back to the system.
    pub fn trim_pool(&self) -> Result<()> {
        self.check().map(|()| self.link.arena.trim())
    }

    /// A pipeline with the default settings.
    pub fn pipeline(&self) -> Result<Pipeline> {
        PipelineBuilder::default().open(self)
    }

    /// Waits for the process to end by itself, for at most `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Option<Exit>> {
        self.link.origin.check()?;
        let death = self.link.await_death(Some(timeout));
        if death.is_some() {
            self.link.note_failure();
        } else if self.link.kill_cause.lock().is_some() {
            self.link.given_up.get_or_init(|| StallReason::Timeout);
        }
        Ok(death.map(|death| death.exit))
    }

    /// Ends the process and the programs that it has started, and returns once it is gone. Unfinished calls fail as crashed.
    pub fn kill(&self) -> Result<Exit> {
        self.link.origin.check()?;
        let exit = self.link.kill(Cause::Killed).exit;
        self.link.note_failure();
        Ok(exit)
    }

    /// Asks the process to finish its queued calls and exit, and does not wait for it.
    pub fn request_shutdown(&self) -> Result<()> {
        self.link.origin.check().map(|()| _ = self.link.ask_to_shut_down(&[]))
    }

    /// Lets the process finish its queued calls and exit, and kills it if that takes over `grace`.
    pub fn shutdown(&self, grace: Duration) -> Result<Exit> {
        self.link.origin.check()?;
        self.link.ask_to_shut_down(&[]);
        let exit = self
            .link
            .await_death(Some(grace))
            .unwrap_or_else(|| self.link.kill(Cause::ShutDown))
            .exit;
        self.link.note_failure();
        self.link.join_watcher();
        Ok(exit)
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.link
    }
}

impl ProcessExt for Process {
    fn is_usable(&self) -> bool {
        self.link.is_usable()
    }

    fn before_closing(&self, submit: impl Fn() + Send + Sync + 'static) {
        self.link.last_calls.get_or_init(|| Box::new(submit));
    }

    fn token(&self) -> Buffer {
        Buffer::token(&self.link)
    }

    fn send_file(&self, file: impl AsFd) -> Result<RawFd> {
        match self.link.request(Request::Keep, Some(file.as_fd()))? {
            Response::Kept { descriptor } => Ok(descriptor),
            _ => Err(self.link.kill_as_corrupt()),
        }
    }

    fn close(&self) {
        // A forked child must leave the device alone.
        if self.link.origin.is_here() {
            self.link.close();
        }
    }

    #[inline]
    fn expose(&self, address: DeviceAddress, size: usize) -> Result<SharedMemory> {
        Self::expose(self, address, size)
    }

    #[inline]
    fn owns(&self, address: DeviceAddress) -> bool {
        Self::owns(self, address)
    }

    #[inline]
    fn on_notice(&self, listener: impl FnMut(u64) + Send + 'static) -> Result<()> {
        Self::on_notice(self, listener)
    }

    #[inline]
    fn hold(&self, address: DeviceAddress, change: i64) -> Result<bool> {
        Self::hold(self, address, change)
    }

    #[inline]
    fn relay_output(&self) -> Result<()> {
        Self::relay_output(self)
    }

    #[inline]
    fn hold_output(&self) -> Result<()> {
        Self::hold_output(self)
    }

    #[inline]
    fn take_output(&self) -> Vec<u8> {
        Self::take_output(self)
    }

    #[inline]
    fn after_closing(&self, flush: impl Fn() + Send + Sync + 'static) {
        Self::after_closing(self, flush)
    }

    #[inline]
    fn restrict(&self, readable: &[PathBuf], writable: &[PathBuf]) -> Result<()> {
        Self::restrict(self, readable, writable)
    }

    #[inline]
    fn follow_streams(&self) -> Result<()> {
        Self::follow_streams(self)
    }

    #[inline]
    fn symbolise(&self, addresses: &[u64]) -> Vec<Frame> {
        Self::symbolise(self, addresses)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("id", &self.id()).finish_non_exhaustive()
    }
}
