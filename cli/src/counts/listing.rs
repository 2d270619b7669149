//! The instructions of one code object, each with how often it has run.

use std::ops::Range;

use offlane_arch::{Instruction, Target, WaveSize, decode_for};
use offlane_code_object::CodeObject;
use offlane_profile::{LaneEffect, Measure, Traffic};

use super::{Sample, add};

#[derive(Default)]
pub(super) struct Listing<'a> {
    /// In the order of their addresses.
    pub(super) instructions: Vec<Executed>,
    /// Each with its symbol and the indices of its instructions.
    pub(super) functions: Vec<(&'a str, Range<usize>)>,
}

pub(super) struct Executed {
    pub(super) address: u64,
    pub(super) effect: LaneEffect,
    pub(super) is_vector: bool,
    /// The waves that have run it, their active lanes and their idle ones.
    pub(super) counts: [u64; 3],
    /// For a branch, the lanes that have gone on to the next instruction.
    pub(super) lanes_after: u64,
    pub(super) traffic: Vec<Traffic>,
}

impl<'a> Listing<'a> {
    /// It is empty if `elf` is no code for a GPU that we know.
    pub(super) fn new(elf: &'a [u8], samples: &[Sample]) -> Self {
        let mut listing = Self::default();
        let Ok(code) = CodeObject::parse(elf) else { return listing };
        let Some(target) = Target::named(code.target().processor()) else { return listing };
        let mut functions = code.functions();
        functions.sort_by_key(|it| it.address);
        for function in functions {
            let start = listing.instructions.len();
            listing.decode(function.address, function.code, target);
            listing.functions.push((function.name, start..listing.instructions.len()));
        }
        samples.iter().for_each(|it| listing.count(it));
        listing
    }

    fn decode(&mut self, start: u64, code: &[u8], target: &'static Target) {
        // The wave size affects only some instructions of RDNA, and never their length.
        let decode = |offset: usize| {
            let sizes = [WaveSize::Wave64, WaveSize::Wave32].into_iter();
            { sizes }.find_map(|size| decode_for(code.get(offset..)?, target, size).ok())
        };
        let (mut offset, mut next) = (0, decode(0));
        while offset < code.len() {
            let (address, instruction) = (start.wrapping_add(offset as u64), next);
            offset += instruction.as_ref().map_or(4, Instruction::size);
            next = decode(offset);
            self.instructions.extend(instruction.map(|it| Executed {
                address,
                effect: LaneEffect::of(&it, next.as_ref()),
                is_vector: !it.opcode.format.is_scalar(),
                counts: [0; 3],
                lanes_after: 0,
                traffic: Vec::new(),
            }));
        }
    }

    fn count(&mut self, sample: &Sample) {
        let found = self.instructions.binary_search_by_key(&sample.address, |it| it.address);
        let Ok(index) = found else { return };
        let own = &mut self.instructions[index];
        match sample.measure {
            Measure::Traffic(traffic) => own.traffic.push(traffic),
            Measure::Run(run) => {
                if run.is_after {
                    own.lanes_after = own.lanes_after.saturating_add(run.lanes);
                }
                let rest = self.instructions[index..].iter_mut().skip(run.is_after.into());
                for instruction in rest.take(run.instructions as usize) {
                    add(&mut instruction.counts, [run.waves, run.lanes, run.idle_lanes()]);
                }
            }
        }
    }
}
