//! The counters of a wave's unfinished memory instructions, and waiting for them to fall.

/// A counter of instructions that have been issued and have not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counter {
    /// `vmcnt`: vector memory.
    Vm,
    /// `expcnt`: exports.
    Exp,
    /// `lgkmcnt`: LDS, GDS, scalar memory and messages.
    Lgkm,
}

impl Counter {
    /// In the order in which `s_waitcnt` is printed.
    pub const ALL: [Self; 3] = [Self::Vm, Self::Exp, Self::Lgkm];

    /// As the assembler spells it.
    pub fn name(self) -> &'static str {
        ["vmcnt", "expcnt", "lgkmcnt"][self as usize]
    }

    /// The count that stands for no wait at all.
    pub(crate) fn most(self) -> u8 {
        [63, 7, 15][self as usize]
    }
}

/// What an instruction waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits([Option<u8>; Counter::ALL.len()]);

impl Waits {
    pub(crate) fn of_waitcnt(field: u32) -> Self {
        let counts = [field & 15 | (field >> 14 & 3) << 4, field >> 4 & 7, field >> 8 & 15];
        Self(Counter::ALL.map(|it| Some(counts[it as usize] as u8).filter(|&n| n != it.most())))
    }

    /// The count to which `counter` must have fallen, if that is waited for.
    pub fn until(self, counter: Counter) -> Option<u8> {
        self.0[counter as usize]
    }
}
