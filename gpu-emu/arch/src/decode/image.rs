//! The image formats: MIMG, and gfx12's VIMAGE and VSAMPLE.
//!
//! Only what compute kernels use is decoded. The other opcodes are refused as graphics, and so are
//! the bits that ask whether a texture is resident or that shorten its descriptor.

use super::error::{Decoded, Problem, ensure};
use super::reader::{Reader, Word, accumulation};
use crate::instruction::{Encoding, ImageFields, Instruction};
use crate::op::{Dimension, ImageAction, ImageOp, Level, Op};
use crate::opcode::Format;
use crate::target::Family::{Gfx9, Gfx10, Gfx11, Gfx12};
use crate::target::Features;
use crate::types::Type;

/// The top bits of gfx12's format for the opcodes that take a sampler.
const VSAMPLE: u32 = 0b111001;

/// The opcode's number and the operand codes, which each family keeps in different bits.
struct Codes {
    number: u32,
    vdata: u32,
    srsrc: u32,
    ssamp: u32,
    /// The registers that the address names one by one. The last of them begins a tuple that holds
    /// the rest of the address.
    vaddr: Vec<u8>,
    is_graphics: bool,
}

impl Reader<'_> {
    pub(super) fn image(&mut self, word: Word) -> Decoded<Instruction> {
        let (mut fields, codes) = self.image_fields(word)?;
        let opcode = self.opcode(Format::Mimg, codes.number).ok().filter(|_| !codes.is_graphics);
        let Some((opcode, Op::Image(op))) = opcode.map(|it| (it, it.op)) else {
            return Err(Problem::Graphics);
        };
        let family = self.target.family;
        ensure(family != Gfx12 || op.has_sampler() == (word.field(31, 26) == VSAMPLE))?;
        ensure(!fields.d16 || op.action != ImageAction::Size)?;
        let first_words = self.image_address(op, &codes.vaddr, &mut fields)?;

        let mut instruction = self.instruction(opcode, Encoding::Image(fields));
        let components = match op.action {
            ImageAction::Gather => 4,
            _ => fields.dmask.count_ones().max(1) as u8,
        };
        let words = if fields.d16 { components.div_ceil(2) } else { components };
        let is_acc = self.target.has(Features::CDNA2) && word.bit(16);
        let data = accumulation(self.vgprs(codes.vdata, Type::Words(words))?, is_acc);
        *(if op.action == ImageAction::Store {
            &mut instruction.src[1]
        } else {
            &mut instruction.dst
        }) = data;
        instruction.src[0] = self.vgprs(codes.vaddr[0].into(), Type::Words(first_words))?;
        instruction.src[2] = self.sgprs(codes.srsrc, Type::Words(8))?;
        ensure(instruction.src[2].register().is_some())?;
        if op.has_sampler() {
            instruction.src[3] = self.sgprs(codes.ssamp, Type::Words(4))?;
            ensure(instruction.src[3].register().is_some())?;
        }
        ensure(op.has_sampler() || codes.ssamp == 0)?;
        Ok(instruction)
    }

    fn image_fields(&mut self, word: Word) -> Decoded<(ImageFields, Codes)> {
        let (second, mut fields) = (self.word(1)?, ImageFields::default());
        let mut codes = Codes {
            number: word.field(24, 18) | word.field(0, 0) << 7,
            vdata: second.field(15, 8),
            srsrc: 4 * second.field(20, 16),
            ssamp: 4 * second.field(25, 21),
            vaddr: vec![second.0 as u8],
            is_graphics: word.field(17, 15) != 0,
        };
        (fields.dmask, fields.unorm, fields.d16) =
            (word.field(11, 8) as u8, word.bit(12), second.bit(31));
        let memory = &mut fields.memory;
        let address_words = match self.target.family {
            Gfx9 => {
                let has_acc = self.target.has(Features::CDNA2);
                (memory.glc, memory.slc, memory.scc) =
                    (word.bit(13), word.bit(25), has_acc && word.bit(7));
                (fields.da, fields.a16) = (word.bit(14), word.bit(15));
                codes.is_graphics = word.bit(17) || word.bit(16) && !has_acc;
                0
            }
            Gfx10 => {
                [memory.dlc, memory.glc, memory.slc] = [7, 13, 25].map(|bit| word.bit(bit));
                (fields.dim, fields.a16) =
                    (Some(Dimension::from_code(word.field(5, 3))), second.bit(30));
                word.field(2, 1) as u8
            }
            Gfx11 => {
                [memory.slc, memory.dlc, memory.glc] = [12, 13, 14].map(|bit| word.bit(bit));
                [fields.unorm, fields.a16, fields.d16] = [7, 16, 17].map(|bit| word.bit(bit));
                fields.dim = Some(Dimension::from_code(word.field(4, 2)));
                (codes.number, codes.ssamp) = (word.field(25, 18), 4 * second.field(30, 26));
                codes.is_graphics = word.bit(15) || second.field(22, 21) != 0;
                word.field(0, 0) as u8
            }
            Gfx12 => {
                let samples = word.field(31, 26) == VSAMPLE;
                (memory.th, memory.scope) =
                    (second.field(22, 20) as u8, second.field(19, 18) as u8);
                memory.glc = memory.scope != 0;
                (fields.d16, fields.a16, fields.unorm) =
                    (word.bit(5), word.bit(6), samples && word.bit(13));
                (fields.dmask, fields.dim) =
                    (word.field(25, 22) as u8, Some(Dimension::from_code(word.0)));
                let asks_residence =
                    if samples { word.bit(3) || second.bit(8) } else { second.bit(23) };
                codes = Codes {
                    number: word.field(21, 14),
                    vdata: second.field(7, 0),
                    srsrc: second.field(15, 9),
                    // Without a sampler, these bits name a fifth register of the address, which no
                    // decoded opcode needs.
                    ssamp: if samples { second.field(29, 23) } else { second.field(31, 24) },
                    vaddr: Vec::new(),
                    is_graphics: word.bit(4) || asks_residence,
                };
                1
            }
        };
        for index in 0..address_words {
            codes.vaddr.extend(self.word(2 + index)?.0.to_le_bytes());
        }
        Ok((fields, codes))
    }

    /// Enters the address's registers in `fields`, and returns how many of them are printed as the
    /// first operand.
    fn image_address(&self, op: ImageOp, vaddr: &[u8], fields: &mut ImageFields) -> Decoded<u8> {
        let Some(dimension) = fields.dim else {
            // On gfx9 the descriptor says how many registers are read, and LLVM prints the least
            // possible number.
            let registers =
                (vaddr[0]..=u8::MAX).take(op.address_words(Dimension::D3, fields.a16).into());
            fields.set_address(registers, 1);
            return Ok(if op.level == Level::Gradients { 2 } else { 1 });
        };
        let words = op.address_words(dimension, fields.a16);
        let has_samples = matches!(dimension, Dimension::D2Msaa | Dimension::D2MsaaArray);
        ensure(if op.has_sampler() { !has_samples } else { words <= 4 })?;
        let named = usize::from(words).min(vaddr.len());
        ensure(match self.target.family {
            _ if vaddr.len() == 1 => true,
            Gfx10 => words > 1 && (usize::from(words) - 1).div_ceil(4) == vaddr.len() / 4,
            Gfx11 => words > 1,
            _ => vaddr[named..].iter().all(|&unused| unused == 0),
        })?;
        let rest = usize::from(words) - named + 1;
        ensure(usize::from(vaddr[named - 1]) + rest <= 256)?;
        let tuple = (vaddr[named - 1]..=u8::MAX).take(rest);
        fields.set_address(vaddr[..named - 1].iter().copied().chain(tuple), named as u8);
        Ok(if named == 1 { words } else { 1 })
    }
}
