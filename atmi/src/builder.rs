//! Choosing an HSA runtime and the limits, and starting a runtime. A setting made here overrides
//! its environment variable.

#![allow(unsafe_code)]

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;

use offlane_hsa::AgentKind;
use offlane_report::tell;
use offlane_settings as settings;

use crate::enqueue::KernelTypes;
use crate::gpu::{Gpus, Limits};
use crate::scheduler::Scheduler;
use crate::service::Services;
use crate::{Device, Error, Result, Runtime};

/// Which HSA runtime is under a [`Runtime`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The system's `libhsa-runtime64.so.1`.
    System,
    /// Offlane's own, which needs the feature `emulated`.
    Emulated,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["the system's HSA runtime", "the emulated HSA runtime"][*self as usize])
    }
}

/// How a kernel waits for other kernels. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DependencyMode {
    /// The host dispatches it when it has seen them end.
    #[default]
    Callback,
    /// It is dispatched as soon as they are, behind barrier packets that name their signals.
    BarrierPacket,
}

/// The settings of a [`Runtime`] that has yet to start.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    backend: Option<Backend>,
    is_without_gpus: bool,
    mode: Option<DependencyMode>,
    cpu_workers: Option<usize>,
    gpu_queues: Option<usize>,
    queue_size: Option<usize>,
    signals: Option<usize>,
    kernel_types: Option<usize>,
    services: Services,
}

impl Builder {
    /// Uses this HSA runtime. By default it is the system's if that has a GPU, or else the emulated.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// Starts the CPU alone. Such a runtime needs HSA only for buffers, and starts without it too.
    pub fn without_gpus(self) -> Self {
        Self { is_without_gpus: true, ..self }
    }

    /// Sets how kernels wait for kernels.
    pub fn dependency_mode(self, mode: DependencyMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Sets how many CPU tasks run at once. By default it is one for each hardware thread.
    pub fn cpu_workers(self, count: usize) -> Self {
        Self { cpu_workers: Some(count), ..self }
    }

    /// Sets how many kernels run at once on each GPU. By default it is its compute units, up to 8.
    pub fn gpu_queues(self, count: usize) -> Self {
        Self { gpu_queues: Some(count), ..self }
    }

    /// Sets how many packets may be in each of those queues. By default it is 4,096.
    pub fn queue_size(self, packets: usize) -> Self {
        Self { queue_size: Some(packets), ..self }
    }

    /// Sets how many signals, each with a kernarg block, the kernels share. By default it is 1,024.
    pub fn signals(self, count: usize) -> Self {
        Self { signals: Some(count), ..self }
    }

    /// Sets how many kernels [device code can launch](Runtime::add_kernel_type). By default it is 32.
    pub fn kernel_types(self, count: usize) -> Self {
        Self { kernel_types: Some(count), ..self }
    }

    /// Hands `printer` what kernels print, instead of writing it to standard output. It gets it before
    /// their tasks end, and must not wait for a task.
    pub fn on_print(mut self, printer: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        self.services.printer = Some(Arc::new(printer));
        self
    }

    /// Has `function` answer each work-item that calls `__ockl_call_host_function(number, ...)`.
    /// The kernel waits meanwhile. If the function panics, the kernel's task fails.
    pub fn host_function(
        mut self,
        number: u64,
        function: impl Fn([u64; 7]) -> [u64; 2] + Send + Sync + 'static,
    ) -> Self {
        self.services.functions.insert(number, Arc::new(function));
        self
    }

    /// Starts the runtime.
    pub fn start(self) -> Result<Runtime> {
        if settings::atmi_help()? {
            tell(settings::ATMI_HELP);
        }
        let workers = number("CPU workers", self.cpu_workers, &settings::ATMI_CPU_WORKERS)?;
        let workers =
            workers.unwrap_or(std::thread::available_parallelism().map_or(1, NonZero::get));
        let limits = Limits {
            mode: match self.mode {
                Some(mode) => mode,
                None if settings::atmi_uses_barrier_packets()? => DependencyMode::BarrierPacket,
                None => DependencyMode::Callback,
            },
            queues: number("GPU queues", self.gpu_queues, &settings::ATMI_GPU_WORKERS)?,
            queue_size: number("packets", self.queue_size, &settings::ATMI_QUEUE_SIZE)?
                .unwrap_or(4096) as u32,
            signals: number("signals", self.signals, &settings::ATMI_SIGNALS)?.unwrap_or(1024),
        };
        let kernel_types = match self.kernel_types {
            Some(count) => count,
            None => settings::atmi_kernel_types()?.unwrap_or(32),
        };
        let by_variable =
            |is_emulated| if is_emulated { Backend::Emulated } else { Backend::System };
        let chosen = match self.backend {
            None => settings::hsa_is_emulated()?.map(by_variable),
            chosen => chosen,
        };
        let hsa =
            match chosen.map_or_else(|| open_any(self.is_without_gpus), |it| open(it).map(Some))? {
                Some((backend, hsa)) => Some((backend, hsa.agents()?)),
                None => None,
            };
        let (backend, mut agents) =
            hsa.map_or((None, Vec::new()), |(backend, agents)| (Some(backend), agents));
        agents.retain(|agent| !self.is_without_gpus || agent.kind() == AgentKind::Cpu);
        let devices = Device::describe_all(&agents)?;
        agents.retain(|agent| agent.kind() == AgentKind::Gpu);
        let is_verbose = settings::atmi_debug()?;
        if is_verbose {
            let Limits { mode, queue_size, signals, .. } = limits;
            let backend = backend.map_or("no HSA runtime".into(), |backend| backend.to_string());
            tell(format_args!(
                "ATMI starts on {backend}, with {workers} CPU workers, {signals} signals, \
                 {queue_size} packets a queue and dependencies by {mode:?}"
            ));
            for device in &devices {
                tell(format_args!(
                    "{} is the {} {}",
                    device.place(),
                    device.kind(),
                    device.agent().name()
                ));
            }
        }
        let is_traced = offlane_trace::log_for_devices().map_err(Error::Start)?.is_some();
        // Kernels never fall back to the CPU, so a program that launches none has not failed to
        // offload.
        offlane_trace::note_offload();
        let gpus = Gpus::new(&agents, limits, self.services)?;
        let scheduler = Scheduler::start(workers, gpus, KernelTypes::new(kernel_types), is_traced)?;
        let is_fallback = chosen.is_none() && backend == Some(Backend::Emulated);
        Ok(Runtime::assemble(scheduler, backend, devices, is_verbose, is_fallback))
    }
}

/// What the builder was given, which must lie in the range of the variable, or else the variable.
fn number(what: &str, given: Option<usize>, variable: &settings::Count) -> Result<Option<usize>> {
    match (given, variable.most) {
        (None, _) => Ok(variable.read()?),
        (Some(count), most) if (1..=most).contains(&count) => Ok(given),
        (Some(count), most) => {
            Err(Error::Start(format!("cannot have {count} {what}; ask for 1 to {most}")))
        }
    }
}

fn open(backend: Backend) -> Result<(Backend, offlane_hsa::Runtime)> {
    let hsa = match backend {
        Backend::System => offlane_hsa::Runtime::system(),
        #[cfg(feature = "emulated")]
        // SAFETY: the table is that of an HSA runtime.
        Backend::Emulated => unsafe { offlane_hsa::Runtime::new(offlane_gpu_runtime::api()) },
        #[cfg(not(feature = "emulated"))]
        Backend::Emulated => {
            return Err(Error::Start(
                "this build has no emulator; enable atmi's feature `emulated`".into(),
            ));
        }
    };
    Ok((backend, hsa.map_err(|error| Error::Start(error.to_string()))?))
}

fn open_any(is_without_gpus: bool) -> Result<Option<(Backend, offlane_hsa::Runtime)>> {
    match open(Backend::System) {
        Ok(system) if is_without_gpus || system.1.gpu(0).is_ok() => Ok(Some(system)),
        _ if cfg!(feature = "emulated") => open(Backend::Emulated).map(Some),
        Err(_) if is_without_gpus => Ok(None),
        system => system.map(Some),
    }
}
