//! The host's side of a kernel's `log` and `tracing` events.
//!
//! The device sends each event as a message on a socket, and then increments a count in shared
//! memory. So a call that logs nothing costs no system call. A thread forwards events as they
//! arrive, and the end of a call forwards any that remain. Nothing is set up until the host has a
//! logger or a subscriber.

mod device;
#[cfg(feature = "log")]
mod logger;
mod message;
#[cfg(feature = "tracing")]
mod subscriber;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};

use coi::raw::ProcessExt;
use message::{Levels, MESSAGE_BYTES, Message, Setup, Source};
use offlane_channel::{SharedMemory, fork_count};
use offlane_thread::USER_STACK_BYTES;
use offlane_thread::exit::Exit;
use once_cell::sync::OnceCell;
use parking_lot::{Mutex, ReentrantMutex};
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType};
#[cfg(feature = "tracing")]
use subscriber::Context;

use crate::instance::Instance;
use crate::peer::Peer;
use crate::{Error, Result};

/// The most messages to forward at once. It is more than the socket holds, and keeps a device that
/// never stops sending from holding up a caller.
const BATCH: usize = 1024;

/// Without `tracing`, an event needs nothing of its caller's.
#[cfg(not(feature = "tracing"))]
#[derive(Default)]
struct Context(());

#[cfg(not(feature = "tracing"))]
impl Context {
    fn run(&self, _: bool, deliver: impl FnOnce()) {
        deliver();
    }
}

#[inline]
fn levels() -> Levels {
    Levels {
        #[cfg(feature = "log")]
        log: logger::level(),
        #[cfg(not(feature = "log"))]
        log: 0,
        #[cfg(feature = "tracing")]
        tracing: subscriber::level(),
        #[cfg(not(feature = "tracing"))]
        tracing: 0,
    }
}

#[inline]
pub(super) fn are_wanted() -> bool {
    levels() != Levels::default()
}

#[derive(Default)]
pub(crate) struct Events {
    /// With the device's descriptors of the socket and of the count.
    channel: OnceCell<(Arc<Channel>, [i32; 2])>,
    /// The levels that every module has been told.
    told: AtomicU16,
}

struct Channel {
    socket: OwnedFd,
    sent: SharedMemory,
    /// The device's count when the socket was last emptied.
    seen: AtomicU64,
    /// Held while messages are passed on, which keeps their order. A logger may itself call a kernel.
    turn: ReentrantMutex<()>,
    /// The calls that are under way, by number.
    calls: Mutex<BTreeMap<u64, Arc<Context>>>,
    forks: u32,
}

impl Events {
    /// Notes a call that is about to be made, if its events are wanted.
    pub(super) fn begin(&self, instance: &Arc<Instance>) -> Result<Option<u64>> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let levels = levels();
        if levels == Levels::default() {
            return Ok(None);
        }
        instance.process.check()?;
        let &(ref channel, [socket, count]) =
            self.channel.get_or_try_init(|| Channel::open(instance))?;
        if self.told.load(Ordering::Acquire) != bytemuck::cast::<_, u16>(levels) {
            let (peer, setup) = (Peer(instance.clone()), Setup { socket, count, levels });
            let setup = postcard::to_stdvec(&setup).map_err(|it| Error::Value(it.to_string()))?;
            for service in peer.services(device::SERVICE)? {
                peer.ask(&service, &setup)?;
            }
            self.told.store(bytemuck::cast(levels), Ordering::Release);
        }
        let (call, context) = (NEXT.fetch_add(1, Ordering::Relaxed), Arc::new(Context::default()));
        channel.calls.lock().insert(call, context);
        Ok(Some(call))
    }

    /// Passes on what has been sent, and forgets `call`.
    pub(super) fn end(&self, call: Option<u64>) {
        let Some((channel, _)) = self.channel.get().filter(|it| it.0.forks == fork_count()) else {
            return;
        };
        if channel.count() != channel.seen.load(Ordering::Acquire) {
            match Exit::current() {
                // A subscriber's thread-local variables are gone from a thread that exits.
                Some(exit) if exit.is_by_this_thread() => {
                    let _ = offlane_thread::aside(c"offlane-events", USER_STACK_BYTES, || {
                        _ = channel.empty()
                    });
                }
                _ => _ = channel.empty(),
            }
        }
        let _dropped_unlocked = call.and_then(|call| channel.calls.lock().remove(&call));
    }

    /// Each module has a logger of its own, which the next call must set.
    pub(crate) fn note_new_module(&self) {
        self.told.store(0, Ordering::Release);
    }
}

impl Channel {
    fn open(instance: &Instance) -> Result<(Arc<Self>, [i32; 2])> {
        let open = || {
            let (socket, far_end) = rustix::net::socketpair(
                AddressFamily::UNIX,
                SocketType::SEQPACKET,
                SocketFlags::CLOEXEC,
                None,
            )?;
            let (sent, count) = SharedMemory::create("offlane-events", size_of::<AtomicU64>())?;
            let (seen, turn, calls) = Default::default();
            let channel = Arc::new(Self { socket, sent, seen, turn, calls, forks: fork_count() });
            coi::raw::spawn_reader(
                c"offlane-events",
                USER_STACK_BYTES,
                channel.clone(),
                |it| &it.socket,
                Self::empty,
            )?;
            std::io::Result::Ok((channel, far_end, count))
        };
        let (channel, far_end, count) =
            open().map_err(coi::raw::os_error("listen to a device's events"))?;
        Ok((channel, [instance.process.send_file(far_end)?, instance.process.send_file(count)?]))
    }

    fn count(&self) -> u64 {
        self.sent.get::<AtomicU64>(0).load(Ordering::Acquire)
    }

    /// Passes on the messages that are waiting. Returns `false` once no more can come.
    fn empty(&self) -> bool {
        let (_turn, count) = (self.turn.lock(), self.count());
        let mut bytes = Vec::with_capacity(MESSAGE_BYTES);
        for _ in 0..BATCH {
            bytes.clear();
            let room = rustix::buffer::spare_capacity(&mut bytes);
            match rustix::net::recv(&self.socket, room, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => break,
                Ok((0, _)) | Err(_) => return false,
                // A message that cannot be decoded comes from a faulty device, whose next call will
                // report that.
                Ok(_) => postcard::from_bytes(&bytes).iter().for_each(|it| self.pass_on(it)),
            }
        }
        self.seen.store(count, Ordering::Release);
        true
    }

    fn pass_on(&self, message: &Message<'_>) {
        let calls = self.calls.lock();
        // An event does not say which call it belongs to, so it is given a caller's context only if
        // just one call is running.
        let (latest, is_alone) = (calls.values().next_back().cloned(), calls.len() == 1);
        drop(calls);
        let deliver = || match message.source {
            #[cfg(feature = "log")]
            Source::Log => logger::deliver(message),
            #[cfg(feature = "tracing")]
            Source::Tracing => subscriber::deliver(message, is_alone),
            #[cfg(not(all(feature = "log", feature = "tracing")))]
            _ => {}
        };
        // A logger's panic must not end the thread that keeps the socket from filling.
        let _ = catch_unwind(AssertUnwindSafe(|| match latest {
            Some(context) => context.run(is_alone, deliver),
            None => deliver(),
        }));
    }
}
