//! A function's machine code as lines, for the table and for JSON. Every byte is in one line.

use std::fmt::{self, Display};

use offlane_arch::{DecodeError, Instruction, Target, decode};
use offlane_code_object::{Function, TargetId};

/// The processors that [`instruction_set`] knows.
pub(super) fn processors() -> String {
    let names = Vec::from_iter(Target::ALL.iter().map(|it| it.name));
    names
        .split_last()
        .map_or_else(String::new, |(last, others)| format!("{} and {last}", others.join(", ")))
}

/// What code for `id` is decoded as.
pub(super) fn instruction_set(id: &TargetId) -> Option<&'static Target> {
    Target::named(id.processor())
}

/// One line of the disassembly: an instruction, or bytes that do not decode.
pub(super) struct DisassemblyLine<'a> {
    pub(super) address: u64,
    pub(super) bytes: &'a [u8],
    pub(super) decoded: Result<Instruction, DecodeError>,
}

pub(super) fn lines<'a>(
    function: Function<'a>,
    target: &'static Target,
) -> impl Iterator<Item = DisassemblyLine<'a>> {
    let (mut address, mut code) = (function.address, function.code);
    std::iter::from_fn(move || {
        let decoded = (!code.is_empty()).then(|| decode(code, target))?;
        let size = decoded.as_ref().map_or_else(|error| error.bytes().len(), Instruction::size);
        let line = DisassemblyLine { address, bytes: code.split_off(..size)?, decoded };
        address = address.wrapping_add(size as u64);
        Some(line)
    })
}

impl<'a> DisassemblyLine<'a> {
    /// Its bytes as little-endian words, which is how the manual and llvm-objdump show them.
    pub(super) fn words(&self) -> Words<'a> {
        Words(self.bytes)
    }

    pub(super) fn branch_target(&self) -> Option<u64> {
        self.decoded.as_ref().ok()?.branch_target(self.address)
    }
}

pub(super) struct Words<'a>(&'a [u8]);

impl Display for Words<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut text, mut length) = ([b' '; 18], 0);
        for word in self.0.chunks(4) {
            for digit in word.iter().rev().flat_map(|byte| [byte >> 4, byte & 15]) {
                text[length] = b"0123456789abcdef"[usize::from(digit)];
                length += 1;
            }
            length += 1;
        }
        out.pad(str::from_utf8(text.trim_ascii_end()).map_err(|_| fmt::Error)?)
    }
}
