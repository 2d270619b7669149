//! The counters of a wave's unfinished memory instructions, and waiting for them to fall.

use crate::target::Family;

/// A counter of instructions that have been issued and have not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counter {
    /// `vmcnt`, or `loadcnt` on gfx12: vector memory. RDNA counts here only what returns a value.
    Vm,
    /// `expcnt`: exports.
    Exp,
    /// `lgkmcnt`: LDS, GDS, scalar memory and messages. On gfx12 it is `dscnt`, which counts only LDS.
    Lgkm,
    /// RDNA's `vscnt`, or `storecnt` on gfx12: vector memory that returns nothing.
    Vs,
    /// gfx12's `kmcnt`: scalar memory and messages.
    Km,
    /// gfx12's `samplecnt`: images that are read through a sampler.
    Sample,
}

impl Counter {
    /// All counters. The three of `s_waitcnt` come first, in the order in which it prints them.
    pub const ALL: [Self; 6] = [Self::Vm, Self::Exp, Self::Lgkm, Self::Vs, Self::Km, Self::Sample];

    /// The counter's name, as the assembler spells it.
    pub fn name(self) -> &'static str {
        ["vmcnt", "expcnt", "lgkmcnt", "vscnt", "kmcnt", "samplecnt"][self as usize]
    }

    /// The text of the instruction with which a wave of `family` waits for this counter to fall to
    /// `count`.
    pub fn wait_for(self, count: u8, family: Family) -> String {
        match self {
            _ if family >= Family::Gfx12 => {
                let name = ["load", "exp", "ds", "store", "km", "sample"][self as usize];
                format!("s_wait_{name}cnt {count}")
            }
            Self::Vs => format!("s_waitcnt_vscnt null, {count}"),
            _ => format!("s_waitcnt {}({count})", self.name()),
        }
    }

    /// The counter that counts stores to global memory in `family`.
    pub fn of_stores(family: Family) -> Self {
        if family.is_rdna() { Self::Vs } else { Self::Vm }
    }

    /// The counter's greatest value. In a wait, that value means that the counter is not waited
    /// for.
    pub fn most(self, family: Family) -> u8 {
        [63, 7, if family.is_rdna() { 63 } else { 15 }, 63, 31, 63][self as usize]
    }
}

/// What an instruction waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits([Option<u8>; Counter::ALL.len()]);

impl Waits {
    /// Waits for each counter to fall to its count. Bits of a count beyond the counter's width are
    /// ignored.
    pub(crate) fn new(counts: &[(Counter, u32)], family: Family) -> Self {
        let mut waits = Self::default();
        for &(counter, count) in counts {
            let most = counter.most(family);
            waits.0[counter as usize] = Some(count as u8 & most).filter(|&count| count != most);
        }
        waits
    }

    pub(crate) fn of_waitcnt(field: u32, family: Family) -> Self {
        let [vm, exp, lgkm] = match family >= Family::Gfx11 {
            true => [field >> 10, field, field >> 4],
            false => [field & 15 | field >> 14 << 4, field >> 4, field >> 8],
        };
        Self::new(&[(Counter::Vm, vm), (Counter::Exp, exp), (Counter::Lgkm, lgkm)], family)
    }

    /// The count to which `counter` must have fallen, if that is waited for.
    pub fn until(self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }
}
