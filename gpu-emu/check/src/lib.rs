//! Finds the bugs in GPU kernels that hardware hides.
//!
//! A [`Checker`] is told about allocations and copies. Each dispatch gets a [`DispatchChecker`],
//! which is an instrument of the emulator and reports [`Problem`]s. A problem names addresses,
//! which the caller turns into source lines.
//!
//! Machine code hides intent: an atomic store looks like any other. Where the code can be read in
//! two ways, the checker assumes the one in which the program is correct.
//!
//! The checker's memory is bounded by twice the memory that kernels touch. If an access that it has
//! forgotten for that reason could have raced, it reports [`ProblemKind::Undecided`].
//!
//! Here two work-groups write different values to the same words:
//!
//! ```
//! use std::sync::atomic::AtomicU32;
//! use std::sync::{Arc, mpsc};
//! use std::time::Duration;
//!
//! use offlane_arch::{GFX906, KernelAbi};
//! use offlane_check::{Checker, Contents, DispatchChecker, ProblemKind};
//! use offlane_isa::{BufferMachine, Code, Dispatch, Launch, Worker};
//!
//! // words[work-item] = work-group
//! let kernel = [0x2400_0082_u32, 0x7e02_0202, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];
//! let words = [const { AtomicU32::new(0) }; 64];
//! let machine = BufferMachine::new(Code::new(0, kernel.map(u32::to_le_bytes).concat(), GFX906), &words);
//! let abi = KernelAbi { kernarg_segment_ptr: Some(0), workgroup_id: [Some(2), None, None], ..Default::default() };
//! let launch = Launch { kernarg: machine.address(), ..Launch::linear(GFX906, abi, 2, 64) };
//!
//! let (checker, (report, problems)) = (Arc::new(Checker::new(Duration::from_secs(5))), mpsc::channel());
//! checker.allocated(machine.address(), 256, Contents::Device);
//! let mut dispatch = Dispatch::new(&launch)?;
//! dispatch.add_instrument(Arc::new(DispatchChecker::new(checker, &launch, "claim", move |it| _ = report.send(it))))?;
//! Worker::new(machine).run_all(&dispatch)?;
//! assert!(matches!(problems.try_recv()?.kind, ProblemKind::Race { is_lds: false, .. }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod barrier;
mod checker;
mod dispatch;
mod group;
mod hang;
mod hooks;
mod instrument;
mod lost_update;
mod order;
mod problem;
mod program;
mod report;
mod shadow;
mod simd;
mod stacks;
mod undefined;
mod votes;
mod waits;

pub use access::AccessKind;
pub use checker::Checker;
pub use instrument::DispatchChecker;
pub use problem::{Hazard, Location, Misuse, Origin, Problem, ProblemKind};
pub use program::{Block, Clock, Mode, Position, RacingAccess, Work};
pub use shadow::{Contents, JunkWords};
