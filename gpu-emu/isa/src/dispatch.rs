//! A launch that has been validated against the GPU's limits, and the initial registers of its
//! waves.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offlane_arch::{Features, KernargPreload, KernelAbi, Register, Target, WaveSize};

use crate::instrument::{Instrument, MOST_INSTRUMENTS, Position};
use crate::ir::Reg;
use crate::memory::scratch_resource;
use crate::state::{EXEC, MODE, Wave};

/// The most waves in a work-group.
pub const MOST_WAVES: u32 = u32::BITS;

/// The parameters of a kernel launch, from its dispatch packet and its queue. All addresses are
/// host addresses.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The GPU's model.
    pub target: &'static Target,
    /// How many compute units the GPU has. Groups are spread over them, which shows only in
    /// `HW_REG_HW_ID`.
    pub compute_units: u32,
    /// What the kernel's descriptor asks for.
    pub abi: KernelAbi,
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
    /// The words of the arguments that the kernel asks to have preloaded into scalar registers. If
    /// this is empty, the kernel loads them itself.
    pub preloaded: Vec<u32>,
    /// The address of the packet.
    pub packet: u64,
    /// The address of the queue.
    pub queue: u64,
    /// The packet's index in its queue.
    pub id: u64,
}

impl Launch {
    /// A launch of `groups` work-groups of `items` work-items, in one dimension. Its addresses and
    /// segments are all zero.
    pub fn linear(target: &'static Target, abi: KernelAbi, groups: u32, items: u16) -> Self {
        Self {
            target,
            compute_units: 1,
            abi,
            entry: 0,
            grid: [groups.saturating_mul(items.into()), 1, 1],
            group: [items, 1, 1],
            group_segment_size: 0,
            private_segment_size: 0,
            kernarg: 0,
            preloaded: Vec::new(),
            packet: 0,
            queue: 0,
            id: 0,
        }
    }

    /// The address at which waves start. With preloaded arguments, that is after the prologue that
    /// would load them.
    pub fn first_instruction(&self) -> u64 {
        self.entry.wrapping_add(if self.preloaded.is_empty() {
            0
        } else {
            KernargPreload::PROLOGUE_SIZE
        })
    }

    /// The work-groups in each dimension.
    pub fn group_counts(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.group[axis].max(1).into()))
    }

    /// The work-items of a group in each dimension. The last group of a dimension may have fewer.
    #[inline(always)]
    pub fn group_shape(&self, id: [u32; 3]) -> [u32; 3] {
        let along = |axis: usize| {
            let full = u32::from(self.group[axis]);
            self.grid[axis].saturating_sub(id[axis].saturating_mul(full)).min(full)
        };
        [along(0), along(1), along(2)]
    }

    /// The position of the work-group with this index. For an index outside the grid, the position
    /// has no work-items.
    pub fn position(&self, index: u64) -> Position {
        self.position_among(self.group_counts(), index)
    }

    #[inline(always)]
    fn position_among(&self, [across, down, deep]: [u32; 3], index: u64) -> Position {
        let (across, down, deep) = (u64::from(across), u64::from(down), u64::from(deep));
        // Most grids are one-dimensional, and need no division.
        let (x, y, z) = if index < across && down * deep > 0 {
            (index, 0, 0)
        } else if let Some(row) = index.checked_div(across).filter(|&row| row < down * deep) {
            (index % across, row % down, row / down)
        } else {
            return Position { index, ..Position::default() };
        };
        let id = [x as u32, y as u32, z as u32];
        let shape = self.group_shape(id);
        let items = shape.into_iter().fold(1, u32::saturating_mul);
        let waves = match self.abi.wave_size {
            WaveSize::Wave32 => items.div_ceil(32),
            WaveSize::Wave64 => items.div_ceil(64),
        };
        Position { index, id, shape, waves }
    }
}

/// A launch that its GPU could not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum LaunchError {
    /// The work-group is empty or too large.
    #[error("a work-group of {group:?} is not possible: it must have 1 to {most} work-items")]
    Group { group: [u16; 3], most: u32 },
    /// The groups cannot be counted in 64 bits.
    #[error("a grid of {0:?} has too many work-groups")]
    Grid([u32; 3]),
    /// The group segment is too large.
    #[error("a group segment of {size} bytes is more than the {most} that a work-group can have")]
    Lds { size: u32, most: u32 },
    /// The private segment is too large.
    #[error("a private segment of {size} bytes is more than the {most} that a work-item can have")]
    Private { size: u32, most: u32 },
    /// The kernel needs waves of 32.
    #[error("the kernel was compiled for waves of 32 lanes, which {0} does not have")]
    WaveSize(&'static Target),
    /// There are too many instruments.
    #[error("a dispatch can have at most {MOST_INSTRUMENTS} instruments")]
    Instruments,
}

/// A launch whose work-groups can be run, in any order and on any threads.
pub struct Dispatch {
    launch: Launch,
    groups: u64,
    group_counts: [u32; 3],
    /// The bytes of a group's LDS, and of one wave's private memory.
    pub(crate) lds_size: usize,
    pub(crate) wave_scratch_size: usize,
    pub(crate) instruments: Vec<Arc<dyn Instrument>>,
    /// A unique number that identifies the dispatch. It changes when an instrument is added, so
    /// that cached translations are not reused.
    pub(crate) serial: u64,
}

fn fresh_serial() -> u64 {
    static SERIALS: AtomicU64 = AtomicU64::new(1);
    SERIALS.fetch_add(1, Ordering::Relaxed)
}

impl Dispatch {
    /// Checks `launch` against the limits of its GPU.
    pub fn new(launch: &Launch) -> Result<Self, LaunchError> {
        let (limits, wave_size) = (&launch.target.limits, launch.abi.wave_size);
        let most = limits.group_items.min(MOST_WAVES * wave_size.lanes());
        if !(1..=most.into()).contains(&launch.group.map(u64::from).iter().product::<u64>()) {
            return Err(LaunchError::Group { group: launch.group, most });
        } else if launch.group_segment_size > limits.lds_size {
            return Err(LaunchError::Lds {
                size: launch.group_segment_size,
                most: limits.lds_size,
            });
        } else if launch.private_segment_size > limits.private_size {
            return Err(LaunchError::Private {
                size: launch.private_segment_size,
                most: limits.private_size,
            });
        } else if wave_size == WaveSize::Wave32 && !launch.target.has(Features::WAVE32) {
            return Err(LaunchError::WaveSize(launch.target));
        }
        let groups = launch.group_counts().map(u64::from).into_iter().try_fold(1, u64::checked_mul);
        let groups = groups.ok_or(LaunchError::Grid(launch.grid))?;
        let scratch_size = launch.private_segment_size * wave_size.lanes();
        Ok(Self {
            launch: launch.clone(),
            groups,
            group_counts: launch.group_counts(),
            lds_size: launch.group_segment_size.next_multiple_of(limits.lds_granule) as usize,
            wave_scratch_size: scratch_size.next_multiple_of(limits.scratch_granule) as usize,
            instruments: Vec::new(),
            serial: fresh_serial(),
        })
    }

    /// Has `instrument` observe each work-group that is started from now on. Hooks are called in
    /// the order in which their instruments were added.
    pub fn add_instrument(&mut self, instrument: Arc<dyn Instrument>) -> Result<(), LaunchError> {
        if self.instruments.len() == MOST_INSTRUMENTS {
            return Err(LaunchError::Instruments);
        }
        self.instruments.push(instrument);
        self.serial = fresh_serial();
        Ok(())
    }

    /// What was launched.
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// How many work-groups there are. They are numbered with x varying fastest.
    pub fn groups(&self) -> u64 {
        self.groups
    }

    /// How many waves a full work-group has.
    pub fn waves_per_group(&self) -> u32 {
        self.launch
            .group
            .map(u32::from)
            .iter()
            .product::<u32>()
            .div_ceil(self.launch.abi.wave_size.lanes())
    }

    #[inline]
    pub(crate) fn position(&self, index: u64) -> Position {
        self.launch.position_among(self.group_counts, index)
    }

    /// The bits of `HW_REG_HW_ID` that name a group's compute unit: CU_ID, then SE_ID, and then
    /// SH_ID.
    pub(crate) fn compute_unit(&self, position: &Position) -> u32 {
        let unit = position.index as u32 % self.launch.compute_units.max(1);
        if self.launch.target.family.is_rdna() {
            // `HW_REG_HW_ID1` names a pair of compute units: WGP_ID, then SA_ID, and then SE_ID.
            return (unit >> 1 & 7) << 10 | (unit >> 4 & 1) << 16 | (unit >> 5 & 7) << 18;
        }
        (unit & 15) << 8 | (unit >> 4 & 3) << 13 | (unit >> 6 & 1) << 12
    }

    /// Sets the initial scalar registers of a wave whose private memory is at `scratch`. That
    /// address becomes the wave's own scratch base, so its scratch wave offset is always zero.
    pub(crate) fn prepare(
        &self,
        wave: &mut Wave,
        position: &Position,
        compute_unit: u32,
        scratch: u64,
    ) {
        let (launch, abi, number) = (&self.launch, &self.launch.abi, wave.number);
        let mut give = |sgpr: Option<u8>, words: u8, value: u64| {
            sgpr.into_iter().for_each(|sgpr| wave.write(sgpr, words, value))
        };
        let resource = scratch_resource(scratch, abi.wave_size);
        give(abi.private_segment_buffer, 2, resource[0]);
        give(abi.private_segment_buffer.map(|first| first.wrapping_add(2)), 2, resource[1]);
        give(abi.dispatch_ptr, 2, launch.packet);
        give(abi.queue_ptr, 2, launch.queue);
        give(abi.kernarg_segment_ptr, 2, launch.kernarg);
        give(abi.dispatch_id, 2, launch.id);
        give(abi.flat_scratch_init, 2, scratch);
        give(abi.private_segment_size, 1, launch.private_segment_size.next_multiple_of(4).into());
        if abi.grid_workgroup_count != [None; 3] {
            let counts = abi.grid_workgroup_count.into_iter().zip(self.group_counts);
            counts.for_each(|(sgpr, count)| give(sgpr, 1, count.into()));
        }
        for axis in 0..3 {
            give(abi.workgroup_id[axis], 1, position.id[axis].into());
        }
        give(abi.workgroup_info, 1, u64::from(number == 0) << 31 | u64::from(position.waves));
        for (index, &word) in (0..abi.kernarg_preload.length).zip(&launch.preloaded) {
            give(abi.kernarg_preload.sgpr.checked_add(index), 1, word.into());
        }
        match launch.target.has(Features::ARCHITECTED_SCRATCH) {
            true => give(Some(Reg::of(Register::FlatScratchLo).scalar_index()), 2, scratch),
            false => give(abi.wavefront_offset, 1, 0),
        }

        let size = abi.wave_size.lanes();
        let lanes = (position.items() - number * size).min(size);
        wave.set_size(abi.wave_size);
        wave.family = launch.target.family;
        wave.set_word(Reg::WAVE_SYNC.scalar_index(), 0);
        wave.set_pair(EXEC, u64::MAX >> (64 - lanes));
        wave.set_word(MODE, abi.mode.0);
        // Waves are assigned to the four SIMDs in rotation.
        let simd = (number % 4) << if wave.family.is_rdna() { 8 } else { 4 };
        wave.set_word(Reg::HW_ID.scalar_index(), compute_unit | simd | (number / 4));
        if launch.target.has(Features::TTMP_IDS) {
            let [x, y, z] = position.id;
            for (ttmp, value) in [(7, z << 16 | y & 0xffff), (8, number << 25), (9, x)] {
                wave.set_word(Reg::of(Register::Ttmp(ttmp)).scalar_index(), value);
            }
        }
    }
}

impl fmt::Debug for Dispatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Dispatch").field("launch", &self.launch).finish_non_exhaustive()
    }
}
