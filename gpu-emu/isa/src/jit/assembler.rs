//! The assembler, which collects x86 instructions, labels and constants into one block of
//! position-independent code.

use foldhash::HashMap;
use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

use super::x86::Opcode;

/// The address that the code is encoded for. Constants are placed downwards from it, so references
/// to them need no patching.
const ORIGIN: u64 = 1 << 30;

/// The words of the widest row.
pub(super) const WIDEST: usize = 16;

/// Adds an instruction: its code, its operands, and after a semicolon a mask register.
macro_rules! x86 {
    ($asm:expr, $code:expr $(, $operand:expr)* $(; $mask:expr)?) => {{
        let code = $asm.choose($code.into());
        let instruction = x86!(@with code $(, $operand)*);
        $(let instruction = instruction.map(|mut it| { it.set_op_mask($mask); it });)?
        $asm.push(instruction)
    }};
    (@with $code:ident) => { Ok(iced_x86::Instruction::with($code)) };
    (@with $code:ident, $a:expr) => { iced_x86::Instruction::with1($code, $a) };
    (@with $code:ident, $a:expr, $b:expr) => { iced_x86::Instruction::with2($code, $a, $b) };
    (@with $code:ident, $a:expr, $b:expr, $c:expr) => { iced_x86::Instruction::with3($code, $a, $b, $c) };
    (@with $code:ident, $a:expr, $b:expr, $c:expr, $d:expr) => {
        iced_x86::Instruction::with4($code, $a, $b, $c, $d)
    };
}
pub(super) use x86;

#[derive(Clone, Copy)]
pub(super) struct Label(usize);

pub(super) struct Assembler {
    /// Whether vector instructions take their AVX-512 form.
    pub(super) is_evex: bool,
    encoder: Encoder,
    length: usize,
    labels: Vec<Option<usize>>,
    /// The end of each jump, whose last four bytes are its distance.
    jumps: Vec<(usize, Label)>,
    /// The constants, in reverse order of their words.
    pool: Vec<u32>,
    constants: HashMap<Vec<u32>, MemoryOperand>,
}

/// The assembled bytes: first the constants, and then the code.
pub(super) struct MachineCode {
    pub(super) bytes: Vec<u8>,
    labels: Vec<Option<usize>>,
    code_start: usize,
}

impl Assembler {
    pub(super) fn new(is_evex: bool) -> Self {
        let (labels, jumps, pool, constants) = Default::default();
        Self { is_evex, encoder: Encoder::new(64), length: 0, labels, jumps, pool, constants }
    }

    /// The lanes of a row.
    pub(super) fn lanes(&self) -> i32 {
        if self.is_evex { 16 } else { 8 }
    }

    /// The vector register with this number, as wide as a row.
    pub(super) fn row(&self, number: u8) -> Register {
        (if self.is_evex { Register::ZMM0 } else { Register::YMM0 }) + u32::from(number)
    }

    /// The lower half of the vector register with this number.
    pub(super) fn half_row(&self, number: u8) -> Register {
        (if self.is_evex { Register::YMM0 } else { Register::XMM0 }) + u32::from(number)
    }

    pub(super) fn choose(&self, opcode: Opcode) -> Code {
        if self.is_evex { opcode.evex } else { opcode.vex }
    }

    pub(super) fn push(&mut self, instruction: Result<Instruction, IcedError>) {
        let address = ORIGIN + self.length as u64;
        let size = instruction.and_then(|it| self.encoder.encode(&it, address));
        self.length += size.expect("operands that suit their instruction");
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    /// Gives `label` the place of the next instruction.
    pub(super) fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.length);
    }

    /// `code` must be a jump with a distance of 32 bits.
    pub(super) fn jump(&mut self, code: Code, label: Label) {
        self.push(Instruction::with_branch(code, ORIGIN));
        self.jumps.push((self.length, label));
    }

    /// Adds `words` to the constants, and returns their address. The number of words must be a
    /// power of two.
    pub(super) fn constant(&mut self, words: &[u32]) -> MemoryOperand {
        self.constants.get(words).copied().unwrap_or_else(|| {
            self.pool.resize(self.pool.len().next_multiple_of(words.len()), 0);
            self.pool.extend(words.iter().rev());
            let operand = at(Register::RIP, ORIGIN as i32 - 4 * self.pool.len() as i32);
            self.constants.insert(words.into(), operand);
            operand
        })
    }

    pub(super) fn finish(mut self) -> MachineCode {
        let mut code = self.encoder.take_buffer();
        for (end, label) in self.jumps {
            let target = self.labels[label.0].expect("a label that has been bound");
            code[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        self.pool.resize(self.pool.len().next_multiple_of(WIDEST), 0);
        let bytes = self.pool.iter().rev().flat_map(|it| it.to_le_bytes()).chain(code).collect();
        MachineCode { bytes, labels: self.labels, code_start: 4 * self.pool.len() }
    }
}

impl MachineCode {
    /// The offset of `label` among the bytes.
    pub(super) fn offset(&self, label: Label) -> usize {
        self.code_start + self.labels[label.0].expect("a label that has been bound")
    }
}

pub(super) fn xmm(number: u8) -> Register {
    Register::XMM0 + u32::from(number)
}

pub(super) fn at(base: Register, displacement: i32) -> MemoryOperand {
    indexed(base, Register::None, 1, displacement)
}

pub(super) fn indexed(
    base: Register,
    index: Register,
    scale: u32,
    displacement: i32,
) -> MemoryOperand {
    let size = (displacement != 0).into();
    MemoryOperand::new(base, index, scale, displacement.into(), size, false, Register::None)
}
