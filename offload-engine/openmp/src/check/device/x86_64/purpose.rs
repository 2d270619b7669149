//! What a load is for. Compilers and the C library load bytes that the program never asked for: padding,
//! the other members of a struct, the neighbours of a bit-field, what follows a string.
//!
//! The instructions after the load show most of that. Where they allow two readings, the one is taken
//! in which the program is right.

#![allow(unsafe_code)]

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::{Faulted, decode};

/// How many instructions a loaded value is followed for.
const HORIZON: usize = 96;

/// How the mnemonics start, without AVX's `v`, that treat all lanes of a vector alike.
const LANEWISE: [&str; 21] = [
    "add", "sub", "mul", "div", "min", "max", "sqrt", "cmp", "fm", "fnm", "xor", "padd", "psub",
    "pmull", "pmadd", "psad", "pabs", "pmin", "pmax", "pcmp", "pxor",
];

/// Those with which a sum across the lanes starts. It drops none of them.
const FOLDING: [&str; 3] = ["pshufd", "extractf128", "extracti128"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::check::device) enum Purpose {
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
    pub(in crate::check::device) fn purpose(&self) -> Purpose {
        let purpose = of_load(&self.instruction, |address| {
            // SAFETY: only addresses are asked for at which the program may go on.
            unsafe { decode(address) }
        });
        let is_in_libc = || {
            let file = offlane_report::file_holding(self.instruction.ip() as usize);
            let name = file.as_deref().and_then(|it| it.file_name()?.to_str());
            name.is_some_and(|it| it.starts_with("libc.so"))
        };
        if purpose != Purpose::Copied && is_in_libc() { Purpose::Scanned } else { purpose }
    }
}

fn of_load(load: &Instruction, fetch: impl Fn(u64) -> Option<Instruction>) -> Purpose {
    let is_vector = load.memory_size().size() > 8;
    let mut holders = vec![load.op0_register().full_register()];
    let mut found = match role(load, is_vector) {
        _ if load.is_string_instruction() => return Purpose::Copied,
        _ if load.mnemonic() == Mnemonic::Xchg => return Purpose::Replaced,
        Role::Moves => None,
        Role::Computes if is_vector => Some(Purpose::Computed),
        // Whatever it does with them, it has asked for just these bytes.
        Role::Picks if !is_vector && load.op0_register().is_vector_register() => None,
        Role::Picks | Role::Folds if is_vector => Some(Purpose::Picked),
        role => return role.purpose(),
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
        match (is_user, role(&instruction, is_vector)) {
            _ if is_address => return Purpose::Computed,
            (false, _) => holders.retain(|it| *it != target),
            (true, Role::Moves) if instruction.op0_kind() == OpKind::Memory => {
                found = found.or(Some(Purpose::Copied));
            }
            (true, Role::Moves) => holders.push(target),
            // The compiler may put off the picking until it has computed with all the lanes.
            (true, Role::Computes) if is_vector => {
                found = found.filter(|it| *it == Purpose::Picked).or(Some(Purpose::Computed));
                holders.push(target);
            }
            (true, Role::Folds) if found == Some(Purpose::Computed) => break,
            // What is picked may yet be masked.
            (true, Role::Picks | Role::Folds) if is_vector => {
                found = Some(Purpose::Picked);
                holders.push(target);
            }
            (true, Role::Picks | Role::Folds) if target.is_vector_register() => {
                return Purpose::Computed;
            }
            (true, role) => return role.purpose(),
        }
        next = match instruction.flow_control() {
            FlowControl::Next => instruction.next_ip(),
            FlowControl::ConditionalBranch if found.is_none() => instruction.next_ip(),
            FlowControl::UnconditionalBranch if found.is_none() => instruction.near_branch_target(),
            _ => break,
        };
    }
    found.unwrap_or(if is_vector { Purpose::Picked } else { Purpose::Computed })
}

/// What an instruction does with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Moves,
    Computes,
    Picks,
    Folds,
    Masks,
}

impl Role {
    fn purpose(self) -> Purpose {
        match self {
            Self::Moves => Purpose::Copied,
            Self::Computes => Purpose::Computed,
            Self::Picks | Self::Folds => Purpose::Picked,
            Self::Masks => Purpose::Masked,
        }
    }
}

fn role(instruction: &Instruction, is_vector: bool) -> Role {
    // There are hundreds, and their names sort them better than a list could.
    let name = format!("{:?}", instruction.mnemonic()).to_lowercase();
    let name = name.strip_prefix('v').unwrap_or(&name);
    let starts = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    let is_scalar = !name.starts_with('p') && (name.ends_with("ss") || name.ends_with("sd"));

    let is_widening =
        starts(&["cvt", "pmovsx", "pmovzx"]) && super::memory_operand(instruction).is_some();
    match name {
        _ if starts(&["and", "or", "pand", "por", "pternlog"]) => Role::Masks,
        _ if is_vector && starts(&["movap", "movup", "movdq", "movnt", "lddqu"]) => Role::Moves,
        _ if is_vector && starts(&FOLDING) => Role::Folds,
        _ if is_vector && (starts(&LANEWISE) && !is_scalar || is_widening) => Role::Computes,
        "cvtdq2ps" | "cvttps2dq" | "fld" => Role::Computes,
        _ if is_vector || starts(&["cmov", "unpck", "punpck", "pinsr", "shuf"]) => Role::Picks,
        _ if starts(&["mov"]) => Role::Moves,

        _ => Role::Computes,
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::Decoder;

    use super::*;

    #[test]
    fn the_instructions_after_a_load_show_what_it_is_for() {
        for (assembly, code, expected) in [
            ("add eax, [rdi]", "0307", Purpose::Computed),
            ("mov eax, [rdi]; mov [rsi], eax; ret", "8b07 8906 c3", Purpose::Copied),
            ("mov rax, [rdi]; mov eax, [rax]", "488b07 8b00", Purpose::Computed),
            ("mov al, [rdi]; and al, -2", "8a07 24fe", Purpose::Masked),
            ("pshuflw xmm0, [rdi], 0xe8; pand xmm0, xmm1", "f20f7007e8 660fdbc1", Purpose::Masked),
            ("xchg [rdi], eax", "8707", Purpose::Replaced),
            ("rep movsb", "f3a4", Purpose::Copied),
            ("movups xmm0, [rdi]; movups [rsi], xmm0; ret", "0f1007 0f1106 c3", Purpose::Copied),
            ("movups xmm0, [rdi]; shufps xmm0, xmm1, 0x88", "0f1007 0fc6c188", Purpose::Picked),
            ("movups xmm0, [rdi]; addss xmm1, xmm0", "0f1007 f30f58c8", Purpose::Picked),
            ("addps xmm0, [rdi]; shufps xmm0, xmm1, 0x88", "0f5807 0fc6c188", Purpose::Picked),
            (
                "paddd xmm0, [rdi]; pshufd xmm1, xmm0, 0xee",
                "660ffe07 660f70c8ee",
                Purpose::Computed,
            ),
            ("movd xmm0, [rdi]; punpcklbw xmm0, xmm1", "660f6e07 660f60c1", Purpose::Computed),
        ] {
            let digits = code.replace(' ', "");
            let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
            let code: Vec<_> = (0..digits.len()).step_by(2).map(byte).collect();
            let fetch = |at: u64| Decoder::with_ip(64, &code[at as usize..], at, 0).iter().next();
            assert_eq!(of_load(&fetch(0).unwrap(), fetch), expected, "{assembly}");
        }
    }
}
