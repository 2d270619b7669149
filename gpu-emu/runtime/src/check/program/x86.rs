//! Analyses the host's machine code, to find out whether a call's result is used, and whether an
//! access is meant to synchronise.
//!
//! If the code cannot be read or followed, a result counts as used, and an access counts as a plain
//! one.

use std::fs::File;
use std::os::unix::fs::FileExt;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    Register,
};

/// A search looks at no more instructions than this.
const MOST_INSTRUCTIONS: usize = 512;

/// A loop of more instructions than this is not considered a polling loop.
const LONGEST_POLL: usize = 24;

/// This process's code.
struct Code {
    memory: File,
    factory: InstructionInfoFactory,
    /// How many more instructions may be read.
    left: usize,
}

pub(super) fn reads(access: OpAccess) -> bool {
    use OpAccess::{CondRead, Read, ReadCondWrite, ReadWrite};
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

pub(super) fn writes(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

impl Code {
    fn new() -> Option<Self> {
        let memory = File::open("/proc/self/mem").ok()?;
        Some(Self { memory, factory: InstructionInfoFactory::new(), left: MOST_INSTRUCTIONS })
    }

    fn at(&mut self, address: u64) -> Option<Instruction> {
        self.left = self.left.checked_sub(1)?;
        let mut bytes = [0; 15];
        let length = self.memory.read_at(&mut bytes, address).ok()?;
        let mut decoder = Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE);
        Some(decoder.decode()).filter(|it| !it.is_invalid())
    }

    /// Whether `instruction` uses any part of `register` in a way that `test` accepts.
    fn uses(
        &mut self,
        instruction: &Instruction,
        register: Register,
        test: fn(OpAccess) -> bool,
    ) -> bool {
        let mut used = self.factory.info(instruction).used_registers().iter();
        used.any(|it| {
            it.register().full_register() == register.full_register() && test(it.access())
        })
    }
}

/// Whether anything reads the result of the innermost of `calls`, which are addresses within each
/// call.
pub(super) fn is_result_used(calls: &[u64]) -> bool {
    let search = || {
        let (mut code, mut seen) = (Code::new()?, Vec::new());
        // Each path has an address, and the number of returns that it has taken.
        let mut paths = vec![(calls.first()? + 1, 0)];
        while let Some(path @ (address, depth)) = paths.pop() {
            if seen.contains(&path) {
                continue;
            }
            seen.push(path);
            let instruction = code.at(address)?;
            // A push of RAX only aligns the stack, and is not a use.
            if instruction.mnemonic() != Mnemonic::Push
                && code.uses(&instruction, Register::RAX, reads)
            {
                return Some(true);
            } else if code.uses(&instruction, Register::RAX, writes) {
                continue;
            }
            let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
            match instruction.flow_control() {
                FlowControl::Next => paths.push((next, depth)),
                FlowControl::UnconditionalBranch => paths.push((target, depth)),
                FlowControl::ConditionalBranch => paths.extend([(target, depth), (next, depth)]),
                FlowControl::Return => paths.push((calls.get(depth + 1)? + 1, depth + 1)),
                // A jump through the global offset table is a tail call, which overwrites the
                // result. Any other indirect jump cannot be followed.
                FlowControl::IndirectBranch if !instruction.is_ip_rel_memory_operand() => {
                    return None;
                }
                _ => {}
            }
        }
        Some(false)
    };
    search().unwrap_or(true)
}

/// Whether the access at `position` is an atomic update, or a load that a short loop repeats while
/// it stores nothing. In `if (!*flag) while (!*flag);` that loop comes after the first load.
pub(super) fn is_synchronising(position: u64) -> bool {
    let search = || {
        let mut code = Code::new()?;
        let load = code.at(position)?;
        if load.has_lock_prefix() || load.mnemonic() == Mnemonic::Xchg {
            return Some(true);
        }
        let repeats = repeats_of(&mut code, &load)?;
        Some(repeats.iter().any(|it| repeats_of(&mut code, it).is_some_and(|all| all.contains(it))))
    };
    search().unwrap_or(false)
}

/// The instructions soon after `load` that read the same address, with no store in between.
fn repeats_of(code: &mut Code, load: &Instruction) -> Option<Vec<Instruction>> {
    let operand = |it: &Instruction| {
        (it.memory_base(), it.memory_index(), it.memory_index_scale(), it.memory_displacement64())
    };
    let address = [load.memory_base(), load.memory_index()];
    let (mut repeats, mut seen) = (Vec::<Instruction>::new(), Vec::new());
    let mut paths = vec![(*load, 0)];
    while let Some((instruction, length)) = paths.pop() {
        let info = code.factory.info(&instruction);
        let is_call =
            matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        let stores = !is_call && info.used_memory().iter().any(|it| writes(it.access()));
        let loads = info.used_memory().iter().any(|it| reads(it.access()));
        if length > 0 && loads && !stores && operand(&instruction) == operand(load) {
            repeats.push(instruction);
            continue;
        }
        // Unoptimised code reloads the pointer each time, from the stack or from a variable. That
        // does not count as changing the address.
        let fetches = loads
            && instruction.mnemonic() == Mnemonic::Mov
            && instruction.memory_index() == Register::None
            && matches!(instruction.memory_base(), Register::RSP | Register::RBP | Register::RIP)
            || length == 0 && instruction.memory_base() == Register::RAX;
        let changes = |it: &Register| *it != Register::None && code.uses(&instruction, *it, writes);
        if stores || length == LONGEST_POLL || !fetches && address.iter().any(changes) && !is_call {
            continue;
        }
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        let successors = match instruction.flow_control() {
            FlowControl::UnconditionalBranch => vec![target],
            FlowControl::ConditionalBranch => vec![target, next],
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => vec![next],
            _ => Vec::new(),
        };
        for successor in successors {
            if !seen.contains(&successor) {
                seen.push(successor);
                paths.push((code.at(successor)?, length + 1));
            }
        }
    }
    Some(repeats)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(code: &[u8]) -> u64 {
        code.as_ptr().addr() as u64
    }

    #[test]
    fn a_result_is_followed_through_branches_and_returns() {
        let (tests, clears, returns): (&[u8], &[u8], &[u8]) = (
            // test eax, eax
            &[0x85, 0xc0],
            // je over the first; xor eax, eax; call
            &[0x74, 2, 0x31, 0xc0, 0xe8, 0, 0, 0, 0],
            // pop rbx; ret
            &[0x5b, 0xc3],
        );
        for (stack, expected) in [
            (&[tests][..], true),
            (&[clears], false),
            (&[returns, returns, tests], true),
            (&[returns, clears], false),
            (&[returns], true),
        ] {
            let calls = Vec::from_iter(stack.iter().map(|it| address(it) - 1));
            assert_eq!(is_result_used(&calls), expected, "{stack:x?}");
        }
    }

    #[test]
    fn a_poll_is_told_from_a_walk_over_an_array() {
        for (code, expected) in [
            // again: cmp dword [rbx], 0; je again; ret
            (&[0x83, 0x3b, 0, 0x74, 0xfb, 0xc3][..], true),
            // cmp dword [rbx], 0; jne end; again: pause; cmp dword [rbx], 0; je again; end: ret
            (&[0x83, 0x3b, 0, 0x75, 7, 0xf3, 0x90, 0x83, 0x3b, 0, 0x74, 0xf9, 0xc3], true),
            // again: cmp dword [rbx], 0; lea rbx, [rbx + 4]; je again; ret
            (&[0x83, 0x3b, 0, 0x48, 0x8d, 0x5b, 4, 0x74, 0xf7, 0xc3], false),
            // mov ecx, [rbx]; cmp dword [rbx], 0; ret
            (&[0x8b, 0x0b, 0x83, 0x3b, 0, 0xc3], false),
            // lock inc dword [rbx]
            (&[0xf0, 0xff, 0x03], true),
        ] {
            assert_eq!(is_synchronising(address(code)), expected, "{code:x?}");
        }
    }
}
