//! The rivals that need two processes, with both ends of each.

use std::fs::File;
use std::hint::{black_box, spin_loop};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use anyhow::{Context, Result, bail};
use iceoryx2::port::client::Client;
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::request_response::PortFactory;
use offlane_channel::{SharedMemory, SharedWords};

use crate::measure::{mean, warm_up};
use crate::partner::{Partner, serve_batches};

/// Runs this process as a partner, in the role that the words of `role` name.
pub(crate) fn run_partner(role: &[String]) -> Result<()> {
    match role.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["exit"] => Ok(()),
        ["launch"] => crate::tracing::launch(),
        ["bincode"] => crate::sharing::records::serve_bincode(),
        ["weigh", heap] => crate::sharing::records::measure_memory(heap == "shared"),
        ["gpu", device, model, kernel, size] => {
            crate::gpu::run_partner(device, model, kernel, size.parse()?)
        }
        ["tasks", style, shape, workers] => {
            crate::tasks::run_partner(style, shape, workers.parse()?)
        }
        ["pipe"] => serve_batches(|_| Ok(())),
        ["busy"] => {
            std::thread::spawn(|| (0..u64::MAX).for_each(|count| _ = black_box(count)));
            serve_batches(|_| Ok(()))
        }
        ["spin", path] => answer_spins(open_words(path)?.as_ref()),
        ["ring", path] => drain_ring(open_words(path)?.as_ref()),
        ["iceoryx2", name] => answer_requests(name),
        _ => bail!("there is no role {role:?}"),
    }
}

/// Two counters, each with a pair of cache lines to itself, and then the ring's slots.
const SENT: usize = 0;
const RECEIVED: usize = 16;
const SLOTS_AT: usize = 32;
const SLOTS: u64 = 512;
const SLOT_WORDS: usize = 8;
const BYTES: usize = 8 * (SLOTS_AT + SLOTS as usize * SLOT_WORDS);

fn words_of(memory: SharedMemory) -> Result<SharedWords> {
    SharedWords::new(Arc::new(memory), 0..BYTES).context("the memory is too small")
}

fn open_words(path: &str) -> Result<SharedWords> {
    words_of(SharedMemory::map(&File::options().read(true).write(true).open(path)?)?)
}

fn slot(words: &[AtomicU64], message: u64) -> &[AtomicU64] {
    &words[SLOTS_AT + (message % SLOTS) as usize * SLOT_WORDS..][..SLOT_WORDS]
}

/// Waits until `counter` is at least `wanted`, and returns it.
fn spin_until(counter: &AtomicU64, wanted: u64) -> u64 {
    loop {
        match counter.load(Acquire) {
            value if value >= wanted => return value,
            _ => spin_loop(),
        }
    }
}

/// Shared memory with nothing on top: no sleeping, no checks, no arguments.
pub(crate) struct Bare {
    words: SharedWords,
    partner: Partner,
    sent: u64,
}

impl Bare {
    /// `role` is `spin` or `ring`.
    pub(crate) fn start(role: &str) -> Result<Self> {
        let (memory, file) = SharedMemory::create("bare", BYTES)?;
        let mut partner = Partner::start(&[
            role,
            &format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()),
        ])?;
        partner.tell(0)?;
        Ok(Self { words: words_of(memory)?, partner, sent: 0 })
    }

    pub(crate) fn round_trips(&mut self, count: usize) -> Result<f64> {
        self.partner.tell(count + warm_up(count))?;
        let words = self.words.as_ref();
        mean(count, || {
            self.sent += 1;
            words[SENT].store(self.sent, Release);
            spin_until(&words[RECEIVED], self.sent);
            Ok(())
        })
    }

    /// Sends 64-byte messages through a ring whose ends each cache the other's index.
    pub(crate) fn messages(&mut self, count: usize) -> Result<f64> {
        self.partner.tell(count)?;
        let (words, mut received) = (self.words.as_ref(), self.sent);
        let total = mean(1, || {
            for message in self.sent..self.sent + count as u64 {
                if message - received == SLOTS {
                    received = spin_until(&words[RECEIVED], received + 1);
                }
                slot(words, message).iter().for_each(|word| word.store(message, Relaxed));
                words[SENT].store(message + 1, Release);
            }
            self.sent = spin_until(&words[RECEIVED], self.sent + count as u64);
            Ok(())
        });
        Ok(total? / count as f64)
    }
}

fn answer_spins(words: &[AtomicU64]) -> Result<()> {
    let mut seen = 0;
    serve_batches(|count| {
        for _ in 0..count {
            seen = spin_until(&words[SENT], seen + 1);
            words[RECEIVED].store(seen, Release);
        }
        Ok(())
    })
}

fn drain_ring(words: &[AtomicU64]) -> Result<()> {
    let mut sent = 0;
    serve_batches(|count| {
        let batch = sent..sent + count as u64;
        for message in batch {
            if message == sent {
                sent = spin_until(&words[SENT], message + 1);
            }
            black_box(slot(words, message).iter().fold(0, |all, word| all ^ word.load(Relaxed)));
            words[RECEIVED].store(message + 1, Release);
        }
        Ok(())
    })
}

fn service(name: &str) -> Result<PortFactory<ipc::Service, u64, (), u64, ()>> {
    set_log_level(LogLevel::Error);
    let node = NodeBuilder::new()
        .signal_handling_mode(SignalHandlingMode::Disabled)
        .create::<ipc::Service>()?;
    Ok(node.service_builder(&name.try_into()?).request_response::<u64, u64>().open_or_create()?)
}

/// iceoryx2's request-response, with both ends polling.
pub(crate) struct Iceoryx {
    client: Client<ipc::Service, u64, (), u64, ()>,
    partner: Partner,
}

impl Iceoryx {
    pub(crate) fn start() -> Result<Self> {
        let name = format!("offlane-bench-{}", std::process::id());
        let mut partner = Partner::start(&["iceoryx2", &name])?;
        partner.tell(0)?;
        Ok(Self { client: service(&name)?.client_builder().create()?, partner })
    }

    pub(crate) fn round_trips(&mut self, count: usize) -> Result<f64> {
        self.partner.tell(count + warm_up(count))?;
        mean(count, || {
            let pending = self.client.send_copy(1)?;
            while pending.receive()?.is_none() {
                spin_loop();
            }
            Ok(())
        })
    }
}

fn answer_requests(name: &str) -> Result<()> {
    let server = service(name)?.server_builder().create()?;
    serve_batches(|mut count| {
        while count > 0 {
            if let Some(request) = server.receive()? {
                request.send_copy(*request)?;
                count -= 1;
            }
            spin_loop();
        }
        Ok(())
    })
}
