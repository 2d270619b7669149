//! The device's side of events: the service that sets a module up, and sending.

#![allow(unsafe_code)]

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{BorrowedFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use offlane_channel::SharedMemory;
use once_cell::sync::OnceCell;
use rustix::io::retry_on_intr;
use rustix::net::SendFlags;
use target_main::linkme::distributed_slice;
use target_main::raw::services;
use target_main::{KERNELS, Kernel};

use super::message::{Message, Setup, VALUE_BYTES, Value};

pub(super) const SERVICE: &str = "offlane::send_events";

static CHANNEL: OnceCell<(BorrowedFd<'static>, SharedMemory)> = OnceCell::new();

#[distributed_slice(KERNELS)]
#[linkme(crate = target_main::linkme)]
static SEND_EVENTS: Kernel =
    Kernel::new(|| SERVICE, || services::SIGNATURE.into(), |call| set_up(call.data()));

fn set_up(data: &[u8]) -> Result<(), String> {
    let Setup { socket, count, levels } =
        postcard::from_bytes(data).map_err(|it| it.to_string())?;
    // SAFETY: the host has had both opened here, and nothing closes them.
    let (socket, count) =
        unsafe { (BorrowedFd::borrow_raw(socket), ManuallyDrop::new(File::from_raw_fd(count))) };
    let open = || SharedMemory::map(&count).map(|count| (socket, count));
    CHANNEL.get_or_try_init(open).map_err(|error| format!("cannot send events: {error}"))?;
    #[cfg(feature = "log")]
    super::logger::install(levels.log);
    #[cfg(feature = "tracing")]
    super::subscriber::install(levels.tracing);
    Ok(())
}

/// This waits while the socket is full. A failure means that the host has gone, and this process
/// will be killed.
pub(super) fn send(mut message: Message<'_>) {
    let mut room = VALUE_BYTES;
    for value in message.values.iter_mut().flatten() {
        if let Value::Text(text) | Value::Formatted(text) = value {
            if text.len() > room {
                text.replace_range(text.floor_char_boundary(room).., "… (cut short)");
            }
            room = room.saturating_sub(text.len());
        }
    }
    if let (Some((socket, count)), Ok(bytes)) = (CHANNEL.get(), postcard::to_stdvec(&message)) {
        let _ = retry_on_intr(|| rustix::net::send(socket, &bytes, SendFlags::NOSIGNAL));
        count.get::<AtomicU64>(0).fetch_add(1, Ordering::Release);
    }
}
