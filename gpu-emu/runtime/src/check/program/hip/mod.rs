//! Following the program's calls of HIP: what each submits, waits for, allocates and frees.

mod functions;
mod memory;
mod refusals;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use offlane_check::Clock;
use offlane_report::findings::Finding;

use self::functions::{Action, In};
use self::refusals::Refusals;
use super::Program;
use super::blocks::Source;
use super::call::Call;
use super::host::Reach;
use super::interpose::{Invocation, Sibling};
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
    /// Whether its default stream is the thread's own.
    is_per_thread: bool,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) refusals: Refusals,
    get_device: OnceLock<Option<Sibling>>,
    /// How many streams are being captured. Their calls only describe work.
    captures: AtomicU32,
    /// Whether any graph may be ordered with other work by more than its stream.
    has_connected_graph: AtomicBool,
}

/// A call of HIP's that is under way.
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
        // Two functions have the names of C++, whose prefix gives the length of their own.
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
            Action::LaunchGraph => self.launch(self.stream(In::Argument(1)), None),
            Action::Advise(stream) => self.ordering(stream, |streams, it| _ = streams.submit(it)),
            Action::Allocate { source, size } => self.then(|| {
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
            Action::Register => self.then(|| {
                let bytes = word(0)..word(0).saturating_add(word(1));
                self.program.blocks.lock().add(bytes, Source::Registered, self.site.clone());
            }),
            Action::CreateStream { has_flags } => {
                let is_blocking = !has_flags || self.arguments.int(1) & STREAM_NON_BLOCKING == 0;
                let device = Some(self.device());
                self.then(|| {
                    let stream = StreamId::Created(self.arguments.pointee(0, 0).unwrap_or(0));
                    self.program.streams.lock().create(stream, device, is_blocking);
                })
            }
            Action::DestroyStream => {
                // First, since another thread may get the same handle as soon as HIP has freed it.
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
                self.ordering(In::Argument(1), |streams, it| streams.record(word(0), it))
            }
            Action::WaitForEventInStream => {
                connect(self.arguments.int(2) != 0);
                self.ordering(In::Argument(0), |streams, it| {
                    _ = streams.submit_after(it, &streams.of_event(word(1)))
                })
            }
            Action::WaitForMemory(stream) => {
                connect(true);
                self.ordering(stream, Streams::make_opaque)
            }
            Action::ShareEvent => self.then(|| self.program.streams.lock().share_event(word(1))),
            Action::DestroyEvent => {
                self.program.streams.lock().destroy_event(word(0));
                self.then(|| {})
            }
            Action::BeginCapture => self.then(|| _ = state.captures.fetch_add(1, Relaxed)),
            Action::EndCapture => {
                let _ = state.captures.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
                self.then(|| {})
            }
            Action::ConnectGraph => self.then(|| state.has_connected_graph.store(true, Relaxed)),
            Action::GetLastError => self.then(|| {}),
        };
        Answer { status, mistake: None }
    }

    /// Calls the original, and if that succeeds, `follow`.
    fn then(&self, follow: impl FnOnce()) -> i32 {
        let status = self.run(None) as i32;
        if status == SUCCESS {
            follow();
        }
        status
    }

    /// For a call that changes the order of a stream's work, and does none itself.
    fn ordering(&self, stream: In, change: impl FnOnce(&mut Streams, StreamId)) -> i32 {
        let stream = self.stream(stream);
        self.then(|| change(&mut self.program.streams.lock(), stream))
    }

    /// For a call that waits for the `awaited` work. What other threads submit meanwhile is no part of that.
    fn wait(&self, awaited: impl FnOnce(&mut Streams) -> Clock) -> i32 {
        let clock = awaited(&mut self.program.streams.lock());
        self.then(|| self.has_waited(&clock))
    }

    fn launch(&self, stream: StreamId, events: Option<usize>) -> i32 {
        let work = self.submit(stream, false, Vec::new());
        let status = self.run(work.clone()) as i32;
        let events = events.into_iter().flat_map(|first| [first, first + 1]);
        for event in events.map(|it| self.arguments.word(it)).filter(|&it| it != 0) {
            self.program.streams.lock().record(event, stream);
        }
        self.has_submitted(work.filter(|_| status == SUCCESS), Reach::Unknown);
        status
    }

    fn is_capturing(&self) -> bool {
        self.program.hip.captures.load(Relaxed) > 0
    }

    /// Ask before the original runs, since up to HIP 6 every call replaces the thread's last error.
    fn device(&self) -> i32 {
        let find = || self.arguments.sibling(c"hipGetDevice");
        self.program.hip.get_device.get_or_init(find).map_or(0, Sibling::ask)
    }

    fn stream(&self, place: In) -> StreamId {
        let handle = match place {
            In::Argument(index) => Some(self.arguments.word(index)),
            In::Default => Some(0),
            In::Configuration => self.arguments.pointee(0, STREAM_IN_CONFIGURATION),
            In::Unknown => None,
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
