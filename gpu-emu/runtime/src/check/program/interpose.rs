//! The hook to which the audit library leads the program's calls.
//!
//! A function that means nothing to the checker is jumped to with every register as it was, so its
//! signature need not be known. The others take only integers and pointers.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use offlane_report::findings::Recorder;

use super::{Program, directives, hip, host};

/// The arguments that are passed in registers, and the words of the stack that are passed on.
const REGISTERS: usize = 6;
const STACK_WORDS: usize = 32;

/// One that the audit library has redefined. `cli/audit/src/interpose.rs` has the same layout.
#[repr(C)]
struct Function {
    original: usize,
    name: *const c_char,
    /// Null until its first call.
    meaning: AtomicPtr<Meaning>,
}

enum Meaning {
    Hip(hip::Function),
    Directive(&'static str, directives::Function),
    /// GCC's runtime allocates memory for the program's data, in the course of another call.
    Mapping,
    /// One of the C library's.
    System,
    None,
}

/// One call of the program's.
pub(super) struct Invocation<'a> {
    pub(super) name: &'static str,
    original: usize,
    registers: &'a [u64; REGISTERS],
    /// The first argument on the stack, which lies just above the return address.
    stack: *const u64,
    result: Cell<Option<u64>>,
}

/// By C's rules it is passed on the stack, and so stands for any arguments there.
#[derive(Clone, Copy)]
#[repr(C)]
struct Stack([u64; STACK_WORDS]);

type Original = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, Stack) -> u64;

/// It is returned in `rax` and `rdx`.
#[repr(C)]
struct Outcome {
    result: u64,
    has_called: bool,
}

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Has the audit library's stubs lead to the checker from now on.
///
/// # Safety
///
/// `hook` must be the audit library's, and this library must never be unloaded.
pub unsafe fn set_hook(hook: &AtomicUsize) {
    extern "C" fn at_exit() {
        inside(|| offlane_ffi::catch(|| Program::existing().map(Program::finish)));
    }
    // The recorder's own handler is registered first, and so sets the exit status after ours has run.
    if let Ok(Some(_)) = Recorder::current() {
        // SAFETY: the handler does not unwind.
        unsafe { libc::atexit(at_exit) };
        hook.store(address_of_hook() as usize, Release);
    }
}

pub(super) fn address_of_hook() -> u64 {
    hook as *const () as u64
}

/// Whether this thread is within a call that the checker has taken, or within the checker itself.
pub(super) fn is_inside() -> bool {
    IS_INSIDE.get()
}

/// Runs `work`, during which calls go straight to their originals.
pub(super) fn inside<T>(work: impl FnOnce() -> T) -> T {
    let was_inside = IS_INSIDE.replace(true);
    let result = work();
    IS_INSIDE.set(was_inside);
    result
}

/// It gets the [`Function`] in `r11`, and the program's arguments where they were.
#[unsafe(naked)]
unsafe extern "C" fn hook() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 200",
        ".cfi_def_cfa_offset 208",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
        "mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], rax; mov [rsp + 56], r11",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movaps [rsp + 64 + 16 * \\n], xmm\\n",
        ".endr",
        "mov rdi, r11; mov rsi, rsp; lea rdx, [rsp + 208]",
        "call {take}",
        "test dl, dl",
        "jz 2f",
        "add rsp, 200",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_def_cfa_offset 208",
        "2: mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]; mov r9, [rsp + 40]; mov rax, [rsp + 48]; mov r11, [rsp + 56]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movaps xmm\\n, [rsp + 64 + 16 * \\n]",
        ".endr",
        "add rsp, 200",
        ".cfi_def_cfa_offset 8",
        "jmp [r11]",
        ".cfi_endproc",
        take = sym take,
    )
}

/// Unless this has called the original, the hook jumps there.
unsafe extern "C" fn take(
    function: &Function,
    registers: &[u64; REGISTERS],
    stack: *const u64,
) -> Outcome {
    // SAFETY: the name is in its library's table of strings, and that library is being called.
    let name = || unsafe { CStr::from_ptr(function.name) }.to_str().unwrap_or_default();
    let invocation = |name| Invocation {
        name,
        original: function.original,
        registers,
        stack,
        result: Cell::new(None),
    };
    let (is_nested, meaning) = (is_inside(), function.meaning(name));
    let invocation = invocation(match meaning {
        Meaning::Hip(it) => it.name,
        Meaning::Directive(name, _) => name,
        _ => "",
    });
    let judge = || match meaning {
        Meaning::Mapping => directives::allocate_mapping(&invocation),
        _ if is_nested => {}
        Meaning::Hip(it) => {
            Program::current().into_iter().for_each(|program| it.call(program, &invocation))
        }
        Meaning::Directive(_, it) => {
            Program::current().into_iter().for_each(|program| it.call(program, &invocation))
        }
        Meaning::System => host::before_system_function(name(), &invocation),
        Meaning::None => {}
    };
    inside(|| offlane_ffi::catch(judge));
    let result = invocation.result.get();
    if !is_nested {
        host::before_return();
    }
    Outcome { result: result.unwrap_or(0), has_called: result.is_some() }
}

impl Function {
    fn meaning<'a>(&self, name: impl FnOnce() -> &'a str) -> &'static Meaning {
        // SAFETY: it is null, or is static or leaked below.
        if let Some(meaning) = unsafe { self.meaning.load(Acquire).as_ref() } {
            return meaning;
        }
        let meaning = match name() {
            // These may be called in a signal handler, where nothing may be allocated.
            name if host::is_system_function(name) => &Meaning::System,
            "GOMP_OFFLOAD_alloc" => &Meaning::Mapping,
            name => {
                let name: &'static str = String::from(name).leak();
                let hip = hip::Function::named(name).map(Meaning::Hip);
                let meaning = hip
                    .or_else(|| Some(Meaning::Directive(name, directives::Function::named(name)?)));
                Box::leak(Box::new(meaning.unwrap_or(Meaning::None)))
            }
        };
        self.meaning.store(std::ptr::from_ref(meaning).cast_mut(), Release);
        meaning
    }
}

impl Invocation<'_> {
    pub(super) const MOST_ARGUMENTS: usize = REGISTERS + STACK_WORDS;

    /// The argument with this index, counting those in registers first.
    pub(super) fn word(&self, index: usize) -> u64 {
        match self.registers.get(index) {
            Some(&word) => word,
            // SAFETY: callers' frames lie above the arguments, so these words are mapped.
            None => unsafe { self.stack.add((index - REGISTERS).min(STACK_WORDS - 1)).read() },
        }
    }

    pub(super) fn int(&self, index: usize) -> i32 {
        self.word(index) as i32
    }

    /// The word at `offset` from the address that argument `index` has, unless that is null.
    ///
    /// Ask only for what the original reads or has written, which the program vouches for.
    pub(super) fn pointee(&self, index: usize, offset: u64) -> Option<u64> {
        Some(self.read_at(Some(self.word(index)).filter(|&it| it != 0)? + offset))
    }

    /// The same, for any integer at an address that the arguments lead to.
    pub(super) fn read_at<T: Copy + Into<u64>>(&self, address: u64) -> T {
        // SAFETY: the original would read the same integer.
        unsafe { std::ptr::with_exposed_provenance::<T>(address as usize).read_unaligned() }
    }

    /// Where the return address lies, and its value.
    pub(super) fn return_slot(&self) -> (u64, u64) {
        let slot = self.stack.wrapping_sub(1);
        // SAFETY: the call has pushed it.
        (slot.expose_provenance() as u64, unsafe { slot.read() })
    }

    pub(super) fn call_original(&self) -> u64 {
        self.call(*self.registers)
    }

    /// The same, but the argument with this `index` points to `words`, which must suit the function.
    pub(super) fn call_original_with(&self, index: usize, words: &[u64]) -> u64 {
        let mut registers = *self.registers;
        registers[index] = words.as_ptr().expose_provenance() as u64;
        self.call(registers)
    }

    fn call(&self, [a, b, c, d, e, f]: [u64; REGISTERS]) -> u64 {
        // SAFETY: these are the program's own arguments, and a function ignores any beyond those that it has.
        let result = unsafe {
            let stack = self.stack.cast::<Stack>().read();
            std::mem::transmute::<usize, Original>(self.original)(a, b, c, d, e, f, stack)
        };
        self.result.set(Some(result));
        result
    }

    /// Another function of the original's library, which must take at most two integers or pointers.
    pub(super) fn sibling(&self, name: &CStr) -> Option<Sibling> {
        let file = offlane_report::file_holding(self.original)?;
        let file = CString::new(file.into_os_string().into_vec()).ok()?;
        // SAFETY: the library is loaded, and the handle that is never closed keeps it so.
        let function = unsafe {
            let library =
                libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
            libc::dlsym(library, name.as_ptr()).as_mut()?
        };
        Some(Sibling(std::ptr::from_mut(function).expose_provenance()))
    }
}

pub(super) fn is_loaded(library: &CStr) -> bool {
    // SAFETY: it loads nothing.
    !unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
}

#[derive(Clone, Copy)]
pub(super) struct Sibling(usize);

impl Sibling {
    /// Calls one that takes at most two arguments, which are integers or the program's own.
    pub(super) fn call(self, [first, second]: [u64; 2]) -> i32 {
        // SAFETY: it is such a function.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64, u64) -> i32>(self.0)(first, second)
        }
    }

    /// Calls one that answers through a pointer to an integer.
    pub(super) fn ask(self) -> i32 {
        let mut answer = 0;
        // SAFETY: it is such a function.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(&mut i32) -> i32>(self.0)(&mut answer)
        };
        answer
    }
}
