//! Checks the stacks of kernels that GCC has compiled. There, each wave is one thread, and has a
//! stack with ordinary addresses.
//!
//! So waves can access each other's variables, and an overflow lands in the next wave's stack.
//! GCC 12 puts the stacks in the waves' private memory. Later releases put them in global memory,
//! where races are found in the usual way.

use offlane_isa::{Addresses, Event, FaultKind, WaveView, each_lane};

use crate::hooks::STACK_POINTER;

/// Where the stack of the group's first wave begins.
pub(crate) fn start(wave: &WaveView<'_>) -> u64 {
    let own = wave.private_range();
    own.start - u64::from(wave.number()) * (own.end - own.start)
}

/// A group's waves, seen as the threads of an OpenMP team.
#[derive(Default)]
pub(crate) struct Team {
    /// Where each wave's stack begins, once the wave has set it up.
    bases: Vec<Option<u64>>,
    /// How many waves wait at the next barrier.
    arrived: u32,
    /// How many waves have ended.
    ended: u32,
    /// Whether any wave has accessed another's stack since the last barrier.
    is_sharing: bool,
}

impl Team {
    /// Notes that the wave has copied an address to its stack pointer. The first such address is
    /// where its stack begins.
    pub(crate) fn set_stack(&mut self, wave: &WaveView<'_>) {
        let number = wave.number() as usize;
        self.bases.resize(self.bases.len().max(number + 1), None);
        self.bases[number].get_or_insert_with(|| stack_pointer(wave));
    }

    /// The fault of a wave whose new frame does not fit its stack of `limit` bytes.
    pub(crate) fn overflow(&self, wave: &WaveView<'_>, limit: u64) -> Option<FaultKind> {
        let needed =
            stack_pointer(wave).checked_sub((*self.bases.get(wave.number() as usize)?)?)?;
        (needed > limit).then_some(FaultKind::StackOverflow { needed, limit })
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, event: Event) {
        match event {
            Event::Arrived => self.arrived += 1,
            Event::Ended => self.ended += 1,
            Event::Released => (self.arrived, self.is_sharing) = (0, false),
            _ => {}
        }
    }

    /// The lanes whose access could race: those that access another wave's stack, and all lanes of
    /// the first wave, whose stack holds the team's shared variables. The first wave's own accesses
    /// are left out while the rest of the group's `waves` wait at a barrier or have ended.
    #[inline(always)]
    pub(crate) fn shared_lanes(
        &mut self,
        wave: &WaveView<'_>,
        waves: u32,
        addresses: &Addresses,
    ) -> u64 {
        let (own, (least, greatest)) = (wave.private_range(), addresses.of.bounds());
        let is_alone = !self.is_sharing && self.arrived + self.ended + 1 >= waves;
        if wave.number() == 0 && !is_alone {
            return addresses.scratch;
        } else if own.contains(&least) && own.contains(&greatest) {
            return 0;
        }
        let others =
            each_lane(addresses.scratch).filter(|&it| !own.contains(&addresses.of.lane(it)));
        let lanes = others.fold(0, |lanes, lane| lanes | 1 << lane);
        self.is_sharing |= lanes != 0;
        lanes
    }
}

fn stack_pointer(wave: &WaveView<'_>) -> u64 {
    let [low, high] = STACK_POINTER.map(|half| u64::from(wave.register(half)[0]));
    high << 32 | low
}
