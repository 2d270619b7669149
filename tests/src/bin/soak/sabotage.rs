//! Mistakes made on purpose, one for each check, to show that the checks can fail.

use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs::File, hint::black_box, mem::forget, thread};

use anyhow::Result;
use clap::ValueEnum;

static CHOSEN: OnceLock<Sabotage> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Sabotage {
    Result,
    Hang,
    Descriptors,
    Mappings,
    Threads,
    Memory,
    Process,
}

impl Sabotage {
    pub(crate) fn choose(self) {
        CHOSEN.get_or_init(|| self);
    }

    pub(crate) fn is_on(self) -> bool {
        CHOSEN.get() == Some(&self)
    }
}

/// What to give a layer in place of `input`, whose result is expected.
pub(crate) fn skewed(input: u64) -> u64 {
    input ^ u64::from(Sabotage::Result.is_on())
}

/// Leaks what has been chosen, at the end of `round`.
pub(crate) fn leak(round: u64) -> Result<()> {
    for _ in 0..4 {
        match CHOSEN.get() {
            Some(Sabotage::Descriptors) => forget(File::open("/dev/null")?),
            Some(Sabotage::Mappings) => {
                let file = File::open("/proc/self/exe")?;
                (0..16).try_for_each(|_| map(&file))?;
            }
            Some(Sabotage::Threads) => drop(thread::spawn(|| thread::sleep(Duration::MAX))),
            Some(Sabotage::Memory) => forget(black_box(vec![1_u8; 8 << 20])),
            _ => {}
        }
    }
    if Sabotage::Process.is_on() && round == 0 {
        forget(Command::new("sleep").arg("600").stdout(Stdio::null()).spawn()?);
    }
    Ok(())
}

#[allow(unsafe_code)]
fn map(file: &File) -> Result<()> {
    use rustix::mm::{MapFlags, ProtFlags, mmap};
    // SAFETY: the kernel picks a free address, which is never used.
    unsafe { mmap(std::ptr::null_mut(), 1, ProtFlags::READ, MapFlags::PRIVATE, file, 0) }?;
    Ok(())
}
