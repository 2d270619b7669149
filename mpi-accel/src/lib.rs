//! Carries TCP streams between processes on one host through a shared [`Region`].
//!
//! The processes may be in different containers or virtual machines: the region is all they share.
//! A connection starts as plain TCP, and moves to a pair of rings once both ends have proved that
//! they see the same memory. If they cannot, it stays as it is, and a [`Reason`] says why.
//!
//! `offlane mpi` does this to an unmodified program. A Rust program can use a
//! [`Connection`] instead:
//!
//! ```
//! use std::io::{Read, Write};
//! use mpi_accel::{Connection, Region};
//!
//! # let folder = tempfile::tempdir_in("/dev/shm")?;
//! # let path = folder.path().join("region");
//! let region = Box::leak(Box::new(Region::open(path)?));
//! let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! let mut client = Connection::connect(region, listener.local_addr()?)?;
//! let mut server = Connection::accept(region, &listener)?;
//! while client.why_on_tcp().is_some() {
//!     client.write_all(b"ping")?;
//!     server.read_exact(&mut [0; 4])?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connection;
mod events;
mod interrupt;
mod options;
mod pace;
pub mod raw;
mod reason;
mod region;
mod stream;
mod sys;
mod tally;
mod wait;
mod x86_64;

pub use connection::Connection;
use events::Events;
pub use reason::Reason;
pub use region::{Error, Region};
