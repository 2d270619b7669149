//! One mistake in a program, and when two reports are of the same one.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::render::nearby;
use super::user_code::{is_directive, is_runtimes, is_users};
use crate::{Frame, printable};

/// A place that is only context is shown with at most this many frames.
const CONTEXT_FRAMES: usize = 4;

/// How sure a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It is certain.
    Error,
    /// It is likely.
    Warning,
}

macro_rules! kinds {
    ($(#[doc = $doc:literal] $kind:ident: $severity:ident $name:literal,)*) => {
        /// What sort of mistake it is. It displays as its name in reports, JSON and suppressions.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = $doc] #[serde(rename = $name)] $kind,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub(super) fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            /// What it is, in one sentence.
            pub fn description(self) -> &'static str {
                match self { $(Self::$kind => $doc.trim_start(),)* }
            }

            /// How sure every finding of this kind is.
            pub fn severity(self) -> Severity {
                match self { $(Self::$kind => Severity::$severity,)* }
            }
        }
    };
}

kinds! {
    /// An access outside its allocation or segment.
    OutOfBounds: Error "out-of-bounds",
    /// An access to memory that has been freed.
    UseAfterFree: Error "use-after-free",
    /// A device has reached for the host's own memory.
    HostPointer: Error "host-pointer",
    /// A null pointer, a write to a constant, an unaligned atomic or a wild jump.
    InvalidAccess: Error "invalid-access",
    /// The host, or another device, has reached for a device's memory.
    DevicePointer: Error "device-pointer",
    /// An array section that is larger than the host's object.
    OversizedSection: Error "oversized-section",
    /// A directive or a routine that the device's mappings do not allow.
    InvalidMapping: Error "invalid-mapping",
    /// A kernel has ended its device in some other way, such as a failed assertion.
    Crash: Error "crash",
    /// A launch that cannot finish.
    Hang: Error "hang",
    /// Something depends on memory that nothing wrote.
    Uninitialised: Warning "uninitialised",
    /// The host or a kernel reads its copy of data that the other has changed since.
    Stale: Warning "stale",
    /// What a kernel wrote is neither read later nor copied back.
    LostWrite: Warning "lost-write",
    /// A kernel reaches data through a pointer from an earlier mapping of it.
    DanglingPointer: Warning "dangling-pointer",
    /// Two accesses that nothing orders, of which one writes.
    Race: Warning "race",
    /// A barrier that part of a work-group skips.
    Barrier: Warning "barrier",
    /// A register or LDS is used before the wave has waited for the instruction that writes it.
    MissingWait: Warning "missing-wait",
    /// HIP has refused a call, and the program has not asked.
    IgnoredError: Error "ignored-error",
    /// Memory is freed a second time.
    DoubleFree: Error "double-free",
    /// One place in the program has left several blocks of memory behind.
    Leak: Warning "leak",
}

/// One mistake in a program. It displays as a report, with the lines of source that can be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort it is.
    pub kind: Kind,
    /// What happened, in one line.
    pub message: String,
    /// The name that the source has for the data.
    pub variable: Option<String>,
    /// The demangled name of the kernel.
    pub kernel: Option<String>,
    /// Where it happened, innermost first.
    pub stack: Vec<Frame>,
    /// What to say at that place.
    pub label: String,
    /// Further facts and places.
    pub notes: Vec<Note>,
    /// What to try.
    pub help: Option<String>,
    /// Whether the mistake is in how the variable is mapped, so that another on the same line is another.
    pub is_per_variable: bool,
    /// The indices of the notes that are only context.
    context: Vec<usize>,
}

/// A further fact of a [`Finding`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// The fact.
    pub message: String,
    /// The place that it is about, if any.
    pub stack: Vec<Frame>,
}

impl Finding {
    /// One of which nothing else is known yet.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            variable: None,
            kernel: None,
            stack: Vec::new(),
            label: String::new(),
            notes: Vec::new(),
            help: None,
            is_per_variable: false,
            context: Vec::new(),
        }
    }

    /// Adds a fact that has no place.
    pub fn note(&mut self, message: impl Into<String>) {
        self.notes.push(Note { message: message.into(), stack: Vec::new() });
    }

    /// Adds a fact about a place.
    pub fn note_at(&mut self, message: impl Into<String>, stack: Vec<Frame>) {
        self.notes.push(Note { message: message.into(), stack });
    }

    /// Adds a place that helps to understand it, such as where its memory was allocated, if that has a line.
    /// Such a place does not tell one finding from another, and no suppression matches it.
    pub fn add_context(&mut self, message: &str, mut stack: Vec<Frame>) {
        stack.retain(is_users);
        stack.truncate(CONTEXT_FRAMES);
        if !stack.is_empty() {
            self.context.push(self.notes.len());
            self.note_at(message, stack);
        }
    }

    /// The innermost frame in the user's own code, or else the innermost that has a line.
    pub fn place(&self) -> Option<&Frame> {
        place(&self.stack)
    }

    /// What happened, with what there is to say at its place.
    pub fn statement(&self) -> String {
        match &*self.label {
            "" => self.message.clone(),
            label => format!("{}: {label}", self.message),
        }
    }

    /// Its kind and its place, for a list.
    pub fn headline(&self) -> String {
        let Self { kind, kernel, .. } = self;
        let place = match (self.place().and_then(|it| it.file.as_deref().zip(it.line)), kernel) {
            (Some((file, line)), _) => format!(" at {}:{line}", nearby(file)),
            (None, Some(kernel)) => format!(" in kernel {kernel}"),
            (None, None) => String::new(),
        };
        format!("{}[{kind}]{}", kind.severity(), printable(&place))
    }

    /// Whether it is a race of an OpenMP runtime with itself, which no user can mend.
    pub fn is_runtimes_own(&self) -> bool {
        self.kind == Kind::Race && self.stacks().all(|stack| stack.first().is_some_and(is_runtimes))
    }

    /// Whether any of its places is known to be a line of code, and not a `#pragma`.
    pub fn names_a_statement(&self) -> bool {
        self.stacks().filter_map(place).any(|frame| !is_directive(frame))
    }

    pub(super) fn stacks(&self) -> impl Iterator<Item = &[Frame]> {
        let notes =
            self.notes.iter().enumerate().filter(|(index, _)| !self.context.contains(index));
        let notes = notes.map(|(_, note)| &note.stack[..]).filter(|it| !it.is_empty());
        std::iter::once(&self.stack[..]).chain(notes)
    }

    /// The stacks that tell it from another. The places that kinds other than a race mention are chance.
    pub(super) fn sides(&self) -> impl Iterator<Item = &[Frame]> {
        self.stacks().take(if self.kind == Kind::Race { usize::MAX } else { 1 })
    }

    /// Equal for repeats, in whichever process: of one kind, and at the same lines of the user's.
    /// Which side of a race came first is chance.
    pub(super) fn identity(&self) -> u64 {
        let mut stacks: Vec<_> = self.sides().map(|it| self.essence(it)).collect();
        stacks.sort_unstable();
        let mut hasher = DefaultHasher::new();
        (self.kind, stacks, self.variable.as_ref().filter(|_| self.is_per_variable))
            .hash(&mut hasher);
        hasher.finish()
    }

    /// Files with their lines, or else names with a zero.
    pub(super) fn essence<'a>(&'a self, stack: &'a [Frame]) -> Vec<(Option<&'a str>, u64)> {
        let line = |it: &'a Frame| Some((it.file.as_deref(), it.line?.into()));
        let mut own: Vec<_> = stack.iter().filter(|it| is_users(it)).filter_map(line).collect();
        // Recursion does not make a new mistake.
        own.dedup();
        match (place(stack), stack.first()) {
            _ if !own.is_empty() => own,
            (Some(frame), _) => line(frame).into_iter().collect(),
            // Without lines, the copies of an unrolled access cannot be told from other accesses.
            (None, Some(frame)) => {
                vec![(frame.function.as_deref(), 0), (self.kernel.as_deref(), 0)]
            }
            (None, None) => vec![(Some(&self.message), 0)],
        }
    }
}

impl Note {
    /// As [`Finding::place`].
    pub fn place(&self) -> Option<&Frame> {
        place(&self.stack)
    }
}

pub(crate) fn place(stack: &[Frame]) -> Option<&Frame> {
    let mut located = stack.iter().filter(|it| it.file.is_some() && it.line.is_some());
    located.clone().find(|it| is_users(it)).or_else(|| located.next())
}

impl FromStr for Kind {
    /// The names that there are.
    type Err = String;

    /// Takes a name as people write it.
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace(['_', ' '], "-").replace("ized", "ised");
        Self::ALL.iter().copied().find(|it| it.name() == name).ok_or_else(|| {
            format!(
                "the kinds are {}",
                Vec::from_iter(Self::ALL.iter().map(|it| it.name())).join(", ")
            )
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(crate) fn stack(places: &[(&str, u32)]) -> Vec<Frame> {
        let frame = |&(file, line): &(&str, u32)| Frame {
            function: Some(format!("function_{line}()")),
            file: Some(file.into()),
            line: Some(line),
            ..Frame::default()
        };
        places.iter().map(frame).collect()
    }

    pub(crate) fn race(here: &[(&str, u32)], there: &[(&str, u32)]) -> Finding {
        let notes = vec![Note { message: "the other side".into(), stack: stack(there) }];
        Finding { stack: stack(here), notes, ..Finding::new(Kind::Race, "a race") }
    }

    #[test]
    fn a_repeat_has_the_same_lines_of_the_users_in_either_order() {
        let (header, one, two) = (("/usr/include/hip/a.h", 9), ("/w/a.hip", 1), ("/w/a.hip", 2));
        let first = race(&[header, one], &[two]);
        assert_eq!(first.place().unwrap().line, Some(1));
        assert_eq!(first.identity(), race(&[two], &[one]).identity());
        assert_ne!(first.identity(), race(&[one], &[one]).identity());
        assert_ne!(first.identity(), race(&[one, two], &[two]).identity());
        assert_eq!(race(&[header], &[]).place().unwrap().line, Some(9));
    }
}
