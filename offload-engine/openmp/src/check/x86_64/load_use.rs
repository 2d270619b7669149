//! How the value of a load is used. Compilers and the C library load bytes that the program never asked for: padding,
//! the other members of a struct, the neighbours of a bit-field, and what follows a string.
//!
//! The instructions after the load show most of that. Where they allow two readings, the one is taken
//! in which the program is right.

#![allow(unsafe_code)]

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use offlane_report::findings::LoadedFile;

use super::{Faulted, decode};

/// How many instructions a loaded value is followed for.
const HORIZON: usize = 96;

/// How the mnemonics start, without AVX's `v`, that treat all lanes of a vector alike.
const LANEWISE: [&str; 21] = [
    "add", "sub", "mul", "div", "min", "max", "sqrt", "cmp", "fm", "fnm", "xor", "padd", "psub",
    "pmull", "pmadd", "psad", "pabs", "pmin", "pmax", "pcmp", "pxor",
];

/// How the mnemonics start with which a sum across the lanes begins. Such a sum uses every lane.
const FOLDING: [&str; 3] = ["pshufd", "extractf128", "extracti128"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::check) enum LoadUse {
    /// All of the value goes into a result.
    Computed,
    /// It is only stored somewhere else.
    Copied,
    /// Some lanes of a vector are picked, or a condition picks between it and another value.
    Picked,
    /// Some bits are set or cleared, as in a bit-field.
    Masked,
    /// It is swapped out, which is how an atomic store is made.
    Replaced,
    /// The C library searches or compares, and reads ahead as far as the page allows.
    Scanned,
}

impl Faulted {
    pub(in crate::check) fn load_use(&self) -> LoadUse {
        let load_use = of_load(&self.instruction, |address| {
            // SAFETY: only addresses are asked for at which the program may go on.
            unsafe { decode(address) }
        });
        let is_in_libc =
            || LoadedFile::holding(self.instruction.ip()).is_some_and(|it| it.is_named("libc.so"));
        if load_use != LoadUse::Copied && is_in_libc() { LoadUse::Scanned } else { load_use }
    }
}

fn of_load(load: &Instruction, fetch: impl Fn(u64) -> Option<Instruction>) -> LoadUse {
    let is_vector = load.memory_size().size() > 8;
    let mut holders = vec![load.op0_register().full_register()];
    let mut found = match operation(load, is_vector) {
        _ if load.is_string_instruction() => return LoadUse::Copied,
        _ if load.mnemonic() == Mnemonic::Xchg => return LoadUse::Replaced,
        Operation::Moves => None,
        Operation::Computes if is_vector => Some(LoadUse::Computed),
        // A scalar load into a vector register has asked for just these bytes, whatever it does with them.
        Operation::Picks if !is_vector && load.op0_register().is_vector_register() => None,
        Operation::Picks | Operation::Folds if is_vector => Some(LoadUse::Picked),
        operation => return operation.load_use(),
    };
    let (mut factory, mut next) = (InstructionInfoFactory::new(), load.next_ip());
    for _ in 0..HORIZON {
        let Some(instruction) = fetch(next).filter(|_| !holders.is_empty()) else { break };
        if instruction.mnemonic() == Mnemonic::Vzeroupper {
            break;
        }
        let used = factory.info(&instruction).used_registers();
        let mut used = used.iter().filter(|it| it.access() != OpAccess::Write);
        let is_user = used.any(|it| holders.contains(&it.register().full_register()));
        let target = instruction.op0_register().full_register();
        let is_address = [instruction.memory_base(), instruction.memory_index()]
            .iter()
            .any(|it| *it != Register::None && holders.contains(&it.full_register()));
        match (is_user, operation(&instruction, is_vector)) {
            _ if is_address => return LoadUse::Computed,
            (false, _) => holders.retain(|it| *it != target),
            (true, Operation::Moves) if instruction.op0_kind() == OpKind::Memory => {
                found = found.or(Some(LoadUse::Copied));
            }
            (true, Operation::Moves) => holders.push(target),
            // The compiler may put off the picking until it has computed with all the lanes.
            (true, Operation::Computes) if is_vector => {
                found = found.filter(|it| *it == LoadUse::Picked).or(Some(LoadUse::Computed));
                holders.push(target);
            }
            (true, Operation::Folds) if found == Some(LoadUse::Computed) => break,
            // What is picked may yet be masked.
            (true, Operation::Picks | Operation::Folds) if is_vector => {
                found = Some(LoadUse::Picked);
                holders.push(target);
            }
            (true, Operation::Picks | Operation::Folds) if target.is_vector_register() => {
                return LoadUse::Computed;
            }
            (true, operation) => return operation.load_use(),
        }
        next = match instruction.flow_control() {
            FlowControl::Next => instruction.next_ip(),
            FlowControl::ConditionalBranch if found.is_none() => instruction.next_ip(),
            FlowControl::UnconditionalBranch if found.is_none() => instruction.near_branch_target(),
            _ => break,
        };
    }
    found.unwrap_or(if is_vector { LoadUse::Picked } else { LoadUse::Computed })
}

/// What an instruction does with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Moves,
    Computes,
    Picks,
    Folds,
    Masks,
}

impl Operation {
    fn load_use(self) -> LoadUse {
        match self {
            Self::Moves => LoadUse::Copied,
            Self::Computes => LoadUse::Computed,
            Self::Picks | Self::Folds => LoadUse::Picked,
            Self::Masks => LoadUse::Masked,
        }
    }
}

fn operation(instruction: &Instruction, is_vector: bool) -> Operation {
    // There are hundreds of mnemonics, and their names classify them more reliably than a list would.
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    let name = name.strip_prefix('v').unwrap_or(&name);
    let starts = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    let is_scalar = !name.starts_with('p') && (name.ends_with("ss") || name.ends_with("sd"));

    let is_widening =
        starts(&["cvt", "pmovsx", "pmovzx"]) && super::memory_operand(instruction).is_some();
    match name {
        _ if starts(&["and", "or", "pand", "por", "pternlog"]) => Operation::Masks,
        _ if is_vector && starts(&["movap", "movup", "movdq", "movnt", "lddqu"]) => {
            Operation::Moves
        }
        _ if is_vector && starts(&FOLDING) => Operation::Folds,
        _ if is_vector && (starts(&LANEWISE) && !is_scalar || is_widening) => Operation::Computes,
        "cvtdq2ps" | "cvttps2dq" | "fld" => Operation::Computes,
        _ if is_vector || starts(&["cmov", "unpck", "punpck", "pinsr", "shuf"]) => Operation::Picks,
        _ if starts(&["mov"]) => Operation::Moves,

        _ => Operation::Computes,
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::Decoder;

    use super::*;

    #[test]
    fn the_instructions_after_a_load_show_what_it_is_for() {
        for (assembly, code, expected) in [
            ("add eax, [rdi]", "0307", LoadUse::Computed),
            ("mov eax, [rdi]; mov [rsi], eax; ret", "8b07 8906 c3", LoadUse::Copied),
            ("mov rax, [rdi]; mov eax, [rax]", "488b07 8b00", LoadUse::Computed),
            ("mov al, [rdi]; and al, -2", "8a07 24fe", LoadUse::Masked),
            ("pshuflw xmm0, [rdi], 0xe8; pand xmm0, xmm1", "f20f7007e8 660fdbc1", LoadUse::Masked),
            ("xchg [rdi], eax", "8707", LoadUse::Replaced),
            ("rep movsb", "f3a4", LoadUse::Copied),
            ("movups xmm0, [rdi]; movups [rsi], xmm0; ret", "0f1007 0f1106 c3", LoadUse::Copied),
            ("movups xmm0, [rdi]; shufps xmm0, xmm1, 0x88", "0f1007 0fc6c188", LoadUse::Picked),
            ("movups xmm0, [rdi]; addss xmm1, xmm0", "0f1007 f30f58c8", LoadUse::Picked),
            ("addps xmm0, [rdi]; shufps xmm0, xmm1, 0x88", "0f5807 0fc6c188", LoadUse::Picked),
            (
                "paddd xmm0, [rdi]; pshufd xmm1, xmm0, 0xee",
                "660ffe07 660f70c8ee",
                LoadUse::Computed,
            ),
            ("movd xmm0, [rdi]; punpcklbw xmm0, xmm1", "660f6e07 660f60c1", LoadUse::Computed),
        ] {
            let digits = code.replace(' ', "");
            let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
            let code: Vec<_> = (0..digits.len()).step_by(2).map(byte).collect();
            let fetch = |at: u64| Decoder::with_ip(64, &code[at as usize..], at, 0).iter().next();
            assert_eq!(of_load(&fetch(0).unwrap(), fetch), expected, "{assembly}");
        }
    }
}
