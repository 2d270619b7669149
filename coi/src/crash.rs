//! How a device process ended, as the host reports it.
//!
//! One [`Death`] is recorded for a process. Each failed call gets a [`Crash`], which shares that
//! record and says whether the call was the cause. Debug information is read only when the report
//! is first shown, so the error itself arrives at once.

use std::fmt;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::Arc;

use offlane_report::{AddressSpace, Backtrace, Frame, Signal, Size};
use once_cell::sync::OnceCell;

use crate::DeviceAddress;
use crate::raw::CrashExt;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// This signal ended it.
    Signal(Signal),
    /// The status is lost: something else in the host reaped the process, or SIGCHLD is ignored,
    /// and the process recorded nothing.
    Unknown,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => signal.fmt(f),
            Self::Unknown => f.write_str("an unknown status (is SIGCHLD ignored?)"),
        }
    }
}

/// Who or what ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Its own code: a fault, an abort or an exit.
    Fault,
    StackOverflow,
    /// It overwrote the memory that it shares with the host.
    Corruption,
    /// A signal from another process.
    Outside,
    Killed,
    ShutDown,
}

#[derive(Debug)]
pub(crate) struct Death {
    pub(crate) exit: Exit,
    pub(crate) cause: Cause,
    pub(crate) address: Option<DeviceAddress>,
    /// The function that was to blame, or the only one running.
    pub(crate) kernel: Option<String>,
    /// The pipeline and number of the call that was to blame.
    pub(crate) culprit: Option<(DeviceAddress, u64)>,
    /// With no culprit known, the pipelines and numbers of the calls that may be to blame.
    pub(crate) suspects: Vec<(DeviceAddress, RangeInclusive<u64>)>,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) stack: Vec<u64>,
    pub(crate) space: AddressSpace,
    pub(crate) frames: OnceCell<Vec<Frame>>,
    pub(crate) printed: OnceCell<()>,
}

/// What part a call had in a [`Crash`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blame {
    /// It brought the device down.
    Guilty,
    /// It is one of several calls that may have. Running it alone on a new device settles that.
    Suspect,
    /// It did not, and is worth trying again on a new device.
    Innocent,
}

/// The device died, and the call or operation that returned this did not finish.
///
/// It displays as a full report, with a backtrace if it [was the culprit](Self::is_culprit) or no
/// call was.
#[derive(Clone)]
pub struct Crash {
    pub(crate) death: Arc<Death>,
    pub(crate) blame: Blame,
    pub(crate) site: Option<&'static Location<'static>>,
}

impl Crash {
    /// The signal or exit code that ended the device.
    pub fn exit(&self) -> Exit {
        self.death.exit
    }

    /// The signal that ended the device, if one did.
    pub fn signal(&self) -> Option<Signal> {
        if let Exit::Signal(signal) = self.exit() { Some(signal) } else { None }
    }

    /// The address whose access faulted.
    pub fn address(&self) -> Option<DeviceAddress> {
        self.death.address
    }

    /// The name of the function that brought the device down, or else of the only one running.
    pub fn kernel(&self) -> Option<&str> {
        self.death.kernel.as_deref()
    }

    /// Whether this call brought the device down, or may have. If not, it is worth trying on a new device.
    pub fn is_culprit(&self) -> bool {
        self.blame != Blame::Innocent
    }

    /// Like [`is_culprit`](Self::is_culprit), and says whether that is certain.
    ///
    /// After `_exit`, or a fault on a thread that a kernel started, every running call is a suspect.
    pub fn blame(&self) -> Blame {
        self.blame
    }

    /// The stack of the thread that faulted, innermost first. Empty if the device was killed.
    pub fn frames(&self) -> &[Frame] {
        self.death.frames.get_or_init(|| {
            let mut frames = offlane_report::symbolise(&self.death.space, &self.death.stack);
            // Leave out the frames above and below the user's code, which are the same in every
            // report.
            let named = |frame: &Frame, parts: &[&str]| {
                frame
                    .function
                    .as_ref()
                    .is_some_and(|name| parts.iter().any(|part| name.contains(part)))
            };
            if let Some(recorder) =
                frames.iter().rposition(|frame| named(frame, &["coi::device::fault::on_exit"]))
            {
                frames.drain(..=recorder);
            }
            if let Some(runtime @ 1..) =
                frames.iter().position(|frame| named(frame, &["coi::device::", "__offlane_"]))
            {
                frames.truncate(runtime);
            }
            frames
        })
    }

    fn evidence(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Backtrace(self.frames()))?;
        self.hint().map_or(Ok(()), |hint| write!(f, "\n  hint: {hint}"))
    }

    fn headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Death { exit, cause, .. } = *self.death;
        match (cause, exit) {
            (Cause::Corruption, _) => {
                f.write_str("device corrupted the memory that it shares with the host")?
            }
            (Cause::Killed, _) => write!(f, "device was killed by the host with {exit}")?,
            (Cause::Outside, Exit::Signal(_)) => {
                write!(f, "device was killed from outside with {exit}")?
            }
            (Cause::StackOverflow, _) => write!(f, "device crashed with a stack overflow: {exit}")?,
            (_, Exit::Signal(_)) => write!(f, "device crashed with {exit}")?,
            _ => write!(f, "device exited with {exit}")?,
        }
        if let Some(address) = self.address() {
            write!(f, " at address {address}")?;
        }
        self.kernel().map_or(Ok(()), |kernel| write!(f, " in kernel `{kernel}`"))
    }

    fn hint(&self) -> Option<String> {
        let death = &self.death;
        match (self.signal().map(Signal::number), death.cause, death.memory_limit) {
            (Some(libc::SIGKILL), Cause::Outside, _) => {
                Some("if nobody sent that signal, the system ran out of memory".into())
            }
            (Some(libc::SIGABRT), _, Some(limit)) => Some(format!(
                "an allocation past the memory limit of {} aborts",
                Size(limit as u64)
            )),
            (Some(libc::SIGSEGV), Cause::Fault, _) if death.stack.is_empty() => Some(
                "no stack was recorded, as when a thread that a kernel started overflows its own"
                    .into(),
            ),
            _ if !death.stack.is_empty()
                && self.frames().iter().all(|frame| frame.line.is_none()) =>
            {
                Some("for source lines, build with `debug = \"line-tables-only\"` or `-g`".into())
            }
            _ => None,
        }
    }
}

impl CrashExt for Crash {
    fn is_by_host(&self) -> bool {
        self.death.cause == Cause::Killed
    }

    fn print_once(&self) {
        let report = fmt::from_fn(|f| self.headline(f).and_then(|()| self.evidence(f)));
        if self.death.cause != Cause::Killed {
            self.death.printed.get_or_init(|| offlane_report::tell(report));
        }
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline(f)?;
        f.write_str(match self.blame {
            Blame::Guilty => "\n  this call was the culprit",
            Blame::Suspect => "\n  this call is not known to be the culprit, but may be",
            Blame::Innocent => "\n  this call was not the culprit",
        })?;
        if let Some(site) = self.site {
            write!(f, "; it was made at {site}")?;
        }
        if !self.is_culprit() && self.death.culprit.is_some() {
            return Ok(());
        }
        self.evidence(f)
    }
}

/// Shows the whole report, because this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Crash {}
