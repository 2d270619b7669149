//! Host calls: requests from running kernels, in the protocol of ROCm's device libraries, and the
//! thread that answers them.
//!
//! A wave takes a packet from a free list, and fills in eight words for each lane. It pushes the
//! packet on the ready list, rings a signal, and sleeps until the packet's flag is cleared. It does
//! not check that a packet is available, so there is one for every wave that a GPU can hold. If a
//! call cannot be answered, the kernel is stopped as if it had faulted.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use offlane_hsa::{Agent, Buffer, Condition, Grain, Signal};
use offlane_report::tell;
use offlane_thread::{Thread, USER_STACK_BYTES};
use parking_lot::Mutex;

use super::Services;
use super::format::{Source, before_nul, format};
use crate::{Cause, Error, Result};

const LANES: usize = 64;
const LANE_WORDS: usize = 8;

// The words at the start of the buffer.
const HEADERS: usize = 0;
const PAYLOADS: usize = 1;
const DOORBELL: usize = 2;
const FREE: usize = 3;
const READY: usize = 4;
const INDEX_MASK: usize = 5;
const PREAMBLE_WORDS: usize = 8;

// The words of a packet's header. The last has the service below, and the flag above.
const NEXT: usize = 0;
const ACTIVE_LANES: usize = 1;
const CONTROL: usize = 2;
const HEADER_WORDS: usize = 3;

const CALL_FUNCTION: u32 = 1;
const PRINT: u32 = 2;

// The first word of each part of a printed message.
const FIRST_PART: u64 = 1;
const LAST_PART: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

/// The most bytes of one message that are kept.
const LONGEST_MESSAGE: usize = 1 << 20;

/// A buffer for one kernel at a time. Dropping it ends its thread, and waits for that.
pub(crate) struct HostCalls {
    shared: Arc<CallBuffer>,
    thread: Option<Thread>,
}

struct CallBuffer {
    memory: Buffer<u64>,
    packets: usize,
    doorbell: Signal,
    is_closed: AtomicBool,
    failure: Mutex<Option<Cause>>,
}

impl HostCalls {
    pub(crate) fn start(agent: &Agent, services: &Arc<Services>) -> Result<Self> {
        let (shared, services) = (Arc::new(CallBuffer::new(agent)?), services.clone());
        let server =
            Server { shared: shared.clone(), services, messages: HashMap::new(), begun: 0 };
        let thread = Thread::start(c"atmi-host-calls", USER_STACK_BYTES, || server.serve());
        let thread = thread.map_err(Error::no_thread)?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub(crate) fn address(&self) -> u64 {
        self.shared.memory.address()
    }

    /// Why the running kernel will get no answer. The reason is returned only once.
    pub(crate) fn take_failure(&self) -> Option<Cause> {
        self.shared.failure.lock().take()
    }

    /// Drops it without waiting, since a host function may need a lock that the caller holds.
    pub(crate) fn abandon(mut self) {
        self.thread = None;
    }
}

impl Drop for HostCalls {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Release);
        self.shared.doorbell.add(1);
        self.thread.take().into_iter().for_each(Thread::join);
    }
}

impl CallBuffer {
    fn new(agent: &Agent) -> Result<Self> {
        let packets = ((agent.compute_units().max(64) * agent.waves_per_compute_unit()) as usize)
            .next_power_of_two();
        let payloads = PREAMBLE_WORDS + packets * HEADER_WORDS;
        let pool = agent.runtime().cpu()?.pool(Grain::Fine)?;
        let mut memory = pool.allocate(payloads + packets * LANES * LANE_WORDS)?;
        let doorbell = Signal::new(agent.runtime(), 0)?;
        let mut words = vec![0; payloads];
        let address = |word: usize| memory.address() + 8 * word as u64;
        (words[HEADERS], words[PAYLOADS]) = (address(PREAMBLE_WORDS), address(payloads));
        (words[DOORBELL], words[INDEX_MASK]) = (doorbell.raw().handle, packets as u64 - 1);
        // A link is an index under a count of uses, and zero ends a list.
        words[FREE] = packets as u64;
        for next in 1..packets {
            words[PREAMBLE_WORDS + (next - 1) * HEADER_WORDS + NEXT] = next as u64;
        }
        memory.write(0, &words)?;
        Ok(Self { memory, packets, doorbell, is_closed: false.into(), failure: None.into() })
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the memory is the host's and is aligned, and atomics allow a GPU's writes.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len()) }
    }

    /// The header and the payload behind a link.
    fn packet(&self, link: u64) -> (&[AtomicU64], &[AtomicU64]) {
        let (headers, payloads) =
            self.words()[PREAMBLE_WORDS..].split_at(self.packets * HEADER_WORDS);
        let (index, payload_words) = (link as usize % self.packets, LANES * LANE_WORDS);
        (&headers[index * HEADER_WORDS..], &payloads[index * payload_words..][..payload_words])
    }

    /// Takes the ready list, with the earliest call last. A kernel may have made it a circle.
    fn take_ready(&self) -> Vec<u64> {
        let first = self.words()[READY].swap(0, Acquire);
        let links =
            std::iter::successors(Some(first), |&it| Some(self.packet(it).0[NEXT].load(Relaxed)));
        links.take_while(|&link| link != 0).take(self.packets).collect()
    }
}

struct Server {
    shared: Arc<CallBuffer>,
    services: Arc<Services>,
    /// The messages whose last part has not come, by id.
    messages: HashMap<u64, Vec<u8>>,
    begun: u64,
}

impl Server {
    fn serve(mut self) {
        let (shared, mut rings) = (self.shared.clone(), 0);
        loop {
            rings = shared.doorbell.wait(Condition::NotEqual(rings), None).unwrap_or(rings);
            if shared.is_closed.load(Acquire) {
                return;
            }
            let mut packets = shared.take_ready().into_iter().rev().map(|it| shared.packet(it));
            if let Err(cause) =
                packets.try_for_each(|(header, payload)| self.answer(header, payload))
            {
                *shared.failure.lock() = Some(cause);
                return;
            }
        }
    }

    fn answer(&mut self, header: &[AtomicU64], payload: &[AtomicU64]) -> Result<(), Cause> {
        let (active, service) =
            (header[ACTIVE_LANES].load(Relaxed), header[CONTROL].load(Relaxed) as u32);
        let lanes = payload.as_chunks::<LANE_WORDS>().0.iter().enumerate();
        for (_, words) in lanes.filter(|(lane, _)| active >> lane & 1 == 1) {
            let [first, rest @ ..] = words.each_ref().map(|word| word.load(Relaxed));
            let reply = match service {
                CALL_FUNCTION => self.call(first, rest)?,
                PRINT => [self.collect(first, rest), 0],
                _ => {
                    return Err(Cause::Unanswered(format!(
                        "the host's service {service}, which does not exist"
                    )));
                }
            };
            words.iter().zip(reply).for_each(|(word, value)| word.store(value, Relaxed));
        }
        header[CONTROL].store(service.into(), Release);
        Ok(())
    }

    fn call(&self, number: u64, arguments: [u64; 7]) -> Result<[u64; 2], Cause> {
        let function = self.services.functions.get(&number).ok_or_else(|| {
            Cause::Unanswered(format!(
                "host function {number}; add it with `Builder::host_function`"
            ))
        })?;
        catch_unwind(AssertUnwindSafe(|| function(arguments))).map_err(Cause::panicked)
    }

    /// Adds a part to its message. Returns the next part's label, or what `printf` returns.
    fn collect(&mut self, label: u64, part: [u64; 7]) -> u64 {
        self.begun += label & FIRST_PART;
        let id = if label & FIRST_PART == 0 { label >> ID_SHIFT } else { self.begun };
        let message = self.messages.entry(id).or_default();
        if message.len() < LONGEST_MESSAGE {
            message.extend(bytemuck::cast_slice::<_, u8>(
                &part[..(label >> LENGTH_SHIFT) as usize % 8],
            ));
        }
        if label & LAST_PART == 0 {
            return id << ID_SHIFT;
        }
        let (message, mut text) = (self.messages.remove(&id).unwrap_or_default(), Vec::new());
        if message.len() >= LONGEST_MESSAGE {
            tell(
                "a kernel's `printf` has reached the limit of 1 MiB for a message, so output may be missing",
            );
        }
        let mut message = Message(&message);
        let is_error = message.value().is_some_and(|stream| stream[0] & 1 == 1);
        format(before_nul(message.text().unwrap_or_default()), &mut message, &mut text);
        if is_error {
            let _ = offlane_thread::stdio::write_unlocked(std::io::stderr(), &text);
        } else {
            self.services.print(&text);
        }
        text.len() as u64
    }
}

/// The stream, the format and the arguments, each in whole words.
struct Message<'a>(&'a [u8]);

impl<'a> Source<'a> for Message<'a> {
    fn value(&mut self) -> Option<&'a [u8]> {
        self.0.split_off(..8)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        self.0.split_off(..(before_nul(self.0).len() + 1).next_multiple_of(8))
    }
}
