//! The files of the kernel's driver from which `rocminfo` and `offload-arch` learn of the GPUs.
//!
//! They lie in a temporary folder until the process exits. The audit library leads those tools there.

use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, io, ptr};

use offlane_settings::{Accelerator, AcceleratorKind};

const NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

static FOLDER: OnceLock<Option<CString>> = OnceLock::new();

/// The folder that stands for `/`, or null if it cannot be made.
#[unsafe(no_mangle)]
extern "C" fn offlane_driver_files() -> *const c_char {
    let tell = |error| offlane_report::tell(format_args!("cannot list the GPUs: {error}"));
    let folder = FOLDER.get_or_init(|| make_folder().map_err(tell).ok());
    folder.as_ref().map_or(ptr::null(), |it| it.as_ptr())
}

fn make_folder() -> io::Result<CString> {
    let accelerators = offlane_settings::accelerators().map_err(io::Error::other)?;
    let folder = tempfile::Builder::new().prefix("offlane-").tempdir()?;
    write_files(folder.path(), &accelerators)?;
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(remove_folder) };
    Ok(CString::new(folder.keep().into_os_string().into_vec())?)
}

extern "C" fn remove_folder() {
    if let Some(Some(folder)) = FOLDER.get() {
        let _ = fs::remove_dir_all(OsStr::from_bytes(folder.as_bytes()));
    }
}

fn write_files(root: &Path, accelerators: &[Accelerator]) -> io::Result<()> {
    let write = |folder: &str, name: &str, text: &str| {
        fs::create_dir_all(root.join(folder))?;
        fs::write(root.join(folder).join(name), text)
    };
    write("dev", "kfd", "")?;
    write("sys/module/amdgpu", "initstate", "live\n")?;
    // The first node is the CPU. A node that is no GPU has the version zero.
    let gpus = accelerators.iter().filter(|it| it.kind != AcceleratorKind::Dsp);
    let versions = gpus.filter_map(|it| target_version(it.architecture));
    for (node, version) in std::iter::once(0).chain(versions).enumerate() {
        let properties = format!("gfx_target_version {version}\n");
        write(&format!("{NODES}/{node}"), "properties", &properties)?;
    }
    Ok(())
}

/// The driver's number for a processor: gfx90a, whose last two digits are hexadecimal, is 90010.
fn target_version(processor: &str) -> Option<u32> {
    let digits = processor.strip_prefix("gfx")?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    let rest = u32::from_str_radix(rest, 16).ok()?;
    Some(major.parse::<u32>().ok()? * 10_000 + rest / 16 * 100 + rest % 16)
}
