//! Tracks the program's calls of HIP: what each submits, waits for, allocates and frees.

mod functions;
mod memory;
mod refusals;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use offlane_check::Clock;
use offlane_report::findings::Finding;

use self::functions::{Action, StreamArg};
use self::refusals::Refusals;
use super::Program;
use super::blocks::Source;
use super::call::Call;
use super::host::MemoryUse;
use super::interpose::{Invocation, LibraryFunction};
use super::sites::Interface;
use super::streams::{StreamId, Streams};

const SUCCESS: i32 = 0;
const STREAM_NON_BLOCKING: i32 = 1;

/// The handles `hipStreamLegacy` and `hipStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

/// Where the stream lies in `hipLaunchConfig_t` and in `HIP_LAUNCH_CONFIG`.
const STREAM_IN_CONFIGURATION: u64 = 32;

pub(super) struct Function {
    pub(super) name: &'static str,
    action: Action,
    /// Whether the function uses the per-thread default stream.
    is_per_thread: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) refusals: Refusals,
    get_device: OnceLock<Option<LibraryFunction>>,
    /// How many streams are being captured into a graph. A call on such a stream only records work,
    /// and does not run it.
    captures: AtomicU32,
    /// Whether any graph can synchronise with other work by other means than its stream, such as an
    /// event or a host node.
    has_connected_graph: AtomicBool,
}

/// A call of HIP that is in progress.
struct HipCall<'a> {
    call: Call<'a>,
    is_per_thread: bool,
}

/// What HIP has returned, and the mistake that the call's arguments show, if any.
struct Answer {
    status: i32,
    mistake: Option<Finding>,
}

impl Function {
    pub(super) fn named(symbol: &'static str) -> Option<Self> {
        // Two of the functions have mangled C++ names, whose prefix gives the length of the plain
        // name.
        let name = symbol.strip_prefix("_Z24").and_then(|it| it.get(..24)).unwrap_or(symbol);
        let plain = name.strip_suffix("_spt").unwrap_or(name);
        Some(Self { name: plain, action: functions::action(plain)?, is_per_thread: plain != name })
    }

    pub(super) fn call(&self, program: &'static Program, arguments: &Invocation<'_>) {
        let refusals = &program.hip.refusals;
        if let Action::GetLastError = self.action {
            return refusals.asked(program.recorder, arguments.call_original() as i32);
        }
        let call = Call::new(program, arguments, Interface::Hip);
        let call = HipCall { call, is_per_thread: self.is_per_thread };
        let answer = call.act(self.action);
        let does_work = matches!(
            self.action,
            Action::Launch { .. }
                | Action::LaunchGraph
                | Action::Copy { .. }
                | Action::Free
                | Action::FreeAsync
        );
        refusals.after(&call.call, answer, does_work);
    }
}

impl<'a> std::ops::Deref for HipCall<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}

impl HipCall<'_> {
    fn act(&self, action: Action) -> Answer {
        let (state, word) = (&self.program.hip, |index| self.arguments.word(index));
        let connect =
            |does: bool| state.has_connected_graph.fetch_or(does && self.is_capturing(), Relaxed);
        let status = match action {
            Action::Copy { stream, is_async, ends } => return self.copy(stream, is_async, ends),
            Action::Free => return self.free(),
            Action::FreeAsync => return self.free_async(),
            Action::Launch { stream, events } => self.launch(self.stream(stream), events),
            Action::LaunchGraph if state.has_connected_graph.load(Relaxed) => {
                self.launch(StreamId::Unknown, None)
            }
            Action::LaunchGraph => self.launch(self.stream(StreamArg::Argument(1)), None),
            Action::Advise(stream) => self.ordering(stream, |streams, it| _ = streams.submit(it)),
            Action::Allocate { source, size } => self.on_success(|| {
                let start = self.arguments.pointee(0, 0).unwrap_or(0);
                self.has_allocated(start, size.map(word), source);
            }),
            Action::AllocateAsync(stream) => self.allocate_async(stream),
            Action::RegisterVariable => {
                self.run(None);
                self.has_allocated(
                    self.arguments.pointee(1, 0).unwrap_or(0),
                    Some(word(4)),
                    Source::Variable,
                );
                SUCCESS
            }
            Action::Register => self.on_success(|| {
                let bytes = word(0)..word(0).saturating_add(word(1));
                self.program.blocks.lock().add(bytes, Source::Registered, self.site.clone());
            }),
            Action::CreateStream { has_flags } => {
                let is_blocking = !has_flags || self.arguments.int(1) & STREAM_NON_BLOCKING == 0;
                let device = Some(self.device());
                self.on_success(|| {
                    let stream = StreamId::Created(self.arguments.pointee(0, 0).unwrap_or(0));
                    self.program.streams.lock().create(stream, device, is_blocking);
                })
            }
            Action::DestroyStream => {
                // Do this before the call, because another thread may get the same handle as soon
                // as HIP has freed it.
                self.program.streams.lock().destroy(StreamId::Created(word(0)));
                self.wait(|_| Clock::default())
            }
            Action::WaitForStream(stream) => {
                connect(true);
                let stream = self.stream(stream);
                self.wait(|streams| streams.of_stream(stream))
            }
            Action::WaitForDevice => {
                let device = Some(self.device());
                self.wait(|streams| streams.of_device(device))
            }
            Action::WaitForAll => self.wait(|streams| streams.of_device(None)),
            Action::Reset => {
                self.program.blocks.lock().keep(0..u64::MAX);
                self.wait(|streams| streams.of_device(None))
            }
            Action::WaitForEvents(events) => self.wait(|streams| {
                let mut clock = Clock::default();
                events.iter().for_each(|&event| clock.join(&streams.of_event(word(event))));
                clock
            }),
            Action::Record { has_flags } => {
                connect(has_flags && self.arguments.int(2) != 0);
                self.ordering(StreamArg::Argument(1), |streams, it| streams.record(word(0), it))
            }
            Action::WaitForEventInStream => {
                connect(self.arguments.int(2) != 0);
                self.ordering(StreamArg::Argument(0), |streams, it| {
                    _ = streams.submit_after(it, &streams.of_event(word(1)))
                })
            }
            Action::WaitForMemory(stream) => {
                connect(true);
                self.ordering(stream, Streams::make_opaque)
            }
            Action::ShareEvent => {
                self.on_success(|| self.program.streams.lock().share_event(word(1)))
            }
            Action::DestroyEvent => {
                self.program.streams.lock().destroy_event(word(0));
                self.on_success(|| {})
            }
            Action::BeginCapture => self.on_success(|| _ = state.captures.fetch_add(1, Relaxed)),
            Action::EndCapture => {
                let _ = state.captures.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
                self.on_success(|| {})
            }
            Action::ConnectGraph => {
                self.on_success(|| state.has_connected_graph.store(true, Relaxed))
            }
            Action::GetLastError => self.on_success(|| {}),
        };
        Answer { status, mistake: None }
    }

    /// Calls the original function, and then `follow` if it has succeeded.
    fn on_success(&self, follow: impl FnOnce()) -> i32 {
        let status = self.run(None) as i32;
        if status == SUCCESS {
            follow();
        }
        status
    }

    /// Handles a call that changes the order of a stream's work, and does no work itself.
    fn ordering(&self, stream: StreamArg, change: impl FnOnce(&mut Streams, StreamId)) -> i32 {
        let stream = self.stream(stream);
        self.on_success(|| change(&mut self.program.streams.lock(), stream))
    }

    /// Handles a call that waits for the `awaited` work. That is determined before the call, so it
    /// excludes what other threads submit meanwhile.
    fn wait(&self, awaited: impl FnOnce(&mut Streams) -> Clock) -> i32 {
        let clock = awaited(&mut self.program.streams.lock());
        self.on_success(|| self.has_waited(&clock))
    }

    fn launch(&self, stream: StreamId, events: Option<usize>) -> i32 {
        let work = self.submit(stream, false, Vec::new());
        let status = self.run(work.clone()) as i32;
        let events = events.into_iter().flat_map(|first| [first, first + 1]);
        for event in events.map(|it| self.arguments.word(it)).filter(|&it| it != 0) {
            self.program.streams.lock().record(event, stream);
        }
        self.has_submitted(work.filter(|_| status == SUCCESS), MemoryUse::Unknown);
        status
    }

    fn is_capturing(&self) -> bool {
        self.program.hip.captures.load(Relaxed) > 0
    }

    /// The thread's current device. Call this before the original function, because up to HIP 6
    /// every call of HIP replaces the thread's last error.
    fn device(&self) -> i32 {
        let find = || self.arguments.library_function(c"hipGetDevice");
        self.program.hip.get_device.get_or_init(find).map_or(0, LibraryFunction::ask)
    }

    fn stream(&self, place: StreamArg) -> StreamId {
        let handle = match place {
            StreamArg::Argument(index) => Some(self.arguments.word(index)),
            StreamArg::Default => Some(0),
            StreamArg::Configuration => self.arguments.pointee(0, STREAM_IN_CONFIGURATION),
            StreamArg::Unknown => None,
        };
        match handle {
            None => StreamId::Unknown,
            Some(0) if !self.is_per_thread => StreamId::Null { device: self.device() },
            Some(LEGACY) => StreamId::Null { device: self.device() },
            Some(0 | PER_THREAD) => {
                StreamId::PerThread { device: self.device(), thread: this_thread() }
            }
            Some(handle) => StreamId::Created(handle),
        }
    }
}

fn this_thread() -> i32 {
    rustix::thread::gettid().as_raw_nonzero().get()
}
