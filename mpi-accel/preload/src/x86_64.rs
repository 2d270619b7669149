//! The code that is specific to x86-64: glibc's struct layouts, and functions that take any number
//! of arguments.

/// Where a `FILE` keeps what `fileno` returns.
pub(crate) const FILENO_OFFSET: usize = 112;
/// Where it keeps its state for wide characters.
pub(crate) const WIDE_DATA_OFFSET: usize = 160;

/// Exports functions that call `$prelude` with their first argument, and then go on to the next
/// library with every argument as it was.
macro_rules! export_with_prelude {
    ($prelude:ident: $($name:ident)*) => {$(
        const _: () = {
            extern "C-unwind" fn prepare(first: std::ffi::c_int) -> *mut std::ffi::c_void {
                static NEXT: $crate::next::Symbol = $crate::next::symbol!($name);
                $prelude(first);
                NEXT.address()
            }

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C-unwind" fn $name() {
                std::arch::naked_asm!(
                    ".irp saved, rax, rdi, rsi, rdx, rcx, r8, r9", "push \\saved", ".endr",
                    "sub rsp, 128",
                    ".irp index, 0, 1, 2, 3, 4, 5, 6, 7", "movaps [rsp + 16 * \\index], xmm\\index", ".endr",
                    "call {prepare}",
                    "mov r11, rax",
                    ".irp index, 0, 1, 2, 3, 4, 5, 6, 7", "movaps xmm\\index, [rsp + 16 * \\index]", ".endr",
                    "add rsp, 128",
                    ".irp saved, r9, r8, rcx, rdx, rsi, rdi, rax", "pop \\saved", ".endr",
                    "jmp r11",
                    prepare = sym prepare,
                )
            }
        };
    )*};
}
pub(crate) use export_with_prelude;

/// Exports functions that call `$target` with their first argument and an array of the others.
macro_rules! export_with_list {
    ($($name:ident => $target:ident,)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            // The arguments in registers go in front of those on the stack, and the return address first.
            std::arch::naked_asm!(
                "pop rax",
                ".irp argument, r9, r8, rcx, rdx, rsi", "push \\argument", ".endr",
                "mov rsi, rsp",
                "push rax",
                "call {target}",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                "ret",
                target = sym $target,
            )
        }
    )*};
}
pub(crate) use export_with_list;
