//! The device's side: what a program runs in order to be a [`Process`](crate::Process).
//!
//! The thread that calls [`Server::serve`] answers the control socket, and starts a thread for each
//! pipeline. The device trusts the host: it is the host that must survive the device.

mod confine;
mod control;
mod debugger;
mod fault;
mod foreign;
mod functions;
mod heap_limit;
pub(crate) mod holds;
mod host_signals;
mod invocation;
mod marker;
pub(crate) mod notices;
mod outbox;
pub(crate) mod panics;
mod sandbox;
mod system_calls;
mod worker;
pub(crate) mod x86_64;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;

pub use invocation::Invocation;
pub(crate) use marker::is_starting;

use crate::raw::{Handler, Table, TableOfLibrary};
use crate::raw::{InvocationExt, ServerExt};
use crate::wire::VERSION;
use crate::wire::control::{Hello, Setup, Socket};
use crate::{Error, Result};

/// This process's connection to the host that started it.
#[must_use = "the host waits until `serve` is called"]
pub struct Server {
    socket: Socket,
    setup: Result<Setup>,
    functions: HashMap<String, Handler>,
    services: HashSet<String>,
    tables: Option<(Box<dyn Table>, TableOfLibrary)>,
    before_calls: fn(),
}

impl Server {
    /// Takes up the connection, if this process was started as a device.
    ///
    /// From here on a crash is recorded for the host, signals for the whole job are left to the
    /// host, and the process dies with the host. Call it early, on the main thread.
    pub fn connect() -> Option<Self> {
        Self::connect_as("")
    }

    /// Like [`connect`](Self::connect), if the host asked for this [role](crate::Program::role).
    pub fn connect_as(role: &str) -> Option<Self> {
        let socket = marker::claim(role)?;
        let setup = set_up(&socket);
        Some(Self {
            socket,
            setup,
            functions: HashMap::new(),
            services: HashSet::new(),
            tables: None,
            before_calls: || (),
        })
    }

    /// Offers `function` under `name`. Its error reaches the host as [`Error::Refused`].
    pub fn function(
        mut self,
        name: &str,
        function: impl Fn(&mut Invocation<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(name.into(), Arc::new(move |invocation| invocation.guard(&function)));
        self
    }

    /// Serves until the host shuts the process down and the queued calls have finished.
    ///
    /// After an error calls may still be running, and the process should exit.
    pub fn serve(self) -> Result<()> {
        marker::mark_serving();
        // Even after a failed set-up, since this is how the host learns our version.
        let hello = self.socket.send(&Hello { version: VERSION, pid: std::process::id() }, &[]);
        hello.map_err(Error::os("greet the host"))?;
        let functions = functions::Functions::new(self.functions, self.services, self.tables);
        control::serve(&self.socket, functions, self.setup?, self.before_calls)
    }
}

impl ServerExt for Server {
    fn service(
        mut self,
        name: &str,
        function: impl Fn(&mut Invocation<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.services.insert(name.into());
        self.function(name, function)
    }

    fn tables(mut self, executable: Box<dyn Table>, of_library: TableOfLibrary) -> Self {
        self.tables = Some((executable, of_library));
        self
    }

    fn before_calls(self, hook: fn()) -> Self {
        Self { before_calls: hook, ..self }
    }
}

fn set_up(socket: &Socket) -> Result<Setup> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))
        .map_err(Error::os("ask to die with the host"))?;
    let (setup, files) = socket.receive::<Setup>().map_err(Error::os("hear from the host"))?;
    let (VERSION, Ok([fault_file, outbox])) = (setup.version, <[_; 2]>::try_from(files)) else {
        return Err(Error::Invalid(
            "the host has another version of Offlane, or `ulimit -n` is too low".into(),
        ));
    };
    fault::install(File::from(fault_file));
    host_signals::install(&setup);
    outbox::install(File::from(outbox));
    if setup.wait_for_debugger {
        debugger::wait_for_one();
    }
    Ok(setup)
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
