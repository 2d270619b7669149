//! Fuzzing the host's side of the protocol, with a sandboxed device that sends false data on every
//! channel that it has.
//!
//! The host may get any result or any error. It must not panic, hang, or take much memory.
//! `OFFLANE_TEST_SEEDS=100000` makes this a long run.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use fastrand::Rng;
use offlane_tests::{PATIENCE, assert_fails};
use offload_engine::{Device, Error, Handle, Result, Sandbox, kernel};
use serde::{Deserialize, Serialize};

use crate::garbage::for_each_mapping;
use crate::kernels::{add, bytes, fill};
use crate::sandbox::confined;

const MEMORY_LIMIT: usize = 32 << 20;

/// Mostly the small numbers and the extremes that a parser acts on.
fn noise(random: &mut Rng, most: usize) -> Vec<u8> {
    let length = random.usize(1..=most);
    let mut byte = || [random.u8(..), random.u8(..8), 0, 0x80, 0xff][random.usize(..5)];
    (0..length).map(|_| byte()).collect()
}

/// The device's own sockets and anonymous files, with their names.
pub(crate) fn channels() -> Vec<(String, ManuallyDrop<File>)> {
    let open = |descriptor| {
        let name = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
        // SAFETY: it is open, and is never closed through this.
        Some((
            name.to_str()?.to_owned(),
            ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }),
        ))
    };
    let is_ours = |name: &str| name.starts_with("socket:") || name.contains("memfd:offlane");
    (3..64).filter_map(open).filter(|(name, _)| is_ours(name)).collect()
}

fn lie_once(random: &mut Rng) {
    let channels = channels();
    let (name, file) = &channels[random.usize(..channels.len())];
    match random.u8(..8) {
        0..4 if name.starts_with("socket:") => {
            let _ = rustix::io::write(&**file, &noise(random, 24));
        }
        0 => _ = file.set_len([0, 7, 1 << 40][random.usize(..3)]),
        1 => {
            let line = format!("\n0-{:x} r-xp {:x} 0 1 /proc/self/exe\n", u64::MAX, random.u64(..));
            let _ = file.write_at(line.as_bytes(), random.u64(2000..3000));
        }
        2..4 => {
            _ = file.write_at(&noise(random, 64), [0, 32, random.u64(..8192)][random.usize(..3)])
        }
        _ => for_each_mapping("memfd:offlane", |memory| {
            // The count of finished calls, a reply in the mailbox, or one at the start of a staging block.
            let at =
                [512, 520, 552, 64 * random.usize(..64), random.usize(..4000)][random.usize(..5)];
            let noise = noise(random, 8);
            if random.u8(..4) == 0 {
                memory[at..][..noise.len()].copy_from_slice(&noise);
            }
        }),
    }
}

/// Lies a few times, and then dies, which leaves the host its fault file to read.
#[kernel]
fn lie(seed: u64) {
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    std::thread::spawn(move || {
        let mut random = Rng::with_seed(seed);
        for _ in 0..random.u8(1..40) {
            lie_once(&mut random);
            std::thread::sleep(Duration::from_micros(random.u64(..200)));
        }
        match seed % 3 {
            0 => std::process::abort(),
            // SAFETY: it only ends the process, and leaves the file as it is.
            _ => unsafe { libc::_exit(1) },
        }
    });
}

#[derive(Debug, Serialize, Deserialize)]
enum Tree {
    Leaf(Vec<u8>, char),
    Branch { children: BTreeMap<String, Tree>, weights: Vec<f32> },
}

#[kernel]
fn tree(depth: u8) -> (Tree, Handle<u8>) {
    let grow =
        |child, _| Tree::Branch { children: [("a".into(), child)].into(), weights: vec![1.0; 9] };
    ((0..depth).fold(Tree::Leaf(vec![1; 900], 'x'), grow), Handle::new(depth))
}

/// One use of each part of the wire.
fn use_once(device: &Device, kind: u64) -> Result<()> {
    match kind % 6 {
        0 => device.run(add(1, 2)).map(drop),
        1 => device.run(bytes(5000)).map(drop),
        2 => device.run(tree(3)).map(drop),
        3 => device.run(fill(&mut [0; 100], 1)),
        4 => device.upload(&[1_u8; 100])?.read(&mut [0; 100]),
        _ => device.stream()?.submit(bytes(2000))?.wait_timeout(PATIENCE).unwrap().map(drop),
    }
}

#[test]
fn whatever_a_device_says_the_host_goes_on() {
    let seeds = std::env::var("OFFLANE_TEST_SEEDS").map_or(100, |it| it.parse().unwrap());
    let sandbox = Sandbox::new().read("/proc");
    let device = confined(sandbox).memory_limit(MEMORY_LIMIT).show_output(false).spawn().unwrap();
    let mut kinds_of_error = std::collections::HashSet::new();
    for seed in 0..seeds {
        let _ = device.run(lie(seed));
        for kind in (seed..).take_while(|_| device.pid().is_ok()) {
            let Err(error) = use_once(&device, kind) else { continue };
            // A report is slow to make in a debug build.
            if let (Error::Crashed(crash), 0) = (&error, seed % 32) {
                assert!(crash.to_string().starts_with("device "), "{crash}");
            }
            kinds_of_error.insert(std::mem::discriminant(&error));
        }
        device.restart().unwrap();
    }
    assert_eq!(device.run(add(1, 2)).unwrap(), 3);
    assert!(kinds_of_error.len() > 1, "the lies reached only the crash report");
}

#[test]
fn a_reply_beyond_the_memory_limit_is_not_read() {
    #[kernel]
    fn lift_limit() {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Data).maximum;
        setrlimit(Resource::Data, Rlimit { current: maximum, maximum }).unwrap();
    }
    let device = confined(Sandbox::new()).memory_limit(1 << 20).spawn().unwrap();
    device.run(lift_limit()).unwrap();
    assert_fails(device.run(bytes(2 << 20)).map(drop), &["its reply exceeds its memory limit"]);
    assert_eq!(device.run(bytes(1 << 19)).unwrap().len(), 1 << 19);
}
