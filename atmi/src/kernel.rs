//! A kernel: one list of arguments, and any number of implementations for CPUs and GPUs.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use offlane_code_object::{ArgumentKind, PrintfFormat};
use offlane_hsa::{Agent, AgentKind};

use crate::argument::{Arguments, Kind};
use crate::raw::ItemExt;
use crate::raw::KernelExt;
use crate::types::{Declared, may_be_read_as};
use crate::{BoxError, Buffer, Call, Error, Launch, Outcome, Place, Result, Task};

/// A kernel's machine code on one GPU.
#[derive(Debug)]
#[non_exhaustive]
pub struct GpuCode {
    /// Its arguments and its needs, as its compiler wrote them.
    pub metadata: offlane_code_object::Kernel,
    /// Those of its explicit arguments, from its first call on.
    pub(crate) types: OnceLock<Box<[Declared]>>,
    /// The formats of the OpenCL `printf` calls in its module.
    pub(crate) printf_formats: Arc<[PrintfFormat]>,
    /// What the HSA runtime has made of it.
    pub loaded: offlane_hsa::Kernel,
    pub(crate) agent: Agent,
    pub(crate) block_size: usize,
    pub(crate) takes_printf_buffer: bool,
    pub(crate) takes_host_call_buffer: bool,
    /// Where its arguments hold the address of a mailbox, if it may launch tasks.
    pub(crate) mailbox_argument: Option<usize>,
    pub(crate) runtime: Arc<()>,
}

pub(crate) type CpuFunction = dyn Fn(&Item<'_>) -> Result<(), BoxError> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Implementation {
    Cpu(Arc<CpuFunction>),
    /// By GPU.
    Gpu(Arc<[Option<Arc<GpuCode>>]>),
}

/// What a task can [call](Self::call). Dropping it releases it; calls that have been made still run.
///
/// A [`Module`](crate::Module) has those with machine code. This one has a closure instead:
///
/// ```
/// use atmi::{Item, Kernel, Launch, Runtime};
///
/// let runtime = Runtime::builder().without_gpus().start()?;
/// let (sender, products) = std::sync::mpsc::channel();
/// let mut times = Kernel::new("times", &[size_of::<usize>()]);
/// times.add_cpu(0, move |item: &Item<'_>| -> Result<(), atmi::BoxError> {
///     Ok(sender.send(item.id[0] * item.value::<usize>(0)?)?)
/// })?;
/// let call = times.call_on_cpu(Launch::linear(4), &[&10_usize])?;
/// runtime.scope(|scope| scope.spawn(call))?;
/// assert_eq!(products.try_iter().sum::<usize>(), 60);
/// # Ok::<(), atmi::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel {
    pub(crate) name: Arc<str>,
    pub(crate) sizes: Vec<usize>,
    implementations: Vec<(u32, Implementation)>,
}

impl Kernel {
    /// A kernel with no implementation yet, whose arguments have these sizes. A buffer's is 8.
    pub fn new(name: &str, argument_sizes: &[usize]) -> Self {
        Self { name: name.into(), sizes: argument_sizes.into(), implementations: Vec::new() }
    }

    pub(crate) fn from_code(name: &str, code: Arc<[Option<Arc<GpuCode>>]>) -> Option<Self> {
        let arguments = code.iter().flatten().next()?.metadata.explicit_arguments();
        let sizes = arguments.map(|argument| argument.size as usize).collect();
        Some(Self {
            name: name.into(),
            sizes,
            implementations: vec![(0, Implementation::Gpu(code))],
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of each of its arguments.
    pub fn argument_sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// Adds a closure, which is called for each item of a launch's grid.
    pub fn add_cpu<R: Outcome>(
        &mut self,
        id: u32,
        function: impl Fn(&Item<'_>) -> R + Send + Sync + 'static,
    ) -> Result<()> {
        self.add(id, Implementation::Cpu(Arc::new(move |item| function(item).into_result())))
    }

    /// Adds the machine code of `kernel`, which was found in a module and takes the same arguments.
    pub fn add_gpu(&mut self, id: u32, kernel: &Self) -> Result<()> {
        let code = kernel.implementations.iter().find_map(|(_, it)| match it {
            Implementation::Gpu(code) => Some(code),
            Implementation::Cpu(_) => None,
        });
        let (ours, theirs) = (&self.name, &kernel.name);
        let code =
            code.ok_or_else(|| Error::NotFound(format!("kernel `{theirs}` has no GPU code")))?;
        for GpuCode { metadata, .. } in code.iter().flatten().map(|code| &**code) {
            let (count, expected) = (metadata.explicit_arguments().count(), self.sizes.len());
            if count != expected {
                return Err(Error::Invalid(format!(
                    "`{theirs}` takes {count} arguments, but kernel `{ours}` has {expected}"
                )));
            }
            for (index, (argument, &size)) in
                metadata.explicit_arguments().zip(&self.sizes).enumerate()
            {
                if argument.size as usize != size
                    && argument.kind != ArgumentKind::DynamicSharedPointer
                {
                    let name = argument.name.as_ref().or(argument.type_name.as_ref());
                    return Err(Error::Invalid(format!(
                        "argument {index} (`{}`) of `{theirs}` has {} bytes, but kernel `{ours}` gives it {size}",
                        name.map_or(argument.kind.name(), String::as_str),
                        argument.size,
                    )));
                }
            }
        }
        self.add(id, Implementation::Gpu(code.clone()))
    }

    fn add(&mut self, id: u32, implementation: Implementation) -> Result<()> {
        if self.implementations.iter().any(|(taken, _)| *taken == id) {
            let name = &self.name;
            return Err(Error::Invalid(format!(
                "kernel `{name}` already has an implementation {id}"
            )));
        }
        self.implementations.push((id, implementation));
        Ok(())
    }

    /// See [`KernelExt::gpu_code`](crate::raw::KernelExt::gpu_code).
    pub(crate) fn gpu_code(&self, id: Option<u32>, place: Place) -> Result<&Arc<GpuCode>> {
        self.select(id, place, |implementation| match implementation {
            Implementation::Gpu(code) if place.kind() == AgentKind::Gpu => {
                code.get(place.index())?.as_ref()
            }
            _ => None,
        })
    }

    pub(crate) fn cpu_function(&self, id: Option<u32>, place: Place) -> Result<&Arc<CpuFunction>> {
        self.select(id, place, |implementation| match implementation {
            Implementation::Cpu(function) if place.kind() == AgentKind::Cpu => Some(function),
            _ => None,
        })
    }

    pub(crate) fn any_gpu_code(&self) -> Option<&Arc<GpuCode>> {
        self.implementations.iter().find_map(|(_, implementation)| match implementation {
            Implementation::Gpu(code) => code.iter().flatten().next(),
            Implementation::Cpu(_) => None,
        })
    }

    /// Where an implementation runs if a launch does not say: on the CPU, or its first GPU.
    pub(crate) fn home(&self, id: Option<u32>) -> Place {
        let found = self.implementations.iter().find(|(own, _)| id.is_none_or(|id| id == *own));
        match found {
            Some((_, Implementation::Gpu(code))) => {
                Place::gpu(code.iter().position(Option::is_some).unwrap_or(0))
            }
            _ => Place::cpu(0),
        }
    }

    fn select<'a, T>(
        &'a self,
        id: Option<u32>,
        place: Place,
        suits: impl Fn(&'a Implementation) -> Option<T>,
    ) -> Result<T> {
        let wanted = self.implementations.iter().filter(|(own, _)| id.is_none_or(|id| id == *own));
        wanted.filter_map(|(_, implementation)| suits(implementation)).next().ok_or_else(|| {
            let id = id.map_or(String::new(), |id| format!(" {id}"));
            Error::NotFound(format!(
                "kernel `{}` has no implementation{id} for {place}; it has {}",
                self.name,
                self.inventory()
            ))
        })
    }

    fn inventory(&self) -> String {
        let describe = |(id, implementation): &(u32, Implementation)| match implementation {
            Implementation::Cpu(_) => format!("{id} for CPUs"),
            Implementation::Gpu(code) => {
                let gpus: Vec<_> = (0..code.len()).filter(|&gpu| code[gpu].is_some()).collect();
                format!("{id} for the GPUs {gpus:?}")
            }
        };
        let all: Vec<_> = self.implementations.iter().map(describe).collect();
        if all.is_empty() { "none".into() } else { all.join(", ") }
    }
}

impl KernelExt for Kernel {
    fn rename(&mut self, name: &str) {
        self.name = name.into();
    }

    #[inline]
    fn gpu_code(&self, id: Option<u32>, place: Place) -> Result<&Arc<GpuCode>> {
        Self::gpu_code(self, id, place)
    }

    fn runs_on(&self, id: Option<u32>, place: Place) -> bool {
        let mut wanted =
            self.implementations.iter().filter(|(own, _)| id.is_none_or(|id| id == *own));
        wanted.any(|(_, implementation)| match (implementation, place.kind()) {
            (Implementation::Gpu(code), AgentKind::Gpu) => {
                code.get(place.index()).is_some_and(Option::is_some)
            }
            (Implementation::Cpu(_), AgentKind::Cpu) => true,
            _ => false,
        })
    }

    #[inline]
    #[allow(unsafe_code)]
    unsafe fn call_with_bytes(&self, launch: Launch, values: &[&[u8]]) -> Result<Call> {
        // SAFETY: the caller's promise.
        unsafe { Self::call_with_bytes(self, launch, values) }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({:?}, with {})", self.name, self.inventory())
    }
}

/// One item of the grid of a CPU implementation, with the call's arguments.
#[non_exhaustive]
pub struct Item<'a> {
    /// Its position.
    pub id: [usize; 3],
    /// The size of the grid.
    pub size: [usize; 3],
    /// The task that it is part of.
    pub task: Task,
    pub(crate) arguments: &'a Arguments,
}

impl<'a> Item<'a> {
    /// The bytes of each argument, aligned to 16. Those of a buffer are its address.
    pub fn arguments(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.arguments.iter().map(|(bytes, _)| bytes)
    }

    /// The argument at `index`, as plain data.
    pub fn value<T: Pod>(&self, index: usize) -> Result<T> {
        let argument = self.arguments.get(index).filter(|(_, kind)| match kind {
            Kind::Value(given) => may_be_read_as(given, std::any::type_name::<T>()),
            _ => true,
        });
        let value = argument.and_then(|it| bytemuck::try_pod_read_unaligned(it.0).ok());
        value.ok_or_else(|| mistyped::<T>(index))
    }

    /// The argument at `index`, as a buffer.
    pub fn buffer<T: Pod + Send + Sync>(&self, index: usize) -> Result<Buffer<T>> {
        let buffer = match self.arguments.get(index) {
            Some((_, Kind::Buffer { storage, .. })) => Buffer::recover(storage),
            _ => None,
        };
        buffer.ok_or_else(|| mistyped::<Buffer<T>>(index))
    }
}

fn mistyped<T>(index: usize) -> Error {
    Error::Invalid(format!("argument {index} is not a `{}`", std::any::type_name::<T>()))
}

impl fmt::Debug for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Item({:?} of {:?} in {})", self.id, self.size, self.task)
    }
}

impl ItemExt for Item<'_> {
    fn group_id(&self) -> u64 {
        crate::scheduler::node(self.task.index()).group.load(std::sync::atomic::Ordering::Relaxed)
    }
}
