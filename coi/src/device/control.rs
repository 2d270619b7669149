//! Answering the host's requests on the control socket. A request that fails is refused, and never
//! ends the process.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::{Arc, mpsc};

use offlane_channel::{Futex, SharedMemory};
use offlane_thread::Thread;
use parking_lot::RwLock;
use rustix::process::{Signal, getpid, kill_process};

use super::functions::Functions;
use super::heap_limit::HeapLimit;
use super::worker::{Shared, Worker};
use super::{confine, fault, foreign, holds, notices, sandbox};
use crate::memory::Fixed;
use crate::wire::control::{Envelope, REFUSAL_CHARS, Request, Response, Setup, Socket};
use crate::wire::pipeline::{CLOSED, Header};
use crate::{CpuMask, Error, Result, output};

struct Control {
    shared: Arc<Shared>,
    functions: Functions,
    threads: Vec<PipelineThread>,
    heap_limit: Option<HeapLimit>,
    /// By address.
    segments: HashMap<u64, Fixed>,
    stuck_pipelines: Vec<u64>,
    allowed: Vec<sandbox::Allowed>,
}

struct PipelineThread {
    handle: Thread,
    /// Gone once the thread has ended and the host has dropped the pipeline.
    memory: std::sync::Weak<SharedMemory>,
    stack_size: usize,
}

pub(super) fn serve(
    socket: &Socket,
    functions: Functions,
    setup: Setup,
    before_calls: fn(),
) -> Result<()> {
    let Setup { memory_limit, trace, .. } = setup;
    let shared = Arc::new(Shared {
        regions: RwLock::new(HashMap::new()),
        handlers: functions.handlers(),
        trace,
        before_calls,
    });
    let heap_limit =
        memory_limit.map(HeapLimit::impose).transpose().map_err(Error::os("limit the heap"))?;
    // Never dropped on an error, since the libraries in it may still be running.
    let mut control = std::mem::ManuallyDrop::new(Control {
        shared,
        functions,
        threads: Vec::new(),
        heap_limit,
        segments: HashMap::new(),
        stuck_pipelines: Vec::new(),
        allowed: Vec::new(),
    });
    loop {
        let (Envelope { unmap, request }, mut files) =
            socket.receive().map_err(Error::os("hear from the host"))?;
        for address in &unmap {
            control.shared.regions.write().remove(address);
            control.segments.remove(address);
        }
        let response = match control.answer(request, files.pop()) {
            Ok(Some(response)) => response,
            Ok(None) => break,
            Err(reason) => Response::Refused(reason.chars().take(REFUSAL_CHARS).collect()),
        };
        socket.send(&response, &[]).map_err(Error::os("answer the host"))?;
    }
    std::mem::ManuallyDrop::into_inner(control).shut_down();
    Ok(())
}

impl Control {
    /// Returns `None` when it is time to shut down.
    fn answer(
        &mut self,
        request: Request,
        file: Option<OwnedFd>,
    ) -> Result<Option<Response>, String> {
        let file =
            file.map(File::from).ok_or("the device has run out of descriptors; raise `ulimit -n`");
        Ok(Some(match request {
            Request::Map => self.keep(map(&file?)?),
            Request::MapAt { address } => {
                let mapping = Fixed::at(&file?, address).map_err(|error| error.to_string())?;
                self.segments.insert(address, mapping);
                Response::Done
            }
            Request::Open { stack_size, cpus, flush } => {
                let memory = map(&file?)?;
                let cpus = cpus.map(CpuMask::new).transpose().map_err(|error| error.to_string())?;
                self.start_thread(&memory, stack_size, cpus, flush)?;
                self.keep(memory)
            }
            Request::Load { name, source, flags } => {
                let loaded = self.functions.load(&name, source, flags, file);
                output::flush_c();
                let (library, bias) =
                    loaded.map_err(|reason| format!("cannot load {name}: {reason}"))?;
                Response::Loaded { library, bias: bias as u64 }
            }
            Request::Unload { library } => {
                self.functions.unload(library);
                output::flush_c();
                Response::Done
            }
            Request::Find { library, name, convention } => {
                let (index, library) = self.functions.find(library, name, convention)?;
                Response::Found { index, library }
            }
            Request::Copy { from, to, length } => {
                foreign::copy(from, to, length)?;
                Response::Done
            }
            Request::Keep => Response::Kept { descriptor: file?.into_raw_fd() },
            Request::Redirect { stream } => {
                output::redirect(stream, &file?).map_err(|error| error.to_string())?;
                Response::Done
            }
            Request::Listen => {
                notices::install(Socket(file?.into()))?;
                Response::Done
            }
            Request::Hold { address, change } => {
                if !holds::change(address, change) {
                    return Err(format!("cannot change the holds on {address:#x} by {change}"));
                }
                Response::Held(holds::is_held(address))
            }
            Request::Warm { region, offset, length } => {
                let memory = self.shared.regions.read().get(&region).cloned();
                memory.ok_or("there is no such region")?.populate(offset, length);
                Response::Done
            }
            Request::Confine(window) => Response::Confined { outside: confine::to(&window) },
            Request::Expose { address } => {
                foreign::expose(&file?, address).map_err(|error| error.to_string())?;
                Response::Done
            }
            Request::Allow { is_writable } => {
                self.allowed.push(sandbox::Allowed { file: file?, is_writable });
                Response::Done
            }
            Request::Restrict => {
                sandbox::enter(std::mem::take(&mut self.allowed))
                    .map_err(|reason| format!("cannot put the device in a sandbox: {reason}"))?;
                Response::Done
            }
            Request::ShutDown { stuck } => {
                self.stuck_pipelines = stuck;
                return Ok(None);
            }
        }))
    }

    fn keep(&self, memory: Arc<SharedMemory>) -> Response {
        let address = memory.address();
        self.shared.regions.write().insert(address, memory);
        Response::Mapped { address }
    }

    fn start_thread(
        &mut self,
        memory: &Arc<SharedMemory>,
        stack_size: usize,
        cpus: Option<CpuMask>,
        flush: bool,
    ) -> Result<(), String> {
        self.threads
            .extract_if(.., |thread| thread.handle.is_finished())
            .for_each(|thread| thread.handle.join());
        if let Some(limit) = &mut self.heap_limit {
            limit.allow_stacks(
                self.threads.iter().map(|thread| thread.stack_size).chain([stack_size]),
            );
        }
        let worker = Worker::new(self.shared.clone(), memory.clone(), flush)
            .ok_or("the pipeline's memory is too small")?;
        let (report, bound) = mpsc::sync_channel(1);
        let must_bind = cpus.is_some();
        let body = move || {
            let binding = cpus.map_or(Ok(()), |cpus| cpus.bind_this_thread());
            let failed = binding.is_err();
            let _ = report.send(binding);
            if !failed {
                worker.serve();
            }
        };
        let handle = Thread::start(c"offlane-worker", stack_size, body)
            .map_err(|error| Error::os("start a pipeline's thread")(error).to_string())?;
        self.threads.push(PipelineThread { handle, memory: Arc::downgrade(memory), stack_size });
        if must_bind { bound.recv().map_err(|error| error.to_string())? } else { Ok(()) }
    }

    fn shut_down(self) {
        // The program keeps running after it has served, and may still use some of the segments.
        std::mem::forget(self.segments);
        for memory in self.threads.iter().filter_map(|thread| thread.memory.upgrade()) {
            let header: &Header = memory.get(0);
            header.host_status.closed.store(CLOSED);
            header.work.ring_regardless(&Futex);
        }
        let is_stuck = |thread: &PipelineThread| {
            thread.memory.upgrade().is_some_and(|it| self.stuck_pipelines.contains(&it.address()))
        };
        self.threads.into_iter().filter(|it| !is_stuck(it)).for_each(|it| it.handle.join());
        self.functions.shut_down();
        if !self.stuck_pipelines.is_empty() {
            // The program's exit handlers must not run, because they would destroy state that the
            // running calls use.
            output::flush_c();
            let _ = kill_process(getpid(), Signal::KILL);
        }
        fault::expect_exit();
    }
}

fn map(file: &File) -> Result<Arc<SharedMemory>, String> {
    SharedMemory::map(file)
        .map(Arc::new)
        .map_err(|error| Error::os("map memory in the device")(error).to_string())
}
