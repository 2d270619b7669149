//! Giving the heap to every device of the engine, and running the registered initialisers in each.
//!
//! The engine calls this module for each process when it starts and when it loads an image. A
//! process is left alone if none of its modules links this crate.

#![allow(unsafe_code)]

use offload_engine::Call;
use offload_engine::coi::Function;
use offload_engine::coi::raw::ProcessExt;
use offload_engine::raw::{KERNELS, Kernel, Peer, linkme, services};
use parking_lot::Mutex;

use crate::handshake::Step;
use crate::memory::Plan;
use crate::{Error, Heap, Result};

const SERVICE: &str = "offlane::share_heap";

#[linkme::distributed_slice(KERNELS)]
#[linkme(crate = linkme)]
static SHARE_HEAP: Kernel = Kernel::new(
    || SERVICE,
    || services::SIGNATURE.into(),
    |call| {
        // SAFETY: no `#[kernel]` has this signature, so only `ask` below calls this.
        call.reply(&unsafe { Step::answer(call.data()) });
        Ok(())
    },
);

type Initialiser = dyn Fn() -> Call<'static, Result<()>> + Send + Sync;

static INITIALISERS: Mutex<Vec<&'static Initialiser>> = Mutex::new(Vec::new());

impl Heap {
    /// Runs the call that `make` builds once in each device's process: now in those that are running,
    /// and in later ones before any other call. Initialisers run in the order of registration.
    ///
    /// A failure is returned from here for a running device, and fails the start of a later one.
    pub fn register_initialiser(
        self,
        make: impl Fn() -> Call<'static, Result<()>> + Send + Sync + 'static,
    ) -> Result<()> {
        self.me()?;
        INITIALISERS.lock().push(Box::leak(Box::new(make)));
        share_with_all()
    }
}

fn ask(peer: &Peer, service: &Function, step: Step) -> Result<()> {
    Step::outcome(&peer.ask(service, &step.encode())?)
}

pub(crate) fn all_have_room_for(plan: &Plan) -> bool {
    let objects = |peer: &Peer| {
        let services = peer.services(SERVICE).unwrap_or_default();
        let answer = services.first().map(|service| ask(peer, service, Step::Probe(*plan)));
        matches!(answer, Some(Err(Error::Mapping(_))))
    };
    !Peer::running().iter().any(objects)
}

/// A device that dies meanwhile is not an error here: its next call will say so.
pub(crate) fn share_with_all() -> Result<()> {
    Peer::watch(|peer| {
        bring_up_to_date(peer).map_err(|error| match error {
            Error::Engine(error) => error,
            error => offload_engine::Error::Init(error.to_string()),
        })
    });
    let update = |peer: &Peer| {
        bring_up_to_date(peer)
            .or_else(|error| peer.process().check().map_or(Ok(()), |()| Err(error)))
    };
    Peer::running().iter().map(update).fold(Ok(()), Result::and)
}

/// A peer's progress is zero until it has joined, and then one more than the initialisers it has run.
fn bring_up_to_date(peer: &Peer) -> Result<()> {
    // The devices of a forked child get no heap.
    let Ok(heap) = Heap::get() else { return Ok(()) };
    let (plan, mut progress) = (heap.0.plan, peer.progress());
    let services = peer.services(SERVICE)?;
    let Some(first) = services.first() else { return Ok(()) };
    if *progress == 0 {
        let file = peer.process().send_file(heap.file()).map_err(offload_engine::Error::from)?;
        ask(peer, first, Step::Join(plan, file))?;
        *progress = 1;
    }
    if services.len() > 1 || first.library().is_some() {
        services.iter().try_for_each(|service| ask(peer, service, Step::Adopt(plan)))?;
    }
    let due = INITIALISERS.lock()[*progress - 1..].to_vec();
    due.into_iter().try_for_each(|make| {
        *progress += 1;
        peer.run(make())?
    })
}
