//! Helper threads whose start cannot abort the program that Offlane is part of, and the two places
//! where Offlane meets that program's own threads: its [`stdio`] and its [`exit`].
//!
//! One of the standard library's threads starts by mapping a signal stack, and aborts the process if
//! there is no room for that. It also takes the dynamic linker's lock, so a library's constructor
//! cannot wait for it under `dlopen`. A [`Thread`] does neither, and is refused unless it would have
//! room for its first allocations. Whoever starts the first one does take that lock, for a moment.
//!
//! ```
//! let (sender, receiver) = std::sync::mpsc::channel();
//! let thread = offlane_thread::Thread::start(c"answer", 64 << 10, move || _ = sender.send(42))?;
//! assert_eq!(receiver.recv(), Ok(42));
//! thread.join();
//! # std::io::Result::Ok(())
//! ```

mod bare;
pub mod exit;
mod room;
pub mod stdio;

pub use bare::{Thread, aside, share};

/// The stack for a thread that runs only Offlane's code.
pub const OWN_STACK_BYTES: usize = 2 << 20;

/// The stack for a thread that runs the user's code, which may count on what a main thread has.
pub const USER_STACK_BYTES: usize = 8 << 20;
