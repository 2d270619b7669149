//! `COIEngine*`: the list of engines. Every engine is this machine, and reports its real
//! properties.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::NonNull;

use coi::Engine;
use offlane_coi_common::argument::{Out, required};
use offlane_coi_common::{DEVICE_TYPE, Result, Status, guard};
use parking_lot::Mutex;

use crate::handles::Handle;

/// An engine's handle is this plus its index.
const FIRST: Handle = 0x0c00 << 48;

/// What Linux allows a host name, with its terminator.
const HOSTNAME_BYTES: usize = 65;

const SOURCE: u32 = 1;
const ECC_UNKNOWN: u32 = 2;

/// `COI_ENGINE_INFO`.
#[repr(C)]
struct Info {
    driver_version: [u32; 255],
    device_type: u32,
    cores: u32,
    ecc: u32,
    threads: u32,
    megahertz: u32,
    load: [u32; 1024],
    memory: u64,
    free_memory: u64,
    swap: u64,
    free_swap: u64,
    /// The vendor, device, subsystem, stepping and model of the card. There is no card to describe.
    board: [u16; 5],
}

const _: () = assert!(size_of::<Info>() == 5184 && std::mem::offset_of!(Info, memory) == 5136);

pub(crate) fn handle_of(engine: Engine) -> Handle {
    FIRST + engine.index() as u64
}

pub(crate) fn get(handle: Handle) -> Result<Engine> {
    Engine::get(handle.wrapping_sub(FIRST) as usize).map_err(|_| Status::InvalidHandle)
}

/// The engines count as MIC, KNC and KNL alike. There are no engines of the other types.
fn count_of(device_type: u32) -> Result<usize> {
    match device_type {
        2 | 4 | 5 => Ok(Engine::count()?),
        1 | 3 => Ok(0),
        _ => Err(Status::DoesNotExist),
    }
}

#[unsafe(no_mangle)]
extern "C" fn COIEngineGetCount(device_type: u32, count: Out<'_, u32>) -> Status {
    guard(|| {
        required(count)?.write(count_of(device_type)? as u32);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIEngineGetHandle(device_type: u32, index: u32, engine: Out<'_, Handle>) -> Status {
    guard(|| {
        let engine = required(engine)?;
        Status::OutOfRange.when(index as usize >= count_of(device_type)?)?;
        engine.write(handle_of(Engine::get(index as usize)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIEngineGetIndex(device_type: Out<'_, u32>, index: Out<'_, u32>) -> Status {
    guard(|| {
        required(device_type)?.write(SOURCE);
        required(index)?.write(0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIEngineGetHostname(engine: Handle, name: Option<NonNull<c_char>>) -> Status {
    guard(|| {
        get(engine)?;
        // SAFETY: the caller has room for any host name.
        Status::Error
            .when(unsafe { libc::gethostname(required(name)?.as_ptr(), HOSTNAME_BYTES) } != 0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIEngineGetInfo(engine: Handle, size: u32, out: Option<NonNull<Info>>) -> Status {
    guard(|| {
        let (engine, out) = (get(engine)?, required(out)?);
        Status::SizeMismatch.when(size as usize != size_of::<Info>())?;
        let machine = engine.info()?;
        let swap =
            |key| figure("/proc/meminfo", key).map_or(0, |kibibytes| (kibibytes as u64) << 10);
        let mut info = Info {
            driver_version: [0; 255],
            device_type: DEVICE_TYPE,
            cores: machine.cores.len() as u32,
            ecc: ECC_UNKNOWN,
            threads: machine.cpus.iter().count() as u32,
            megahertz: figure("/proc/cpuinfo", "cpu MHz").unwrap_or(0.0) as u32,
            load: [0; 1024],
            memory: machine.memory,
            free_memory: machine.free_memory,
            swap: swap("SwapTotal"),
            free_swap: swap("SwapFree"),
            board: [0; 5],
        };
        let version = concat!("Offlane ", env!("CARGO_PKG_VERSION")).chars();
        info.driver_version
            .iter_mut()
            .zip(version)
            .for_each(|(wide, letter)| *wide = letter.into());
        let loads = loads();
        for (load, cpu) in info.load.iter_mut().zip(machine.cpus.iter()) {
            *load = loads.get(&cpu).copied().unwrap_or(0);
        }
        // SAFETY: the caller has room for it, and has said so with `size`.
        unsafe { out.write(info) };
        Ok(())
    })
}

/// The number in the first line of `file` that reads `key: number`.
fn figure(file: &str, key: &str) -> Option<f64> {
    let text = std::fs::read_to_string(file).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(key))?.split_once(':')?;
    value.split_whitespace().next()?.parse().ok()
}

/// The percentage of its time that each CPU has worked since this was last asked, or since boot.
fn loads() -> BTreeMap<usize, u32> {
    static BEFORE: Mutex<BTreeMap<usize, (u64, u64)>> = Mutex::new(BTreeMap::new());
    let load = |line: &str| {
        let mut words = line.split_whitespace();
        let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
        let ticks: Vec<u64> = words.take(8).filter_map(|word| word.parse().ok()).collect();
        let total: u64 = ticks.iter().sum();
        let busy = total - ticks.get(3..5)?.iter().sum::<u64>();
        let (old_busy, old_total) = BEFORE.lock().insert(cpu, (busy, total)).unwrap_or_default();
        let percent = 100 * busy.saturating_sub(old_busy) / total.saturating_sub(old_total).max(1);
        Some((cpu, percent.min(100) as u32))
    };
    std::fs::read_to_string("/proc/stat").unwrap_or_default().lines().filter_map(load).collect()
}
