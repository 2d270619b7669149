//! The sink's connection to its host, from before `main` until the shutdown.
//!
//! The connection is taken up when the library is loaded, so that a crash or the host's death is
//! dealt with from the start. A thread of its own serves it. Calls run only once the program says so.

use std::sync::OnceLock;
use std::time::Duration;

use coi::device::Server;
use coi::raw::ServerExt;
use offlane_coi_common::{Result, Status, guard};
use offlane_thread::{Thread, USER_STACK_BYTES};
use parking_lot::{Condvar, Mutex};

/// How long `COIProcessCreate*` waits for the sink to start accepting calls. A sink that fails
/// within this time fails its own creation. A sink that first needs something from the host is not
/// held up for ever.
const START_UP: Duration = Duration::from_secs(1);

struct Connection(Server);

// SAFETY: only a server's tables are bound to a thread, and this one is given none.
unsafe impl Send for Connection {}

impl Connection {
    fn serve(self) {
        STARTING.wait_while_for(&mut STARTED.lock(), |started| !*started, START_UP);
        let server =
            self.0.before_calls(|| STARTING.wait_while(&mut STARTED.lock(), |started| !*started));
        ENDED.get_or_init(|| guard(|| server.serve().map_err(|_| Status::Error)));
    }
}

static STARTED: Mutex<bool> = Mutex::new(false);
static STARTING: Condvar = Condvar::new();
static ENGINE: OnceLock<u32> = OnceLock::new();
static ENDED: OnceLock<Status> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() -> Status = connect;

extern "C" fn connect() -> Status {
    guard(|| {
        let connection = Connection(Server::connect().ok_or(Status::NotInitialized)?);
        Thread::start(c"offlane-serve", USER_STACK_BYTES, move || connection.serve()).map_err(
            |error| {
                Status::ResourceExhausted
                    .because(format_args!("cannot start the sink's thread: {error}"))
            },
        )?;
        let index = std::env::var("OFFLOAD_MIC_INDEX").ok().and_then(|index| index.parse().ok());
        ENGINE.get_or_init(|| index.unwrap_or(0));
        Ok(())
    })
}

/// The index of this sink's engine. Fails if no host started the process.
pub(crate) fn engine() -> Result<u32> {
    ENGINE.get().copied().ok_or(Status::NotInitialized)
}

/// Lets calls run.
pub(crate) fn start() -> Result {
    engine()?;
    *STARTED.lock() = true;
    STARTING.notify_all();
    Ok(())
}

/// Blocks until the host has asked for the shutdown and the queued calls have run.
pub(crate) fn wait() -> Result {
    let status = *ENDED.wait();
    status.when(status != Status::Success)
}
