//! The hook to which the audit library redirects the program's calls.
//!
//! If the checker has no interest in a function, the hook jumps to it with every argument register
//! unchanged, so its signature need not be known. The functions that the checker calls itself take
//! only integers and pointers.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use offlane_os::probe::can_read;
use offlane_report::findings::Recorder;

use super::{Program, directives, hip, host};
use crate::memory::GRANULE;

/// How many arguments are passed in registers, and how many words of the stack are forwarded to the
/// original function.
const REGISTERS: usize = 6;
const STACK_WORDS: usize = 32;

/// A function that the audit library has redirected. `cli/audit/src/interpose.rs` has the same
/// layout.
#[repr(C)]
struct Function {
    original: usize,
    name: *const c_char,
    /// Null until the function's first call.
    kind: AtomicPtr<FunctionKind>,
}

enum FunctionKind {
    Hip(hip::Function),
    Directive(&'static str, directives::Function),
    /// The function with which GCC's runtime allocates memory for the program's data, inside
    /// another intercepted call.
    Mapping,
    /// A function of the C library.
    System,
    None,
}

/// One intercepted call, with its arguments.
pub(super) struct Invocation<'a> {
    pub(super) name: &'static str,
    original: usize,
    registers: &'a [u64; REGISTERS],
    /// The first argument on the stack, which lies just above the return address.
    stack: *const u64,
    result: Cell<Option<u64>>,
}

/// The C calling convention passes this structure on the stack, so a copy of the caller's stack
/// words forwards any arguments there.
#[derive(Clone, Copy)]
#[repr(C)]
struct Stack([u64; STACK_WORDS]);

type Original = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, Stack) -> u64;

/// The result of `intercept`, which the C calling convention returns in `rax` and `rdx`.
#[repr(C)]
struct Outcome {
    result: u64,
    has_called: bool,
}

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Makes the audit library's stubs call the checker from now on.
///
/// # Safety
///
/// `hook` must be the audit library's hook variable, and this library must never be unloaded.
pub unsafe fn set_hook(hook: &AtomicUsize) {
    extern "C" fn at_exit() {
        inside(|| offlane_ffi::catch(|| Program::existing().map(Program::finish)));
    }
    // The recorder's own handler is registered first, and so sets the exit status after ours has
    // run.
    if let Ok(Some(_)) = Recorder::current() {
        // SAFETY: the handler does not unwind.
        unsafe { libc::atexit(at_exit) };
        hook.store(address_of_hook() as usize, Release);
    }
}

pub(super) fn address_of_hook() -> u64 {
    hook as *const () as u64
}

/// Whether this thread is inside an intercepted call, or inside the checker itself.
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

/// The entry point for the audit library's stubs. It gets the [`Function`] in `r11`, and the
/// program's arguments in their original registers and stack words.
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
        "call {intercept}",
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
        intercept = sym intercept,
    )
}

/// Handles one call. If this does not call the original function, `hook` jumps to it afterwards.
unsafe extern "C" fn intercept(
    function: &Function,
    registers: &[u64; REGISTERS],
    stack: *const u64,
) -> Outcome {
    // SAFETY: the name is in its library's string table, and that library is loaded, since it is
    // being called.
    let name = || unsafe { CStr::from_ptr(function.name) }.to_str().unwrap_or_default();
    let invocation = |name| Invocation {
        name,
        original: function.original,
        registers,
        stack,
        result: Cell::new(None),
    };
    let (is_nested, kind) = (is_inside(), function.kind(name));
    let invocation = invocation(match kind {
        FunctionKind::Hip(it) => it.name,
        FunctionKind::Directive(name, _) => name,
        _ => "",
    });
    let handle = || match kind {
        FunctionKind::Mapping => directives::allocate_mapping(&invocation),
        _ if is_nested => {}
        FunctionKind::Hip(it) => {
            Program::current().into_iter().for_each(|program| it.call(program, &invocation))
        }
        FunctionKind::Directive(_, it) => {
            Program::current().into_iter().for_each(|program| it.call(program, &invocation))
        }
        FunctionKind::System => host::before_system_function(name(), &invocation),
        FunctionKind::None => {}
    };
    inside(|| offlane_ffi::catch(handle));
    let result = invocation.result.get();
    if !is_nested {
        host::before_return();
    }
    Outcome { result: result.unwrap_or(0), has_called: result.is_some() }
}

impl Function {
    fn kind<'a>(&self, name: impl FnOnce() -> &'a str) -> &'static FunctionKind {
        // SAFETY: the pointer is null, or was stored below and points to a static or leaked value.
        if let Some(kind) = unsafe { self.kind.load(Acquire).as_ref() } {
            return kind;
        }
        let kind = match name() {
            // These may be called in a signal handler, where nothing may be allocated.
            name if host::is_system_function(name) => &FunctionKind::System,
            "GOMP_OFFLOAD_alloc" => &FunctionKind::Mapping,
            name => {
                let name: &'static str = String::from(name).leak();
                let hip = hip::Function::named(name).map(FunctionKind::Hip);
                let kind = hip.or_else(|| {
                    Some(FunctionKind::Directive(name, directives::Function::named(name)?))
                });
                Box::leak(Box::new(kind.unwrap_or(FunctionKind::None)))
            }
        };
        self.kind.store(std::ptr::from_ref(kind).cast_mut(), Release);
        kind
    }
}

impl Invocation<'_> {
    pub(super) const MOST_ARGUMENTS: usize = REGISTERS + STACK_WORDS;

    /// The argument with this index, counting those in registers first.
    pub(super) fn word(&self, index: usize) -> u64 {
        match self.registers.get(index) {
            Some(&word) => word,
            None => self.stack_words().0[(index - REGISTERS).min(STACK_WORDS - 1)],
        }
    }

    pub(super) fn int(&self, index: usize) -> i32 {
        self.word(index) as i32
    }

    /// Reads the word at `offset` from the address in argument `index`, unless that address is
    /// null.
    ///
    /// Read only memory that the original function reads or has written, because the program
    /// guarantees that such memory is valid.
    pub(super) fn pointee(&self, index: usize, offset: u64) -> Option<u64> {
        Some(self.read_at(Some(self.word(index)).filter(|&it| it != 0)? + offset))
    }

    /// Reads an integer at an address that was derived from the arguments. The rule of `pointee`
    /// applies.
    pub(super) fn read_at<T: Copy + Into<u64>>(&self, address: u64) -> T {
        // SAFETY: the original function accesses the same integer, so the address is valid.
        unsafe { std::ptr::with_exposed_provenance::<T>(address as usize).read_unaligned() }
    }

    /// Where the return address lies, and its value.
    pub(super) fn return_slot(&self) -> (u64, u64) {
        let slot = self.stack.wrapping_sub(1);
        // SAFETY: the program's `call` instruction has pushed the return address to this slot.
        (slot.expose_provenance() as u64, unsafe { slot.read() })
    }

    pub(super) fn call_original(&self) -> u64 {
        self.call(*self.registers)
    }

    /// Like `call_original`, but the argument with this `index` is replaced by a pointer to
    /// `words`, which must be valid for the function.
    pub(super) fn call_original_with(&self, index: usize, words: &[u64]) -> u64 {
        let mut registers = *self.registers;
        registers[index] = words.as_ptr().expose_provenance() as u64;
        self.call(registers)
    }

    /// A copy of the caller's words on the stack. The stack of a fiber may end before the last of
    /// them, and the missing words are then zero.
    fn stack_words(&self) -> Stack {
        let start = self.stack.addr() as u64;
        let next_page = start.next_multiple_of(GRANULE);
        let in_page = (next_page - start) as usize / size_of::<u64>();
        let count =
            if in_page < STACK_WORDS && !can_read(next_page) { in_page } else { STACK_WORDS };
        let mut words = [0; STACK_WORDS];
        // SAFETY: these words lie in the page of the return address, or in the next page, which can
        // be read.
        unsafe { self.stack.copy_to_nonoverlapping(words.as_mut_ptr(), count) };
        Stack(words)
    }

    fn call(&self, [a, b, c, d, e, f]: [u64; REGISTERS]) -> u64 {
        let stack = self.stack_words();
        // SAFETY: these are the program's own arguments, and a function ignores any beyond those
        // that it has.
        let result = unsafe {
            std::mem::transmute::<usize, Original>(self.original)(a, b, c, d, e, f, stack)
        };
        self.result.set(Some(result));
        result
    }

    /// Looks up another function in the original's library. That function must take at most two
    /// integers or pointers.
    pub(super) fn library_function(&self, name: &CStr) -> Option<LibraryFunction> {
        let file = offlane_report::file_holding(self.original)?;
        let file = CString::new(file.into_os_string().into_vec()).ok()?;
        // SAFETY: the library is already loaded. The new handle is never closed, so the library
        // stays loaded.
        let function = unsafe {
            let library =
                libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
            libc::dlsym(library, name.as_ptr()).as_mut()?
        };
        Some(LibraryFunction(std::ptr::from_mut(function).expose_provenance()))
    }
}

pub(super) fn is_loaded(library: &CStr) -> bool {
    // SAFETY: with `RTLD_NOLOAD`, `dlopen` loads nothing and runs no code.
    !unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
}

/// A function of an intercepted library, which the checker calls for its own purposes.
#[derive(Clone, Copy)]
pub(super) struct LibraryFunction(usize);

impl LibraryFunction {
    /// Calls the function, which must take at most two arguments. Each must be an integer, or a
    /// pointer that the program has passed.
    pub(super) fn call(self, [first, second]: [u64; 2]) -> i32 {
        // SAFETY: the caller has looked up a function with this signature.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64, u64) -> i32>(self.0)(first, second)
        }
    }

    /// Calls the function, which must take only a pointer to an `int`, and returns what it stores
    /// there.
    pub(super) fn ask(self) -> i32 {
        let mut answer = 0;
        // SAFETY: the caller has looked up a function with this signature.
        unsafe {
            std::mem::transmute::<usize, extern "C" fn(&mut i32) -> i32>(self.0)(&mut answer)
        };
        answer
    }
}
