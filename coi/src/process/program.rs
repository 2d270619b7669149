//! Describing a device program, and starting it.
//!
//! The process is spawned by the thread that goes on to watch it. Linux kills a device when the
//! thread that spawned it ends, and this one ends only after the device or with the whole host.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use offlane_thread::Thread;
use parking_lot::Mutex;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::child::{self, Command};
use super::descriptors::Inherited;
use super::streams::Streams;
use super::{Link, Process, closing, post_mortem, reaper, sandbox};
use crate::crash::Cause;
use crate::raw::ProgramExt;
use crate::wire::control::{Hello, Setup, Socket};
use crate::wire::{MARKER, VERSION};
use crate::{CpuMask, Engine, Error, Exit, Result, device, elf, signals};

const WATCHER_STACK_BYTES: usize = 256 << 10;

/// Work that has been given up gets this long under a debugger or valgrind.
const WRAPPED_GRACE: Duration = Duration::from_secs(60);

#[derive(Clone)]
enum Executable {
    File(PathBuf),
    Memory(String, Arc<[u8]>),
    Current,
}

/// An executable that runs a [`Server`](crate::device::Server), and how to start it.
#[derive(Clone)]
#[must_use]
pub struct Program {
    executable: Executable,
    arg0: Option<OsString>,
    arguments: Vec<OsString>,
    inherit_environment: bool,
    environment: BTreeMap<OsString, OsString>,
    role: String,
    memory_limit: Option<usize>,
    ordered_output: bool,
    prints_from_rust: bool,
    follows_streams: bool,
    is_for_sandbox: bool,
    start_timeout: Duration,
    cpus: Option<CpuMask>,
    /// See [`ProgramExt::spawn_apart`].
    pub(super) is_apart: bool,
}

impl Program {
    /// The executable at `path`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Executable::File(path.into()))
    }

    /// The executable in `image`. Reports call it `name`.
    pub fn memory(name: &str, image: impl Into<Arc<[u8]>>) -> Self {
        Self::new(Executable::Memory(name.into(), image.into()))
    }

    /// The executable of this process, even if its file has since been replaced.
    pub fn current() -> Self {
        Self::new(Executable::Current)
    }

    fn new(executable: Executable) -> Self {
        Self {
            executable,
            arg0: None,
            arguments: Vec::new(),
            inherit_environment: true,
            environment: BTreeMap::new(),
            role: String::new(),
            memory_limit: None,
            ordered_output: true,
            prints_from_rust: true,
            follows_streams: true,
            is_for_sandbox: false,
            start_timeout: Duration::from_secs(30),
            cpus: None,
            is_apart: false,
        }
    }

    /// Sets `argv[0]`, which is otherwise the path. A wrapper needs the path there, and gets it.
    pub fn arg0(self, name: impl Into<OsString>) -> Self {
        Self { arg0: Some(name.into()), ..self }
    }

    /// Adds an argument.
    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Passes on none of the host's environment.
    pub fn clean_env(self) -> Self {
        Self { inherit_environment: false, ..self }
    }

    /// Which of the executable's servers is wanted: see [`Server::connect_as`](crate::device::Server::connect_as).
    pub fn role(self, role: &str) -> Self {
        Self { role: role.into(), ..self }
    }

    /// Allows the process `bytes` of buffers, and as much again of its own heap.
    ///
    /// A buffer past the limit is [`Error::OutOfMemory`]. On the heap, the allocation fails.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Whether standard output is flushed around calls, to keep the two sides' output in order.
    ///
    /// It is by default. A buffer that another thread is keeping locked is left alone.
    pub fn ordered_output(self, ordered: bool) -> Self {
        Self { ordered_output: ordered, ..self }
    }

    /// How long the program may take to start serving: 30 seconds by default, and for ever under
    /// `OFFLOAD_EMUL_RUN`.
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// Starts the program on `engine`, and waits until it serves.
    pub fn spawn(&self, engine: Engine) -> Result<Process> {
        if device::is_starting() {
            return Err(self.refuse("this process is a device that is not serving yet, and would start devices without end"));
        }
        let wrapper = offlane_settings::device_wrapper()?;
        let wrapped = !wrapper.is_empty();
        let (path, image) = self.locate(wrapped)?;
        let setup = self.setup()?;
        let (socket, far_end, fault_file, outbox) =
            self.connect(&setup).map_err(Error::os("connect to a new device"))?;
        let command = self.command(wrapper, path, engine, &far_end)?;

        let mut link = Link::new(&socket, outbox, self.memory_limit, self.ordered_output);
        link.flushes_rust &= self.prints_from_rust;
        link.streams = self.follows_streams.then(Streams::current);
        link.is_in_c = !self.prints_from_rust;
        if wrapped || setup.wait_for_debugger {
            link.grace = WRAPPED_GRACE;
        }
        let link = Arc::new(link);
        link.images.lock().extend(image.map(|image| (None, image)));
        let failure = Arc::new(OnceLock::new());
        let watch = {
            let (link, socket, failure) = (link.clone(), socket.clone(), failure.clone());
            let Self { cpus, is_apart, is_for_sandbox, .. } = self.clone();
            move || {
                signals::mask(&signals::asynchronous());
                // The process inherits them from this thread.
                let _ = cpus.map(|cpus| cpus.bind_this_thread());
                let attend = || {
                    let ready = if is_for_sandbox { sandbox::drop_privileges() } else { Ok(()) };
                    let started =
                        ready.and_then(|()| link.child.start(&command, far_end.0.as_fd()));
                    drop(far_end);
                    post_mortem::note_oom_kills();
                    started
                        .map_err(|error| failure.set(error))
                        .map_or(Exit::Unknown, |pid| link.child.reap(pid))
                };
                let status = if is_apart {
                    child::randomise_addresses();
                    reaper::run(attend).unwrap_or(Exit::Unknown)
                } else {
                    attend()
                };
                socket.hang_up();
                drop(socket);
                link.record_death(|pipelines| {
                    post_mortem::examine(&link, pipelines, &{ fault_file }, status, wrapped)
                });
                for child in link.child.end_children(link.grace) {
                    offlane_report::tell(format_args!(
                        "killed process {child}, which device {} had started and left running; \
                         to keep it, start it through `setsid --fork`",
                        link.pid()
                    ));
                }
            }
        };
        let watcher = Thread::start(c"offlane-watch", WATCHER_STACK_BYTES, watch);
        let watcher = watcher.map_err(Error::os("start a thread to watch the device"))?;
        *link.watcher.lock() = Some(watcher);
        let process =
            Process { link, libraries: Mutex::default(), own_addresses: Default::default() };
        let timeout = Some(self.start_timeout.max(Duration::from_micros(1)))
            .filter(|_| !wrapped && !setup.wait_for_debugger);
        let pid =
            await_hello(&process.link, &socket, timeout).map_err(|(kind, reason)| match failure
                .get()
            {
                Some(error) if wrapped => {
                    self.refuse(format!("the command in OFFLOAD_EMUL_RUN fails: {error}"))
                }
                Some(error) => self.refuse(error),
                None => Error::Start { program: self.name().into(), reason: reason.into(), kind },
            })?;
        process.link.pid.get_or_init(|| pid);
        closing::close_at_exit(&process.link);
        // If the device has died already, its first use reports that.
        let _ = process.link.follow_streams();
        Ok(process)
    }

    /// The path to run, and the file behind it if that must be kept open.
    fn locate(&self, wrapped: bool) -> Result<(PathBuf, Option<Arc<File>>)> {
        // A wrapper is another process, in which `/proc/self` would not be the host.
        let proc =
            if wrapped { format!("/proc/{}", std::process::id()) } else { "/proc/self".into() };
        match &self.executable {
            Executable::File(path) => {
                path.metadata().map_err(|error| self.refuse(error))?;
                Ok((std::path::absolute(path).map_err(|error| self.refuse(error))?, None))
            }
            Executable::Memory(name, image) => {
                let file = elf::file_from(name, image, |reason| self.refuse(reason))?;
                Ok((format!("{proc}/fd/{}", file.as_raw_fd()).into(), Some(Arc::new(file))))
            }
            Executable::Current => {
                // The real path names the process in `ps`, and is the only one that valgrind can run.
                let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
                let running = File::open("/proc/self/exe")
                    .and_then(|file| file.metadata())
                    .map(identity)
                    .ok();
                let path = std::env::current_exe()
                    .ok()
                    .filter(|path| path.metadata().map(identity).ok() == running);
                Ok((path.unwrap_or_else(|| format!("{proc}/exe").into()), None))
            }
        }
    }

    fn setup(&self) -> Result<Setup> {
        Ok(Setup {
            version: VERSION,
            memory_limit: self.memory_limit,
            wait_for_debugger: offlane_settings::waits_for_debugger()?,
            host: std::process::id(),
            host_signals: signals::taken(),
            trace: offlane_trace::log_for_devices()
                .map_err(Error::Invalid)?
                .filter(|_| !self.is_for_sandbox)
                .map(|log| (log.into(), std::process::id())),
        })
    }

    /// Returns both ends of a socket that already holds the set-up message, and then the fault file
    /// and the outbox.
    fn connect(&self, setup: &Setup) -> io::Result<(Arc<Socket>, Socket, File, File)> {
        let (socket, far_end) = Socket::pair()?;
        let fault_file = offlane_channel::memory_file("offlane-fault")?;
        let outbox = offlane_channel::memory_file("offlane-outbox")?;
        socket.send(setup, &[fault_file.as_fd(), outbox.as_fd()])?;
        // The socket must not get the number of a standard stream that the host has closed. A
        // device that is started apart may also be sent the host's files under their own numbers,
        // which are low.
        let copy = |least| rustix::io::fcntl_dupfd_cloexec(&far_end.0, least);
        let far_end = Socket(copy(if self.is_apart { 63 } else { 3 }).or_else(|_| copy(3))?);
        Ok((Arc::new(socket), far_end, fault_file, outbox))
    }

    fn command(
        &self,
        wrapper: Vec<OsString>,
        path: PathBuf,
        engine: Engine,
        socket: &Socket,
    ) -> Result<Command> {
        let inode = rustix::fs::fstat(&socket.0).map_err(Error::os("inspect a socket"))?.st_ino;
        let ours = [
            (MARKER.into(), format!("{}:{inode}:{}", socket.0.as_raw_fd(), self.role).into()),
            ("OFFLOAD_MIC_INDEX".into(), engine.index().to_string().into()),
        ];
        if let Some(name) = self
            .environment
            .keys()
            .find(|name| name.is_empty() || name.as_encoded_bytes().contains(&b'='))
        {
            return Err(self.refuse(format!("{name:?} cannot name an environment variable")));
        }
        let inherited = self.inherit_environment.then(std::env::vars_os).into_iter().flatten();
        let environment: BTreeMap<_, _> =
            inherited.chain(self.environment.clone()).chain(ours).collect();
        let c_string = |text: OsString| {
            CString::new(text.into_vec()).map_err(|error| {
                self.refuse(format!(
                    "{:?} holds a NUL byte",
                    String::from_utf8_lossy(&error.into_vec())
                ))
            })
        };
        let name = self.arg0.clone().filter(|_| wrapper.is_empty());
        let program = c_string(wrapper.first().cloned().unwrap_or_else(|| path.clone().into()))?;
        let wrapper_words = wrapper.len();
        let words =
            wrapper.into_iter().chain([name.unwrap_or(path.into())]).chain(self.arguments.clone());
        let words: Vec<_> = words.map(c_string).collect::<Result<_>>()?;
        let environment: Vec<_> = environment
            .into_iter()
            .map(|(name, value)| c_string([name, value].join(OsStr::new("="))))
            .collect::<Result<_>>()?;
        let texts = [std::slice::from_ref(&program), &words, &environment];
        let descriptors = Inherited::named_in(texts, &words[..wrapper_words]);
        // These stay blocked until the device has installed its handlers, except under a debugger,
        // which needs Ctrl-C.
        let blocked = signals::deadly().filter(|_| wrapper_words == 0).collect();
        Ok(Command { program, words, environment, blocked, descriptors })
    }

    fn name(&self) -> String {
        match &self.executable {
            Executable::File(path) => path.display().to_string(),
            Executable::Memory(name, _) => name.clone(),
            Executable::Current => "this program".into(),
        }
    }

    fn refuse(&self, reason: impl ToString) -> Error {
        let (program, reason) = (self.name().into(), reason.to_string().into());
        Error::Start { program, reason, kind: io::ErrorKind::Other }
    }
}

impl ProgramExt for Program {
    fn c_host(self) -> Self {
        Self { prints_from_rust: false, ..self }
    }

    fn own_streams(self) -> Self {
        Self { follows_streams: false, ..self }
    }

    fn for_sandbox(self) -> Self {
        Self { is_for_sandbox: true, ..self.clean_env().own_streams() }
    }

    fn cpus(self, cpus: CpuMask) -> Self {
        Self { cpus: Some(cpus), ..self }
    }

    #[inline]
    fn spawn_apart(self, engine: Engine) -> Result<Process> {
        Self::spawn_apart(self, engine)
    }
}

/// Waits for the device to introduce itself. Returns its pid, or why it is now dead.
fn await_hello(
    link: &Link,
    socket: &Socket,
    timeout: Option<Duration>,
) -> Result<u32, (io::ErrorKind, String)> {
    use io::ErrorKind::{
        ConnectionReset, NotFound, Other, TimedOut, UnexpectedEof, Unsupported, WouldBlock,
    };
    /// How the dynamic linker exits when it cannot find a library.
    const LINKER_FAILED: Exit = Exit::Code(127);

    let hello = set_socket_timeout(&socket.0, Timeout::Recv, timeout)
        .map_err(io::Error::from)
        .and_then(|()| {
            let (hello, _) = socket.receive::<Hello>()?;
            set_socket_timeout(&socket.0, Timeout::Recv, None)?;
            Ok(hello)
        });
    let obstacle = match hello {
        Ok(Hello { version: VERSION, pid }) => return Ok(pid),
        Ok(Hello { version, .. }) => {
            let advice = "rebuild it with this version of Offlane";
            (Unsupported, format!("it speaks protocol {version}, not {VERSION}; {advice}"))
        }
        Err(error) if error.kind() == WouldBlock => {
            let timeout = timeout.unwrap_or_default();
            (
                TimedOut,
                format!("it did not start serving within {timeout:?}; is it a device program?"),
            )
        }
        Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset) => {
            let death = link.hung_up();
            let reason = match death.exit {
                Exit::Signal(_) => format!("before it served: {}", death.error(None)),
                exit => format!("it ended with {exit} before it served; is it a device program?"),
            };
            return Err((
                if death.exit == LINKER_FAILED { NotFound } else { UnexpectedEof },
                reason,
            ));
        }
        Err(error) => (Other, format!("it does not answer as a device does: {error}")),
    };
    link.kill(Cause::Killed);
    Err(obstacle)
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("name", &self.name())
            .field("arguments", &self.arguments)
            .finish_non_exhaustive()
    }
}
