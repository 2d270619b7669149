//! Under `offlane check`, showing the program's calls of HIP, OpenACC and OpenMP to the checker.
//!
//! Each such function is redefined as a stub. A stub jumps to the original until our HSA library has
//! set the hook, and from then on to the hook, with its [`Function`] in `r11`. This library knows the
//! functions only by their names, and the checker knows what they mean.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use core::ffi::{c_char, c_int, c_long};
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::images;
use crate::object::Object;
use crate::process::Process;
use crate::search::{HSA, OPENMP, file_name};

/// For each runtime, a function by which it is known, and the beginnings of the names to redefine.
const RUNTIMES: [(&[u8], &[&[u8]]); 5] = [
    (
        b"hipLaunchKernel",
        &[
            b"hip",
            b"__hipRegisterManagedVar",
            b"_Z24hipExtModuleLaunchKernel",
            b"_Z24hipHccModuleLaunchKernel",
        ],
    ),
    (
        b"GOACC_parallel_keyed",
        &[b"GOACC_", b"acc_", b"GOMP_target", b"GOMP_task", b"GOMP_barrier", b"omp_target_"],
    ),
    (b"GOMP_OFFLOAD_openacc_exec", &[b"GOMP_OFFLOAD_alloc"]),
    (
        b"__kmpc_omp_target_task_alloc",
        &[b"__kmpc_omp_", b"__kmpc_barrier", b"__kmpc_end_taskgroup", b"__kmpc_task_allow"],
    ),
    (b"__tgt_target_kernel", &[b"__tgt_target", b"omp_target_"]),
];

/// The functions of the C library that could fail on the pages which the checker protects.
const SYSTEM: &str = "read write pread pread64 pwrite pwrite64 readv writev recv recvfrom recvmsg send \
                      sendto sendmsg fread fwrite fread_unlocked fwrite_unlocked __read_chk __fread_chk \
                      fork sigaction signal sigprocmask pthread_sigmask";

/// The variable of our HSA library that gets the address of [`HOOK`].
const HOOK_POINTER: &[u8] = b"offlane_hook";

/// HIP has about 500 functions, and a process may load more than one release of it.
const STUBS: usize = 2048;
const STUB_BYTES: usize = 16;

/// One that has been redefined. `offlane-gpu-runtime` has the same layout.
#[repr(C)]
struct Function {
    original: AtomicUsize,
    /// A C string.
    name: AtomicUsize,
    /// The checker's, and zero at first.
    kind: AtomicUsize,
}

static HOOK: AtomicUsize = AtomicUsize::new(0);
static FUNCTIONS: [Function; STUBS] = [const {
    Function { original: AtomicUsize::new(0), name: AtomicUsize::new(0), kind: AtomicUsize::new(0) }
}; STUBS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The stubs, one after another. They change no register that can hold an argument.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    core::arch::naked_asm!(
        ".set offlane_stub, 0",
        ".rept {count}",
        "endbr64",
        "lea r11, [rip + {functions} + offlane_stub * {size}]",
        // A jump of five bytes, however near it goes.
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set offlane_stub, offlane_stub + 1",
        ".endr",
        "2: mov r10, [rip + {hook}]",
        "test r10, r10",
        "cmovz r10, [r11]",
        "jmp r10",
        count = const STUBS,
        size = const size_of::<Function>(),
        functions = sym FUNCTIONS,
        hook = sym HOOK,
    )
}

/// Looks at an object that has just been mapped.
///
/// # Safety
///
/// None of its code may have run.
pub(crate) unsafe fn observe(process: &Process, object: Object) {
    // SAFETY: the caller vouches for the object. The variable is a pointer that no relocation changes.
    unsafe {
        if file_name(object.path()) == b"libc.so.6" {
            redefine(object, |name| SYSTEM.split(' ').any(|it| it.as_bytes() == name));
        } else if let Some((_, starts)) = RUNTIMES.iter().find(|it| object.defines(it.0))
            && file_name(object.path()) != OPENMP
            && !object.is_program()
        {
            redefine(object, |name| starts.iter().any(|start| name.starts_with(start)));
        } else if let Some(pointer) = object.address_of(HOOK_POINTER)
            && object.path() == process.in_lib(&[HSA])
        {
            *(pointer as *mut *const AtomicUsize) = &HOOK;
        }
    }
}

/// Redefines all the functions that are wanted, or none if there are too few stubs.
unsafe fn redefine(object: Object, is_wanted: impl Fn(&[u8]) -> bool) {
    let names = alloc::vec::Vec::from_iter(object.functions().filter(|name| is_wanted(name)));
    let first = USED.load(Relaxed);
    let Some(functions) = FUNCTIONS.get(first..first + names.len()) else { return };
    USED.store(first + names.len(), Relaxed);
    for (name, function) in names.iter().zip(functions) {
        function.original.store(object.address_of(name).unwrap_or(0), Relaxed);
        function.name.store(name.as_ptr() as usize, Relaxed);
    }
    let stubs = (first..).map(|index| stubs as *const () as usize + index * STUB_BYTES);
    // SAFETY: the caller vouches for the object, and a stub does what its original does.
    unsafe { object.redefine(names.into_iter().zip(stubs)) };
}

/// GCC's runtime would load our HSA library only during the first directive, which would go unchecked.
///
/// # Safety
///
/// The C library of `program` must be ready, and the dynamic linker's lock must be free.
pub(crate) unsafe fn load_checker(process: &Process, program: Object) -> Option<()> {
    const LM_ID_BASE: c_long = 0;
    const RTLD_NOW: c_int = 2;
    let is_for_gpu = |it: Object| images::has_gcc_regions(it) && images::has_code_object(it);
    program.all().find(|&it| is_for_gpu(it))?;
    let open = program.all().find_map(|it| it.address_of(b"dlmopen"))?;
    let path = CString::new(process.in_lib(&[HSA])).ok()?;
    // SAFETY: that is the function's signature. `dlopen` would use this library's own namespace.
    unsafe {
        let open =
            transmute::<usize, unsafe extern "C" fn(c_long, *const c_char, c_int) -> usize>(open);
        open(LM_ID_BASE, path.as_ptr(), RTLD_NOW);
    }
    Some(())
}
