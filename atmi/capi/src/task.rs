//! Launching kernels, at once or in two steps, and waiting for tasks.

use std::ffi::{c_int, c_void};

use atmi::hsa::Queue;
use atmi::raw::{KernelExt, LaunchExt};
use atmi::{Call, Device, Fence, Kernel, Launch, Place, Result, Task};
use parking_lot::RwLock;
use smallvec::SmallVec;

use crate::argument::{list, required};
use crate::parameters::{LaunchParameters, Request};
use crate::place::{ComputePlace, DeviceType};
use crate::session::Session;
use crate::status::{NO_TASK, Status, refuse, status, task_handle};

type Arguments = *const *const u8;

#[unsafe(no_mangle)]
static mut ATMI_NULL_TASK_HANDLE: u64 = NO_TASK;

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_task_launch(
    parameters: Option<&LaunchParameters>,
    kernel: u64,
    arguments: Arguments,
) -> u64 {
    task_handle("atmi_task_launch", || {
        let session = Session::current()?;
        let kernel = session.kernels.get(kernel)?;
        // SAFETY: the header's terms.
        let (request, call) = unsafe { prepare(&session, parameters, &kernel, arguments) }?;
        request.conclude(&session, request.describe(&session)?.spawn(call)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_task_create(
    parameters: Option<&LaunchParameters>,
    kernel: u64,
    arguments: Arguments,
) -> u64 {
    task_handle("atmi_task_create", || {
        let session = Session::current()?;
        let kernel = session.kernels.get(kernel)?;
        // SAFETY: the header's terms.
        let (request, call) = unsafe { prepare(&session, parameters, &kernel, arguments) }?;
        let task = request.describe(&session)?.create(call)?;
        session.followers.note(&session.runtime, task, request.tasks);
        Ok(task)
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_task_activate(task: u64) -> u64 {
    task_handle("atmi_task_activate", || {
        let (session, task) = (Session::current()?, Task::from_raw(task));
        session.followers.activate(&session.runtime, task).map(|()| task)
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_task_template_create(kernel: u64) -> u64 {
    task_handle("atmi_task_template_create", || {
        let session = Session::current()?;
        let (kernel, template) = (session.kernels.get(kernel)?, session.runtime.template()?);
        session.templates.lock().insert(template, kernel);
        Ok(template)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_task_template_activate(
    template: u64,
    parameters: Option<&LaunchParameters>,
    arguments: Arguments,
) -> u64 {
    task_handle("atmi_task_template_activate", || {
        let (session, template) = (Session::current()?, Task::from_raw(template));
        let Some(kernel) = session.templates.lock().get(&template).cloned() else {
            refuse!("{template} is not a template, or has been activated already");
        };
        // SAFETY: the header's terms.
        let (request, call) = unsafe { prepare(&session, parameters, &kernel, arguments) }?;
        request.describe(&session)?.fill(template, call)?;
        session.templates.lock().remove(&template);
        request.conclude(&session, template)
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_task_wait(task: u64) -> Status {
    status("atmi_task_wait", || {
        let session = Session::current()?;
        if task == NO_TASK {
            refuse!("the task is ATMI_NULL_TASK_HANDLE, which a failed launch returns");
        }
        session.wait(Task::from_raw(task))
    })
}

/// # Safety
/// The parameters and the arguments must be as the header says, and the kernel do no harm with them.
#[inline]
unsafe fn prepare<'a>(
    session: &Session,
    parameters: Option<&'a LaunchParameters>,
    kernel: &Kernel,
    arguments: Arguments,
) -> Result<(Request<'a>, Call)> {
    let (parameters, sizes) = (required("lparm", parameters)?, kernel.argument_sizes());
    // SAFETY: the caller's promise.
    let (request, pointers) =
        unsafe { (parameters.request(session)?, list("args", arguments, sizes.len() as c_int)?) };
    let mut values = SmallVec::<[&[u8]; 8]>::new();
    for (index, (&pointer, &size)) in pointers.iter().zip(sizes).enumerate() {
        if pointer.is_null() {
            refuse!("args[{index}] is null; it must point to the argument, even to a pointer");
        }
        // SAFETY: the caller's promise.
        values.push(unsafe { std::slice::from_raw_parts(pointer, size) });
    }
    let id = Some(parameters.implementation as u32).filter(|_| parameters.implementation != -1);
    let place =
        choose(session, parameters.place, request.group.place, |it| kernel.runs_on(id, it))?;
    let [acquire, release] = parameters.fences.map(fence);
    let mut launch = Launch::loose(parameters.grid, parameters.work_group)?;
    launch = launch.on(place).fences(acquire?, release?);
    launch = id.map_or(launch, |id| launch.implementation(id));
    if HOST_CALL_HANDLER.read().is_some() {
        launch = launch.host_call_buffer(ask_host_call_handler);
    }
    // SAFETY: the caller's promise.
    Ok((request, unsafe { kernel.call_with_bytes(launch, &values) }?))
}

/// Chooses among the devices that the task allows and that suit its kernel. It prefers one at its
/// group's place, and otherwise takes the first.
fn choose(
    session: &Session,
    asked: ComputePlace,
    by_group: ComputePlace,
    suits: impl Fn(Place) -> bool,
) -> Result<Place> {
    let runtime = &session.runtime;
    let (mut device, mut mask) = (asked.devices.first(runtime)?, asked.mask);
    if asked.devices.is_open() {
        let mut able = asked.devices.all(runtime)?.filter(|it| suits(it.place()));
        let is_preferred = |device: &&Device| by_group.devices.include(runtime, device);
        if let Some(preferred) = able.clone().find(is_preferred) {
            (device, mask) = (preferred, mask & by_group.mask);
        } else {
            // If no device suits, making the call fails with an error that lists the kernel's
            // implementations.
            device = able.next().unwrap_or(device);
        }
    }
    if DeviceType::of(device).meets(DeviceType::GPU) {
        session.check_gpus()?;
    }
    Ok(device.place().compute_units(mask))
}

fn fence(scope: u32) -> Result<Fence> {
    match scope {
        0 => Ok(Fence::None),
        1 => Ok(Fence::Agent),
        2 => Ok(Fence::System),
        _ => refuse!("{scope} is no fence scope; use ATMI_FENCE_SCOPE_SYSTEM"),
    }
}

/// `atmi_task_hostcall_handler_t`.
type HostCallHandler = unsafe extern "C" fn(queue: *mut c_void, gpu: u32) -> u64;

/// Outside the session, since libraries register theirs before the program starts ATMI.
static HOST_CALL_HANDLER: RwLock<Option<HostCallHandler>> = RwLock::new(None);

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_register_task_hostcall_handler(new: Option<HostCallHandler>) -> Status {
    status("atmi_register_task_hostcall_handler", || {
        let (new, mut handler) = (required("fp", new)?, HOST_CALL_HANDLER.write());
        if handler.is_some() {
            refuse!("there is a handler already");
        }
        *handler = Some(new);
        Ok(())
    })
}

fn ask_host_call_handler(queue: &Queue, place: Place) -> u64 {
    let handler = *HOST_CALL_HANDLER.read();
    // SAFETY: the program has registered it for this.
    handler.map_or(0, |handler| unsafe { handler(queue.raw().cast(), place.index() as u32) })
}

pub(crate) fn forget_host_call_handler() {
    *HOST_CALL_HANDLER.write() = None;
}
