//! Reports the launches, copies and frees that HIP refuses with an error that the program never
//! looks at.
//!
//! A program learns of an error if its code reads the call's result, or if `hipGetLastError`
//! returns one. Up to HIP 6, the thread's next call replaces that error. From HIP 7 on, it stays
//! until it is asked for.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use offlane_os::signal::Chain;
use offlane_report::findings::{Finding, Kind, Recorder};
use parking_lot::Mutex;

use super::super::call::Call;
use super::super::interpose::{LibraryFunction, inside};
use super::super::sites::Site;
use super::super::{Gpus, Program, x86};
use super::{Answer, SUCCESS, this_thread};

/// HIP returns this while the process exits.
const DEINITIALIZED: i32 = 4;

/// A failed assertion often follows an ignored error, so pending errors are also reported when the
/// process aborts.
static ABORT: Chain = Chain::new(libc::SIGABRT, on_abort);

#[derive(Default)]
pub(in super::super) struct Refusals {
    /// The errors that the program may still ask for.
    pending: Mutex<Vec<Refusal>>,
    is_any_pending: AtomicBool,
    peek: OnceLock<Option<LibraryFunction>>,
}

struct Refusal {
    thread: i32,
    site: Arc<Site>,
    answer: Answer,
    count: u64,
}

impl Refusals {
    /// Handles HIP's `answer` to a call. An error is reported only for a call that `does_work`.
    pub(super) fn after(&self, call: &Call<'_>, answer: Answer, does_work: bool) {
        let (recorder, site) = (call.program.recorder, &call.site);
        if answer.status == SUCCESS {
            answer.mistake.map(|it| recorder.report(it));
            let peek = || call.arguments.library_function(c"hipPeekAtLastError");
            if self.is_any_pending.load(Relaxed)
                && self.peek.get_or_init(peek).is_some_and(|it| it.call([0; 2]) == SUCCESS)
            {
                self.asked(recorder, SUCCESS);
            }
        } else if does_work
            && answer.status != DEINITIALIZED
            && Gpus::current().is_some_and(|it| !it.checks.has_faulted.load(Relaxed))
            && !site.uses_result.get_or_init(|| x86::is_result_used(&site.calls))
        {
            ABORT.install();
            let (thread, pending) = (this_thread(), &mut *self.pending.lock());
            match pending.iter_mut().find(|it| it.thread == thread && Arc::ptr_eq(&it.site, site)) {
                Some(earlier) => earlier.count += 1,
                None => pending.push(Refusal { thread, site: site.clone(), answer, count: 1 }),
            }
            self.is_any_pending.store(true, Relaxed);
        }
    }

    /// Resolves this thread's pending errors, given that its last error is now `status`. If that is
    /// an error, the program has learnt of it. If it is success, the errors have been lost, and are
    /// reported.
    pub(super) fn asked(&self, recorder: &Recorder, status: i32) {
        if self.is_any_pending.load(Relaxed) {
            let thread = this_thread();
            let own = self.take(|it| it.thread == thread);
            own.into_iter().filter(|_| status == SUCCESS).for_each(|it| it.report(recorder));
        }
    }

    pub(in super::super) fn report_all(&self, recorder: &Recorder) {
        self.take(|_| true).into_iter().for_each(|it| it.report(recorder));
    }

    fn take(&self, is_wanted: impl Fn(&Refusal) -> bool) -> Vec<Refusal> {
        let pending = &mut *self.pending.lock();
        let taken = Vec::from_iter(pending.extract_if(.., |it| is_wanted(it)));
        self.is_any_pending.store(!pending.is_empty(), Relaxed);
        taken
    }
}

extern "C" fn on_abort(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    if let Some(program) =
        Program::existing().filter(|it| it.hip.refusals.is_any_pending.load(Relaxed))
    {
        inside(|| super::super::host::aside(|| program.hip.refusals.report_all(program.recorder)));
    }
    ABORT.pass_on(info, context);
}

impl Refusal {
    fn report(self, recorder: &Recorder) {
        let Self { site, answer: Answer { status, mistake }, count, .. } = self;
        let (function, error) = (site.function, error_name(status));
        let finding = match mistake {
            Some(mut finding) => {
                finding.note(format!(
                    "HIP has refused the call with {error}, and the program has not asked"
                ));
                finding
            }
            None => {
                let is_launch = function.contains("Launch");
                let what = if is_launch { "a launch".into() } else { format!("`{function}`") };
                let message =
                    format!("HIP has refused {what}, and the program goes on without asking");
                let mut finding = Finding::new(Kind::IgnoredError, message);
                (finding.stack, finding.label) = (site.frames(), format!("fails with {error}"));
                finding.help = Some(
                    match is_launch {
                        true => "the kernel has not run; call `hipGetLastError` right after the launch, and check its sizes against the GPU's limits",
                        false => "the call has done nothing; test what it returns",
                    }
                    .into(),
                );
                finding
            }
        };
        recorder.repeat(recorder.report(finding), count - 1);
    }
}

/// The name of an error. HIP is not asked for it, because HIP cannot be called at the exit.
fn error_name(status: i32) -> String {
    let name = match status {
        1 => "InvalidValue",
        2 => "OutOfMemory",
        9 => "InvalidConfiguration",
        12 => "InvalidPitchValue",
        13 => "InvalidSymbol",
        17 => "InvalidDevicePointer",
        21 => "InvalidMemcpyDirection",
        98 => "InvalidDeviceFunction",
        101 => "InvalidDevice",
        209 => "NoBinaryForGpu",
        303 => "SharedObjectInitFailed",
        400 => "InvalidHandle",
        701 => "LaunchOutOfResources",
        709 => "ContextIsDestroyed",
        713 => "HostMemoryNotRegistered",
        719 => "LaunchFailure",
        720 => "CooperativeLaunchTooLarge",
        _ => return format!("the error {status}"),
    };
    format!("`hipError{name}`")
}
