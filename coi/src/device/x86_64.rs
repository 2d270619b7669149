//! The code that is specific to x86-64.

#![allow(unsafe_code)]

use libc::{REG_RIP, REG_RSP, ucontext_t};

const REGISTER_WORDS: usize = 6;

/// Calls the C function at `function` with `words` as its arguments.
///
/// # Safety
/// It must be a function of that many integers and pointers, and sound to call with these.
pub unsafe fn call_with_words(function: usize, words: &[u64]) -> u64 {
    let (first, rest) = words.split_at(words.len().min(REGISTER_WORDS));
    let mut registers = [0; REGISTER_WORDS];
    registers[..first.len()].copy_from_slice(first);
    // SAFETY: both lists are as long as stated, and the caller vouches for the function.
    unsafe { trampoline(function, &registers, rest.as_ptr(), rest.len()) }
}

#[unsafe(naked)]
unsafe extern "C" fn trampoline(
    function: usize,
    registers: &[u64; REGISTER_WORDS],
    rest: *const u64,
    count: usize,
) -> u64 {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        // The stack must be 16-byte aligned at the call.
        "test cl, 1",
        "jz 2f",
        "push 0",
        "2: jrcxz 3f",
        "dec rcx",
        "push qword ptr [rdx + 8 * rcx]",
        "jmp 2b",
        "3: mov r11, rdi",
        "mov r10, rsi",
        "mov rdi, [r10]",
        "mov rsi, [r10 + 8]",
        "mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]",
        "mov r8, [r10 + 32]",
        "mov r9, [r10 + 40]",
        // A variadic function reads the number of vector arguments here.
        "xor eax, eax",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The instruction and stack pointers of an interrupted thread.
pub(super) fn position(context: &ucontext_t) -> (u64, u64) {
    let register = |index: i32| context.uc_mcontext.gregs[index as usize].cast_unsigned();
    (register(REG_RIP), register(REG_RSP))
}

pub(super) fn set_position(context: &mut ucontext_t, (instruction, stack): (u64, u64)) {
    context.uc_mcontext.gregs[REG_RIP as usize] = instruction.cast_signed();
    context.uc_mcontext.gregs[REG_RSP as usize] = stack.cast_signed();
}

/// Where a thread was before the call that has just taken it to a bad address.
///
/// # Safety
/// `stack` must be readable, or the fault must be acceptable.
pub(super) unsafe fn caller_position(stack: u64) -> (u64, u64) {
    // SAFETY: passed on to the caller.
    let return_address =
        unsafe { std::ptr::with_exposed_provenance::<u64>(stack as usize).read_unaligned() };
    (return_address.wrapping_sub(1), stack.wrapping_add(8))
}

#[test]
fn every_word_arrives_in_its_place_on_an_aligned_stack() {
    for count in 0..12 {
        let format = std::ffi::CString::new("%lu ".repeat(count)).unwrap();
        let mut text = [0_u8; 64];
        let fixed = [text.as_mut_ptr() as u64, text.len() as u64, format.as_ptr() as u64];
        let words: Vec<_> = fixed.into_iter().chain(0..count as u64).collect();
        // SAFETY: the buffer has the stated size, and the format matches the words.
        let length =
            unsafe { call_with_words(libc::snprintf as *const () as usize, &words) } as u32;
        let expected: String = (0..count).map(|number| format!("{number} ")).collect();
        assert_eq!(&text[..length as usize], expected.as_bytes());
    }
}
