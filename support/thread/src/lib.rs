//! Helper threads whose start cannot abort or hang the program that Offlane is part of.
//!
//! One of the standard library's threads starts by mapping a signal stack, and aborts the process if
//! there is no room for that. It also takes the dynamic linker's lock, which `dlopen` holds while a
//! library's constructor runs. A [`Thread`] does neither, and is refused unless it would have room
//! for its first allocations.
//!
//! ```
//! let (sender, receiver) = std::sync::mpsc::channel();
//! let thread = offlane_thread::Thread::start(c"answer", 64 << 10, move || _ = sender.send(42))?;
//! assert_eq!(receiver.recv(), Ok(42));
//! thread.join();
//! # std::io::Result::Ok(())
//! ```

mod bare;
mod room;

use std::io;
use std::thread::Builder;

pub use bare::{Thread, aside, share};
use room::Room;

/// The stack that the standard library gives a thread.
pub const USUAL_STACK_BYTES: usize = 2 << 20;

/// A builder of the standard library's kind of thread, if there is room for one now.
///
/// Only that kind says so when its stack overflows, which matters where it runs deep code of the user's.
/// The price is that another thread can take the room before this one has started.
pub fn standard(name: &str, stack_bytes: usize) -> io::Result<Builder> {
    Room::beside(stack_bytes)?;
    Ok(Builder::new().name(name.into()).stack_size(stack_bytes))
}
