//! The device program for the tests of `coi`. Its first argument is its exit code.

use std::process::ExitCode;
use std::time::Duration;

use coi::device::{Invocation, Server};

type Replying = fn(&Invocation<'_>) -> Vec<u8>;

fn number(call: &Invocation<'_>) -> u64 {
    call.data().first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes))
}

fn use_stack(kibibytes: u64) -> u8 {
    let frame = std::hint::black_box([1_u8; 1024]);
    if kibibytes == 0 { 0 } else { use_stack(kibibytes - 1) | std::hint::black_box(&frame)[0] }
}

fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec).cast_unsigned()
}

fn main() -> coi::Result<ExitCode> {
    let Some(mut server) = Server::connect() else { return Ok(ExitCode::FAILURE) };
    let replying: [(&str, Replying); 7] = [
        ("echo", |call| call.data().to_vec()),
        ("arguments", |_| format!("{:?}", std::env::args_os().skip(1).collect::<Vec<_>>()).into()),
        ("variable", |call| {
            format!("{:?}", std::env::var(&*String::from_utf8_lossy(call.data())).ok()).into()
        }),
        ("status", |_| std::fs::read("/proc/thread-self/status").unwrap_or_default()),
        ("use_stack", |call| vec![use_stack(number(call))]),
        ("exit", |call| std::process::exit(number(call) as i32)),
        // Replies with when it started and ended.
        ("sleep", |call| {
            let start = now();
            std::thread::sleep(Duration::from_micros(number(call)));
            [start, now()].map(u64::to_ne_bytes).concat()
        }),
    ];
    for (name, function) in replying {
        server = server.function(name, move |call| {
            let reply = function(call);
            call.reply(&reply);
            Ok(())
        });
    }
    // Folds the data and the other buffers into the first, so that any change of order shows.
    server = server.function("mix", |call| {
        let (target, mut salt) = (call.buffer_mut()?, number(call) as u8);
        std::thread::yield_now();
        while let Ok(source) = call.buffer() {
            salt = source.iter().fold(salt, |sum, byte| sum.wrapping_add(*byte));
        }
        target.iter_mut().for_each(|byte| *byte = byte.wrapping_mul(3).wrapping_add(salt));
        Ok(())
    });
    server.function("panic", |_| panic!("on request")).serve()?;
    Ok(std::env::args_os()
        .nth(1)
        .and_then(|code| code.to_str()?.parse::<u8>().ok())
        .unwrap_or(0)
        .into())
}
