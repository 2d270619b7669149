//! Kernels and their handles. A launch keeps the kernel as it was, whatever is added or released.

use std::ffi::c_int;
use std::sync::Arc;

use atmi::raw::KernelExt;
use atmi::{Error, Kernel, Result};
use offlane_ffi::{Counter, HandleKind, Handles};
use offlane_report::{AddressSpace, symbolise};

use crate::argument::{Out, Text, list, required};
use crate::place::DeviceType;
use crate::session::Session;
use crate::status::{Status, attempt, explain, refuse, status};
use crate::x86_64::{Function, MOST_WORDS, Word};

/// Far more than any GPU takes. A larger size is a mistake, and not worth trying to copy.
const LARGEST_ARGUMENT: usize = 1 << 24;

pub(crate) type Kernels = Handles<Arc<Kernel>, KernelHandle>;

pub(crate) struct KernelHandle;

impl HandleKind for KernelHandle {
    type Error = Error;

    fn issue() -> u64 {
        /// No small integer and no valid pointer is a handle.
        static COUNTER: Counter = Counter::starting_at(0xa7 << 56);
        COUNTER.issue()
    }

    fn unknown(handle: u64) -> Error {
        Error::NotFound(format!("{handle:#x} is not a kernel; it may have been released"))
    }
}

/// # Safety
/// `sizes` is null, or has `count` items.
unsafe fn empty(count: c_int, sizes: *const usize) -> Result<Kernel> {
    // SAFETY: the caller's promise.
    let sizes = unsafe { list("arg_sizes", sizes, count) }?;
    if let Some(index) = sizes.iter().position(|&size| size > LARGEST_ARGUMENT) {
        refuse!("argument {index} has {} bytes; the most is {LARGEST_ARGUMENT}", sizes[index]);
    }
    Ok(Kernel::new(UNNAMED, sizes))
}

/// ATMI's kernels have no names, so each takes that of its first implementation.
const UNNAMED: &str = "(unnamed)";

fn add_gpu(session: &Session, kernel: &mut Kernel, id: u32, name: Text) -> Result<()> {
    session.check_gpus()?;
    let name = required("impl", name.get())?.to_string_lossy();
    let code = session.runtime.kernel(&name)?;
    kernel.add_gpu(id, &code)?;
    if kernel.name() == UNNAMED {
        kernel.rename(&name);
    }
    Ok(())
}

/// # Safety
/// The function must take a pointer to each of the kernel's arguments.
unsafe fn add_cpu(kernel: &mut Kernel, id: u32, function: Option<Function>) -> Result<()> {
    let (function, count) = (required("impl", function)?, kernel.argument_sizes().len());
    if count > MOST_WORDS {
        refuse!("a CPU implementation takes up to {MOST_WORDS} arguments, not {count}");
    }
    if kernel.name() == UNNAMED {
        kernel.rename(&name_of(function));
    }
    // SAFETY: the caller's promise.
    kernel.add_cpu(id, move |item| unsafe { crate::item::run(function, item) })
}

/// Reading the program's symbols takes milliseconds, so it is done only for a trace.
fn name_of(function: Function) -> String {
    let symbol = || {
        offlane_trace::log_for_devices().ok()??;
        let space = AddressSpace::of_this_process();
        symbolise(&space, &[function as usize as u64]).pop()?.function
    };
    symbol().unwrap_or_else(|| format!("{function:?}"))
}

/// `atmi_kernel_create`, whose variadic arguments `pair` fetches.
///
/// # Safety
/// The arguments must be as the header says.
pub(crate) unsafe fn create(
    handle: Out<'_, u64>,
    argument_count: c_int,
    sizes: *const usize,
    pair_count: c_int,
    pair: impl Fn(u32) -> [Word; 2],
) -> Status {
    const FUNCTION: &str = "atmi_kernel_create";
    let created = attempt(FUNCTION, || {
        let (session, handle) = (Session::current()?, required("kernel", handle)?);
        let handle = handle.write(0);
        if pair_count < 0 {
            refuse!("a kernel cannot have {pair_count} implementations");
        }
        // SAFETY: the caller's promise.
        let (mut kernel, mut has_gpu_code) = (unsafe { empty(argument_count, sizes) }?, false);
        for id in 0..pair_count as u32 {
            let [types, word] = pair(id);
            // The upper half of an `int`'s word is garbage.
            match DeviceType(types.addr() as u32) {
                // SAFETY: the caller's promise, and a null pointer is `None`.
                DeviceType::CPU => unsafe {
                    add_cpu(&mut kernel, id, std::mem::transmute::<Word, Option<Function>>(word))?;
                },
                DeviceType::GPU | DeviceType::INTEGRATED_GPU | DeviceType::DISCRETE_GPU => {
                    // SAFETY: the caller's promise.
                    add_gpu(&session, &mut kernel, id, unsafe { Text::new(word.cast()) })?;
                    has_gpu_code = true;
                }
                other => {
                    refuse!("implementation {id} is for the type {other}; name the CPU or GPU")
                }
            }
        }
        let overflow = has_gpu_code.then(|| session.runtime.add_kernel_type(&kernel).err());
        *handle = session.kernels.add(kernel);
        Ok(overflow.flatten())
    });
    match created {
        Ok(None) => Status::Success,
        Ok(Some(overflow)) => {
            explain(FUNCTION, &overflow);
            Status::KernelCountOverflow
        }
        Err(status) => status,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_kernel_create_empty(
    handle: Out<'_, u64>,
    count: c_int,
    sizes: *const usize,
) -> Status {
    status("atmi_kernel_create_empty", || {
        let (session, handle) = (Session::current()?, required("kernel", handle)?.write(0));
        // SAFETY: the header's terms.
        *handle = session.kernels.add(unsafe { empty(count, sizes) }?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_kernel_add_gpu_impl(handle: u64, name: Text, id: u32) -> Status {
    status("atmi_kernel_add_gpu_impl", || {
        let session = Session::current()?;
        session
            .kernels
            .update(handle, |kernel| add_gpu(&session, Arc::make_mut(kernel), id, name))?
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_kernel_add_cpu_impl(
    handle: u64,
    function: Option<Function>,
    id: u32,
) -> Status {
    status("atmi_kernel_add_cpu_impl", || {
        // SAFETY: the header's terms.
        let add = |kernel: &mut _| unsafe { add_cpu(Arc::make_mut(kernel), id, function) };
        Session::current()?.kernels.update(handle, add)?
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_kernel_release(handle: u64) -> Status {
    status("atmi_kernel_release", || Session::current()?.kernels.remove(handle).map(drop))
}
