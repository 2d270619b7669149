//! A checked launch, and the registers that its waves begin with.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::registers::LANES;
use crate::wave::{EXEC, Mode, Wave};

const MOST_ITEMS: u64 = 1024;
const MOST_LDS: u32 = 65_536;
const MOST_PRIVATE: u32 = 131_056;
/// The hardware allots LDS, and a wave's private memory, in units of these.
const LDS_GRANULE: u32 = 512;
const SCRATCH_GRANULE: u32 = 1024;

/// What a dispatch packet and its queue say. Addresses are the host's.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel descriptor. The first 64 bytes of a version 2 kernel's header will do too.
    pub descriptor: [u8; 64],
    /// The address of the first instruction.
    pub entry: u64,
    /// The work-items in each dimension.
    pub grid: [u32; 3],
    /// The work-items of a group in each dimension. The last group may have fewer.
    pub group: [u16; 3],
    /// The bytes of LDS for each group.
    pub group_segment_size: u32,
    /// The bytes of private memory for each work-item.
    pub private_segment_size: u32,
    /// The address of the arguments.
    pub kernarg: u64,
    /// The address of the packet.
    pub packet: u64,
    /// The address of the queue.
    pub queue: u64,
    /// The packet's index in its queue.
    pub id: u64,
}

/// A launch that no gfx9 GPU could run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LaunchError {
    /// The work-group is empty or too large.
    #[error("a work-group of {0:?} is not possible: it must have 1 to {MOST_ITEMS} work-items")]
    Group([u16; 3]),
    /// The groups cannot be counted in 64 bits.
    #[error("a grid of {0:?} has too many work-groups")]
    Grid([u32; 3]),
    /// The group segment is too large.
    #[error("a group segment of {0} bytes is more than the {MOST_LDS} that a work-group can have")]
    Lds(u32),
    /// The private segment is too large.
    #[error(
        "a private segment of {0} bytes is more than the {MOST_PRIVATE} that a work-item can have"
    )]
    Private(u32),
}

/// A launch whose work-groups can be run, in any order and on any threads.
#[derive(Debug)]
pub struct Dispatch {
    launch: Launch,
    /// The groups in each dimension.
    counts: [u32; 3],
    /// Tells it from every other dispatch.
    pub(crate) serial: u64,
}

/// One work-group's place in its grid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub(crate) id: [u32; 3],
    pub(crate) shape: [u32; 3],
}

impl Position {
    pub(crate) fn items(self) -> u32 {
        self.shape.iter().product()
    }

    pub(crate) fn waves(self) -> u32 {
        self.items().div_ceil(LANES as u32)
    }
}

impl Dispatch {
    /// Checks `launch` against the hardware's limits.
    pub fn new(launch: &Launch) -> Result<Self, LaunchError> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        if !(1..=MOST_ITEMS).contains(&launch.group.iter().map(|&size| u64::from(size)).product()) {
            return Err(LaunchError::Group(launch.group));
        }
        if launch.group_segment_size > MOST_LDS {
            return Err(LaunchError::Lds(launch.group_segment_size));
        }
        if launch.private_segment_size > MOST_PRIVATE {
            return Err(LaunchError::Private(launch.private_segment_size));
        }
        let counts = [0, 1, 2].map(|axis| launch.grid[axis].div_ceil(launch.group[axis].into()));
        let groups =
            counts.iter().try_fold(1u64, |groups, &count| groups.checked_mul(count.into()));
        groups.ok_or(LaunchError::Grid(launch.grid))?;
        Ok(Self { launch: launch.clone(), counts, serial: SERIALS.fetch_add(1, Ordering::Relaxed) })
    }

    /// How many work-groups there are. They are numbered with x varying fastest.
    pub fn groups(&self) -> u64 {
        self.counts.iter().map(|&count| u64::from(count)).product()
    }

    /// A group that is not in the grid has no items.
    pub(crate) fn position(&self, index: u64) -> Position {
        if index >= self.groups() {
            return Position::default();
        }
        let [across, down, _] = self.counts.map(u64::from);
        let row = index / across;
        let id = [index % across, row % down, row / down].map(|id| id as u32);
        let Launch { grid, group, .. } = self.launch;
        let shape = [0, 1, 2]
            .map(|axis| (grid[axis] - id[axis] * u32::from(group[axis])).min(group[axis].into()));
        Position { id, shape }
    }

    pub(crate) fn entry(&self) -> u64 {
        self.launch.entry
    }

    pub(crate) fn lds_size(&self) -> usize {
        self.launch.group_segment_size.next_multiple_of(LDS_GRANULE) as usize
    }

    pub(crate) fn private_size(&self) -> u32 {
        self.launch.private_segment_size.next_multiple_of(4)
    }

    /// The private memory of one wave.
    pub(crate) fn block_size(&self) -> usize {
        (self.launch.private_segment_size * LANES as u32).next_multiple_of(SCRATCH_GRANULE) as usize
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.launch.descriptor.as_chunks().0[offset / 4])
    }

    /// How many of a work-item's three ids the kernel wants.
    pub(crate) fn item_ids(&self) -> usize {
        (self.word(52) as usize >> 11 & 3).min(2) + 1
    }

    pub(crate) fn mode(&self) -> Mode {
        let resources = self.word(48);
        let mut mode = Mode(resources >> 12 & 0xff);
        mode.set(Mode::CLAMPS_NAN, resources >> 21 & 1 != 0);
        mode.set(Mode::IEEE, resources >> 23 & 1 != 0);
        mode.set(Mode::SATURATES_HALVES, resources >> 26 & 1 != 0);
        mode
    }

    /// Sets the scalar state of a wave whose private memory is at `block`. Each wave gets that very
    /// address as the base of scratch, and so an offset of zero.
    pub(crate) fn prepare(&self, wave: &mut Wave, position: Position, block: u64) {
        const SWIZZLED: u64 = 1 << 63;
        /// Any number of records, 64 interleaved, and the lane as the index.
        const PER_LANE: u64 = (1 << 23 | 3 << 21) << 32 | 0xffff_ffff;
        let (launch, resources, properties) = (&self.launch, self.word(52), self.word(56));
        let mut next = 0;
        let mut give = |next: &mut u8, bit: u32, words: u8, value: u64| {
            if bit & 1 != 0 {
                wave.write(*next, words, value);
                *next += words;
            }
        };
        give(&mut next, properties, 2, block | SWIZZLED);
        give(&mut next, properties, 2, PER_LANE);
        give(&mut next, properties >> 1, 2, launch.packet);
        give(&mut next, properties >> 2, 2, launch.queue);
        give(&mut next, properties >> 3, 2, launch.kernarg);
        give(&mut next, properties >> 4, 2, launch.id);
        give(&mut next, properties >> 5, 2, block);
        give(&mut next, properties >> 6, 1, self.private_size().into());
        for axis in 0..3 {
            give(&mut next, properties >> (7 + axis), 1, self.counts[axis].into());
        }
        next = resources as u8 >> 1 & 31;
        for axis in 0..3 {
            give(&mut next, resources >> (7 + axis), 1, position.id[axis].into());
        }
        let number = wave.number;
        let mut give = |bit: u32, value: u32| {
            wave.set_word(next, value);
            next += bit as u8 & 1;
        };
        give(resources >> 10, u32::from(number == 0) << 31 | position.waves());
        give(resources, 0);
        let lanes = (position.items() - number * LANES as u32).min(LANES as u32);
        wave.set_pair(EXEC, u64::MAX >> (LANES as u32 - lanes));
        wave.mode = self.mode();
    }
}
