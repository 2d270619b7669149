//! From machine code to steps, once for each function and mode.
//!
//! Only what a wave can reach is decoded, so data among the code does no harm. What cannot be run
//! becomes a step that faults, and matters only if a wave gets there.

mod builder;
mod memory;
mod polls;
mod vector;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(crate) use builder::Builder;
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::cpu::Avx2;
use crate::opcode::Traits;
use crate::step::Step;
use crate::wave::Mode;
use crate::{FaultKind, Instruction, Target, decode};

/// Loaded machine code, with what has been translated of it.
pub struct Code {
    address: u64,
    bytes: Vec<u8>,
    target: Target,
    cpu: Option<Avx2>,
    is_watched: bool,
    entries: RwLock<HashMap<(u64, Mode), Entry>>,
}

/// Where a wave can begin or go on. Every branch among the steps leads to another of them, and the
/// last does not go on.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) steps: Arc<[Step]>,
    pub(crate) index: usize,
}

impl Code {
    /// Code whose first byte kernels see at `address`.
    pub fn new(address: u64, bytes: Vec<u8>, target: Target) -> Self {
        Self {
            address,
            bytes,
            target,
            cpu: Avx2::detect(),
            is_watched: false,
            entries: RwLock::default(),
        }
    }

    /// The same code, to be run without AVX2 and FMA. That is slower, and gives the same bits.
    #[must_use]
    pub fn portable(self) -> Self {
        Self { cpu: None, entries: RwLock::default(), ..self }
    }

    /// The same code, with the steps that only an [`Observer`](crate::Observer) needs.
    #[must_use]
    pub fn watched(self) -> Self {
        Self { is_watched: true, entries: RwLock::default(), ..self }
    }

    pub(crate) fn entry(&self, address: u64, mode: Mode) -> Entry {
        if let Some(entry) = self.entries.read().get(&(address, mode)) {
            return entry.clone();
        }
        let mut entries = self.entries.write();
        if !entries.contains_key(&(address, mode)) {
            let found =
                self.explore(address, |resumption| entries.contains_key(&(resumption, mode)));
            let (steps, starts) = Builder::new(self.cpu, mode, self.is_watched).translate(&found);
            let resumptions = found.iter().filter_map(|(at, instruction)| {
                let instruction =
                    instruction.as_ref().ok().filter(|it| it.opcode.has(Traits::RESUMES))?;
                Some(at.wrapping_add(instruction.size.into()))
            });
            for at in resumptions.chain([address]) {
                if let Some(&index) = starts.get(&at) {
                    entries
                        .entry((at, mode))
                        .or_insert_with(|| Entry { steps: steps.clone(), index });
                }
            }
        }
        entries[&(address, mode)].clone()
    }

    /// Every instruction that can be reached from `start` without a jump, or by returning from one to
    /// where nothing `is_known` yet.
    fn explore(
        &self,
        start: u64,
        is_known: impl Fn(u64) -> bool,
    ) -> BTreeMap<u64, Result<Instruction, FaultKind>> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![start]);
        while let Some(address) = pending.pop() {
            found.entry(address).or_insert_with(|| {
                let instruction = self.instruction(address)?;
                let (next, opcode) =
                    (address.wrapping_add(instruction.size.into()), instruction.opcode);
                pending.extend(
                    instruction.branch_target(address).filter(|_| !opcode.has(Traits::RESUMES)),
                );
                if !(opcode.has(Traits::ENDS) || opcode.has(Traits::RESUMES) && is_known(next)) {
                    pending.push(next);
                }
                Ok(instruction)
            });
        }
        found
    }

    fn instruction(&self, address: u64) -> Result<Instruction, FaultKind> {
        match self.bytes.get(address.wrapping_sub(self.address) as usize..) {
            Some(bytes @ [_, ..]) if address.is_multiple_of(4) => {
                decode(bytes, self.target).map_err(FaultKind::Instruction)
            }
            _ => Err(FaultKind::NoCode { address }),
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes of {} code at {:#x}", self.bytes.len(), self.target, self.address)
    }
}
