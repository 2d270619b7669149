//! A kernel with its place, its grid and its arguments: all checked, and ready to be a task.

#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use offlane_code_object::Hidden;
use offlane_hsa::{AgentKind, Fence, Grid, Packet, Queue};

use crate::argument::{Arguments, Kind};
use crate::enqueue::Requests;
use crate::gpu::Gpus;
use crate::kernel::{CpuFunction, GpuCode};
use crate::types::Declared;
use crate::work::{Body, Job};
use crate::{Argument, BoxError, Error, Item, Kernel, Place, Result, Task, for_each};

/// One wave, or two on a Radeon.
const DEFAULT_GROUP: u32 = 64;

/// Where and how widely a kernel runs.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Launch {
    grid: [u32; 3],
    group: Option<[u32; 3]>,
    pub(crate) place: Option<Place>,
    pub(crate) implementation: Option<u32>,
    fences: (Fence, Fence),
    hidden: Hidden,
    host_call_buffer: Option<BufferSource>,
    pub(crate) is_loose: bool,
}

/// Gives the address of the host-call buffer for a dispatch on this queue and place.
pub type BufferSource = fn(&Queue, Place) -> u64;

impl Launch {
    /// That many work-items in a row.
    pub fn linear(items: u32) -> Self {
        Self::grid([items, 1, 1])
    }

    /// That many work-items in each dimension. With none, the task does nothing.
    pub fn grid(items: [u32; 3]) -> Self {
        let (group, place, implementation, fences, hidden, host_call_buffer) = Default::default();
        Self {
            grid: items,
            group,
            place,
            implementation,
            fences,
            hidden,
            host_call_buffer,
            is_loose: false,
        }
    }

    /// The shape of a GPU's work-groups: by default what the kernel requires, or 64 in a row.
    pub fn group(self, items: [u32; 3]) -> Self {
        Self { group: Some(items), ..self }
    }

    /// The device: by default the first that the implementation is for.
    pub fn on(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    /// The implementation: by default the first that suits the place.
    pub fn implementation(self, id: u32) -> Self {
        Self { implementation: Some(id), ..self }
    }

    /// The fences before and after a kernel on a GPU. By default both cover the whole system.
    pub fn fences(self, acquire: Fence, release: Fence) -> Self {
        Self { fences: (acquire, release), ..self }
    }

    /// The hidden arguments that the runtime cannot know, such as the global offset and HIP's dynamic
    /// shared memory. It fills in the grid, the queue, and the buffers for `printf` and host calls
    /// unless these are given.
    pub fn hidden(self, hidden: Hidden) -> Self {
        Self { hidden, ..self }
    }

    /// See [`LaunchExt::host_call_buffer`](crate::raw::LaunchExt::host_call_buffer).
    pub(crate) fn host_call_buffer(self, source: BufferSource) -> Self {
        Self { host_call_buffer: Some(source), ..self }
    }
}

/// A kernel with its arguments. It does nothing until it is made a task, and a clone runs again.
#[derive(Clone)]
#[must_use = "give it to a group or a graph"]
pub struct Call(Target);

#[derive(Clone)]
enum Target {
    Cpu(Box<CpuCall>),
    Gpu(Box<GpuCall>),
}

#[derive(Clone)]
struct CpuCall {
    name: Arc<str>,
    /// `None` for an empty grid on a GPU.
    function: Option<Arc<CpuFunction>>,
    size: [usize; 3],
    arguments: Arguments,
}

#[derive(Clone)]
pub(crate) struct GpuCall {
    pub(crate) code: Arc<GpuCode>,
    pub(crate) place: Place,
    fences: (Fence, Fence),
    pub(crate) hidden: Hidden,
    pub(crate) host_call_buffer: Option<BufferSource>,
    arguments: Arguments,
    /// What the kernel left in its queue's `printf` buffer.
    pub(crate) printed: Vec<u8>,
    /// The requests for tasks that it left in its queue's mailbox.
    pub(crate) requests: Option<Box<Requests>>,
    /// In barrier mode, the tasks that it waits for, and how many of them were seen under way.
    pub(crate) after: Vec<Task>,
    pub(crate) under_way: usize,
}

impl Kernel {
    /// Makes a call of any implementation, and checks the number, sizes and types of its arguments.
    ///
    /// # Safety
    /// Each time that the call runs, the machine code must do no harm with these arguments. It must
    /// stay inside its buffers, and dependencies must keep it from racing with the host. The same
    /// goes for whatever it [launches](crate::Runtime::add_kernel_type).
    pub unsafe fn call(&self, launch: Launch, arguments: &[&dyn Argument]) -> Result<Call> {
        let place = launch.place.unwrap_or_else(|| self.home(launch.implementation));
        if place.kind() != AgentKind::Gpu {
            return self.call_on_cpu(launch.on(place), arguments);
        }
        let (code, arguments) =
            (self.gpu_code(launch.implementation, place)?, Arguments::new(arguments));
        code.metadata
            .check(arguments.explicit())
            .map_err(|error| Error::Invalid(error.to_string()))?;
        let refuse = |reason| Error::Invalid(format!("kernel `{}` {reason}", code.metadata.name));
        let declared = code.types.get_or_init(|| Declared::of(&code.metadata));
        for (index, ((_, given), declared)) in arguments.iter().zip(declared).enumerate() {
            if let Some(mismatch) = declared.mismatch(given) {
                let name = &code.metadata.name;
                return Err(Error::Invalid(format!(
                    "argument {index} of kernel `{name}` {mismatch}"
                )));
            }
        }
        let is_foreign = |(_, kind): (_, &Kind)| matches!(kind, Kind::Buffer { owner: Some(owner), .. } if *owner != code.agent);
        if let Some(index) = arguments.iter().position(is_foreign) {
            return Err(refuse(format!(
                "runs on {place}, but argument {index} is in another device's memory; copy it"
            )));
        }
        let units = code.agent.compute_units().clamp(1, u64::BITS);
        if place.mask() << (u64::BITS - units) == 0 {
            return Err(refuse(format!(
                "is given the mask {:#x}, with none of the {units} compute units",
                place.mask()
            )));
        }
        let group = code.group(&launch).map_err(refuse)?;
        if launch.grid.contains(&0) {
            let call = CpuCall { name: self.name.clone(), function: None, size: [0; 3], arguments };
            return Ok(Call(Target::Cpu(Box::new(call))));
        }
        let (mut hidden, fences) = (launch.hidden, launch.fences);
        (hidden.grid, hidden.group) = (launch.grid, group);
        hidden.dimensions = Grid { items: launch.grid, group }.dimensions();
        let (code, after) = (code.clone(), Vec::new());
        Ok(Call(Target::Gpu(Box::new(GpuCall {
            code,
            place,
            fences,
            hidden,
            host_call_buffer: launch.host_call_buffer,
            arguments,
            printed: Vec::new(),
            requests: None,
            after,
            under_way: 0,
        }))))
    }

    /// Makes a call of a CPU implementation, which needs no promises.
    pub fn call_on_cpu(&self, launch: Launch, arguments: &[&dyn Argument]) -> Result<Call> {
        let function =
            self.cpu_function(launch.implementation, launch.place.unwrap_or(Place::cpu(0)))?;
        let (name, expected, given) = (self.name.clone(), self.sizes.len(), arguments.len());
        if expected != given {
            return Err(Error::Invalid(format!(
                "kernel `{name}` takes {expected} arguments but was given {given}"
            )));
        }
        let arguments = Arguments::new(arguments);
        for (index, ((bytes, kind), &expected)) in arguments.iter().zip(&self.sizes).enumerate() {
            if bytes.len() != expected && !matches!(kind, Kind::Local(_)) {
                return Err(Error::Invalid(format!(
                    "argument {index} of kernel `{name}` has {expected} bytes but was given {}",
                    bytes.len()
                )));
            }
        }
        let (function, size) = (Some(function.clone()), launch.grid.map(|side| side as usize));
        Ok(Call(Target::Cpu(Box::new(CpuCall { name, function, size, arguments }))))
    }
}

impl GpuCode {
    /// The shape of the work-groups, if the kernel and the GPU allow it.
    fn group(&self, launch: &Launch) -> Result<[u16; 3], String> {
        let declared = self.metadata.max_workgroup_size.unwrap_or(u32::MAX);
        // The compiler relies on its limit for the range of an id, for the LDS that it gives to each
        // item, and to drop the barriers of a single wave.
        let is_harmless = launch.is_loose
            && declared > DEFAULT_GROUP
            && self.metadata.group_segment_size == 0
            && launch.group.iter().flatten().all(|&side| side <= declared);
        let most = if is_harmless { u32::MAX } else { declared }.min(self.agent.max_group_size());
        let required = self.metadata.required_workgroup_size.filter(|it| !it.contains(&0));
        let group = launch.group.or(required).unwrap_or([DEFAULT_GROUP.min(most), 1, 1]);
        let items = group.iter().fold(1_u32, |items, &side| items.saturating_mul(side));
        match required {
            Some(required) if required != group => {
                Err(format!("requires work-groups of {required:?}, not {group:?}"))
            }
            _ if items == 0 || items > most => {
                Err(format!("takes 1 to {most} items in a work-group, not {group:?}"))
            }
            _ => Ok(group.map(|side| side as u16)),
        }
    }
}

impl Call {
    pub(crate) fn job(self) -> Job<'static> {
        match self.0 {
            Target::Cpu(call) => Job::cpu(call),
            Target::Gpu(call) => Job::Gpu(call),
        }
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        matches!(self.0, Target::Gpu(_))
    }
}

impl Body for Box<CpuCall> {
    fn run(&mut self) -> Result<(), BoxError> {
        let (Some(function), Some(task)) = (&self.function, Task::current()) else { return Ok(()) };
        let (size, arguments) = (self.size, &self.arguments);
        for_each(size, |id| function(&Item { id, size, task, arguments }))
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl GpuCall {
    pub(crate) fn name(&self) -> &str {
        &self.code.metadata.name
    }

    pub(crate) fn block_size(&self) -> usize {
        self.code.block_size
    }

    /// Whether it needs its queue's buffer for `printf`.
    pub(crate) fn prints(&self) -> bool {
        self.code.takes_printf_buffer && self.hidden.printf_buffer == 0
    }

    /// Whether it may launch tasks, and so needs its queue's mailbox.
    pub(crate) fn enqueues(&self) -> bool {
        self.code.mailbox_argument.is_some()
    }

    pub(crate) fn belongs_to(&self, gpus: &Gpus) -> bool {
        Arc::ptr_eq(&self.code.runtime, &gpus.identity)
    }

    /// Leaves in `block` what belongs at the address `kernarg`, and returns the packet.
    pub(crate) fn pack(
        &self,
        hidden: &Hidden,
        kernarg: u64,
        block: &mut Vec<u8>,
    ) -> Result<Packet> {
        let GpuCode { metadata, loaded, .. } = &*self.code;
        block.resize(self.block_size(), 0);
        let group_bytes = metadata.pack(self.arguments.explicit(), hidden, block);
        let group_bytes = group_bytes.map_err(|error| Error::Invalid(error.to_string()))?;
        let grid = Grid { items: hidden.grid, group: hidden.group };
        let added = group_bytes.saturating_sub(loaded.group_segment_size());
        Ok(Packet::dispatch(loaded, grid, kernarg, added).fences(self.fences.0, self.fences.1))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Target::Cpu(call) => write!(f, "Call({:?} on a CPU)", call.name),
            Target::Gpu(call) => write!(f, "Call({:?} on {})", call.name(), call.place),
        }
    }
}
