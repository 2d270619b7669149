//! `myoiLibInit` and `myoiLibFini` in the host, and what a device number means between those two
//! calls.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use myo_shim::raw::pick_device;
use offlane_myo_common::argument::{InitFunction, Name, Procedure, initialise, required};
use offlane_myo_common::protocol::Operation;
use offlane_myo_common::{Result, Status, guard, heap};
use parking_lot::RwLock;

use crate::calls::{Callee, call};
use crate::device::{self, DEVICES, Device};

const DEVICE_ID: c_int = 1;
const POST_INIT: c_int = 2;
const END: c_int = -1;

const ALL_NODES: c_int = 0;
const HOST_NODE: c_int = -1;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Fresh,
    Running,
    Finalised,
}

struct Library {
    stage: Stage,
    /// The nodes to use, or none for all of them.
    nodes: Vec<c_int>,
    /// Functions that the devices of a node run before any other.
    post_init: Vec<(c_int, Vec<u8>)>,
}

static LIBRARY: RwLock<Library> =
    RwLock::new(Library { stage: Stage::Fresh, nodes: Vec::new(), post_init: Vec::new() });

impl Device {
    fn node(&self) -> c_int {
        self.engine as c_int + 1
    }

    /// Gives the device the heap, and runs the post-init functions that it has not run yet.
    #[cold]
    fn catch_up(&self) -> Result {
        let _one_at_a_time = self.catching_up.lock();
        self.join(heap()?)?;
        let done = self.progress.load(Acquire).saturating_sub(1);
        let (due, mut outcome) = (LIBRARY.read().post_init[done..].to_vec(), Ok(()));
        for (_, name) in due.iter().filter(|(node, _)| [ALL_NODES, self.node()].contains(node)) {
            outcome = outcome.and(call(self, Operation::CallAfterInit, Callee::Named(name), 0));
        }
        self.progress.store(done + due.len() + 1, Release);
        outcome
    }
}

impl Library {
    fn in_use<'d>(&self, devices: &'d [Arc<Device>]) -> impl Iterator<Item = &'d Arc<Device>> {
        let is_chosen =
            |device: &Device| self.nodes.is_empty() || self.nodes.contains(&device.node());
        devices.iter().filter(move |device| self.stage == Stage::Running && is_chosen(device))
    }
}

/// The device that `number` means, ready for a call, with its index. `None` is the host.
#[inline]
pub(crate) fn choose(number: c_int) -> Result<Option<(usize, Arc<Device>)>> {
    let (library, devices) = (LIBRARY.read(), DEVICES.read());
    let index = pick_device(number, library.in_use(&devices).count())?;
    let chosen =
        index.and_then(|index| Some((index, library.in_use(&devices).nth(index)?.clone())));
    let goal = library.post_init.len() + 1;
    drop((library, devices));
    if let Some((_, device)) = chosen.as_ref().filter(|it| it.1.progress.load(Acquire) < goal) {
        device.catch_up()?;
    }
    Ok(chosen)
}

#[inline]
pub(crate) fn check_running() -> Result {
    match LIBRARY.read().stage {
        Stage::Running => Ok(()),
        Stage::Fresh => {
            Err(Status::NotInitialized.because("call myoiLibInit before a remote call"))
        }
        Stage::Finalised => Err(Status::AlreadyFinalized.because("myoiLibFini has been called")),
    }
}

/// Initialises the library with no parameters, unless it has been, or has been finalised.
pub(crate) fn start() -> Result {
    heap()?;
    if LIBRARY.read().stage == Stage::Fresh {
        let mut library = LIBRARY.write();
        library.stage = if library.stage == Stage::Fresh { Stage::Running } else { library.stage };
    }
    Ok(())
}

/// `MyoiUserParams`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Parameter {
    kind: c_int,
    node: c_int,
}

#[derive(Default)]
struct Parameters {
    nodes: Vec<c_int>,
    on_devices: Vec<(c_int, Vec<u8>)>,
    in_host: Vec<Procedure>,
}

impl Parameters {
    /// # Safety
    /// `next` is null, or points to a list as the header describes it.
    unsafe fn read(mut next: *const Parameter) -> Result<Self> {
        let mut all = Self::default();
        // SAFETY: nothing is read past the end, and a post-init entry has its pointer after it.
        unsafe {
            while let Some(&Parameter { kind, node }) = next.as_ref().filter(|it| it.kind != END) {
                let after = next.add(1);
                match (kind, node) {
                    (DEVICE_ID, 1..) => all.nodes.push(node),
                    (POST_INIT, HOST_NODE) => {
                        let function = after.cast::<Option<Procedure>>().read_unaligned();
                        all.in_host.push(required(function, "a post-init function")?);
                    }
                    (POST_INIT, ALL_NODES..) => {
                        all.on_devices
                            .push((node, after.cast::<Name>().read_unaligned().get()?.into()));
                    }
                    _ => {
                        let reason =
                            format!("myoiLibInit has no parameter of type {kind} for node {node}");
                        return Err(Status::InvalidArgument.because(reason));
                    }
                }
                next = after.add(usize::from(kind == POST_INIT));
            }
        }
        Ok(all)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoiLibInit(parameters: *const Parameter, function: InitFunction) -> Status {
    guard(|| {
        // SAFETY: the header asks the same of the caller.
        let Parameters { nodes, on_devices, in_host } = unsafe { Parameters::read(parameters) }?;
        start().and_then(|()| check_running())?;
        let mut library = LIBRARY.write();
        library.nodes.extend(nodes);
        library.post_init.extend(on_devices);
        let devices: Vec<_> = library.in_use(&device::all()).cloned().collect();
        drop(library);
        initialise(function)?;
        in_host.iter().for_each(|function| function());
        devices.iter().map(|device| device.catch_up()).fold(Ok(()), Result::and)
    })
}

/// The heap stays, since static destructors may still use it.
#[unsafe(no_mangle)]
pub(crate) extern "C" fn myoiLibFini() {
    guard(|| {
        let mut library = LIBRARY.write();
        if library.stage == Stage::Running {
            library.stage = Stage::Finalised;
            drop(library);
            device::all().iter().for_each(|device| device.close());
        }
        Ok(())
    });
}
