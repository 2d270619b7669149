//! A wave's vector registers. They use register renaming, so that a result never overwrites its own
//! sources.
//!
//! A handler reads any slots, and writes its result to *spare* registers. It then *commits* the
//! result, which swaps the pointers of a spare and the destination if all lanes are active, and
//! otherwise blends the active lanes into the destination. No handler therefore needs a masked
//! variant.
//!
//! Invariant: the spares and the first `OWNED` entries of the table point to distinct vectors in
//! the file's own mapping. The other entries point to constants, and are never written or swapped.

#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr::NonNull;

use memmap2::MmapMut;
use offlane_arch::Register;

use super::slot::{CONSTANT_VECTORS, OWNED, SLOTS, Slot};
use crate::cpu::Cpu;
use crate::fault::FaultKind;
use crate::ir::Reg;
use crate::lanes::Vector;

/// The most words that a result can have.
const SPARES: usize = 32;

/// The bytes in which compiled code keeps its own values.
pub(crate) const WORKSPACE_SIZE: usize = 48 << 10;

pub(crate) struct VectorFile {
    /// A bit for each lane that the wave has.
    pub(super) all_lanes: u64,
    spares: [NonNull<Vector>; SPARES],
    pub(super) table: Table,
    /// A commit preserves the inactive lanes only of the slots below this index.
    first_unkept: usize,
    workspace: NonNull<Vector>,
    _storage: MmapMut,
}

// SAFETY: the pointers lead only to the file's own mapping and to immutable statics.
unsafe impl Send for VectorFile {}

/// Read access to the slots.
#[repr(transparent)]
pub(crate) struct Table([NonNull<Vector>; SLOTS]);

impl std::ops::Index<Slot> for Table {
    type Output = Vector;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Vector {
        // SAFETY: every entry is valid, and writing one needs `&mut` to the file that has this
        // table.
        unsafe { self.0[slot.index()].as_ref() }
    }
}

/// Where a handler puts the words of its result.
pub(crate) type Spares<'a, const WORDS: usize = 4> = [&'a mut Vector; WORDS];

impl VectorFile {
    /// Creates the registers of the wave with this number. They are in an anonymous mapping, so
    /// registers that a kernel never uses take no memory.
    pub(super) fn new(wave: u32) -> Result<Self, FaultKind> {
        // Start each wave at another offset in its page. Otherwise the same register of all waves
        // would fall into one set of the CPU's cache.
        let gap = wave as usize * 10 * align_of::<Vector>() % 4096;
        let size = gap + (OWNED + SPARES) * size_of::<Vector>() + WORKSPACE_SIZE;
        let mut storage = MmapMut::map_anon(size).map_err(|_| FaultKind::OutOfMemory { size })?;
        let vectors: &mut [Vector] = bytemuck::cast_slice_mut(&mut storage[gap..]);
        let (vectors, workspace) = vectors.split_at_mut(OWNED + SPARES);
        let workspace = NonNull::from(workspace).cast();
        let constants = CONSTANT_VECTORS.iter().cycle().map(NonNull::from);
        let mut pointers = vectors.iter_mut().map(NonNull::from).chain(constants);
        let mut next = |_| pointers.next().expect("a vector for each spare and slot");
        let (mut spares, table) =
            (std::array::from_fn(&mut next), Table(std::array::from_fn(next)));
        // The spares that are used most then share a page with the first registers.
        spares.reverse();
        let (all_lanes, first_unkept) = (u64::MAX, Register::VECTORS);
        Ok(Self { all_lanes, spares, table, first_unkept, workspace, _storage: storage })
    }

    #[inline(always)]
    pub(crate) fn workspace(&mut self) -> *mut Vector {
        self.workspace.as_ptr()
    }

    /// Sets whether a commit preserves the inactive lanes of a temporary, as it always does for a
    /// register.
    pub(crate) fn keep_inactive_temporaries(&mut self, keeps: bool) {
        self.first_unkept = if keeps { Reg::VECTORS } else { Register::VECTORS };
    }

    /// The slots, and the first `WORDS` spares.
    #[inline(always)]
    pub(crate) fn split<const WORDS: usize>(&mut self) -> (&Table, Spares<'_, WORDS>) {
        const { assert!(WORDS <= SPARES) };
        // SAFETY: the spares are distinct from each other and from the table, and `self` is
        // borrowed.
        let spare = |index: usize| unsafe { &mut *self.spares[index].as_ptr() };
        (&self.table, std::array::from_fn(spare))
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, slot: Slot) -> &mut Vector {
        // SAFETY: an owned entry is the only pointer to its vector, and `self` is borrowed.
        unsafe { self.table.0[..OWNED][slot.index()].as_mut() }
    }

    /// Moves `lanes` of the first `words` spares to `dst`. If `dst` is a temporary, its other lanes
    /// are unspecified afterwards.
    #[inline(always)]
    pub(crate) fn commit(&mut self, cpu: impl Cpu, dst: Slot, words: usize, lanes: u64) {
        if lanes == self.all_lanes || dst.index() >= self.first_unkept {
            let owned = &mut self.table.0[..OWNED][dst.index()..][..words];
            for (entry, spare) in owned.iter_mut().zip(&mut self.spares) {
                std::mem::swap(entry, spare);
            }
        } else {
            self.blend(cpu, dst, words, lanes);
        }
    }

    #[inline(always)]
    fn blend(&mut self, cpu: impl Cpu, dst: Slot, words: usize, lanes: u64) {
        for word in 0..words {
            // SAFETY: a spare is distinct from every register, and `self` is borrowed.
            let spare = unsafe { self.spares[word].as_ref() };
            let register = self.get_mut(dst.word(word));
            cpu.out_of_line(
                #[inline(always)]
                move || register.blend(spare, lanes),
            );
        }
    }
}

impl Deref for VectorFile {
    type Target = Table;

    #[inline(always)]
    fn deref(&self) -> &Table {
        &self.table
    }
}

#[test]
fn a_result_of_32_words_reaches_the_last_registers_in_the_active_lanes() {
    use offlane_arch::Register::Agpr;

    use crate::cpu::Portable;

    let (mut file, first) = (VectorFile::new(1).unwrap(), Slot::of(Reg::of(Agpr(224))));
    for (lanes, base) in [(u64::MAX, 100), (0b10, 200)] {
        for (spare, word) in file.split::<32>().1.into_iter().zip(base..) {
            *spare = Vector([word; _]);
        }
        file.commit(Portable, first, 32, lanes);
    }
    assert_eq!(file[first][..3], [100, 200, 100]);
    assert_eq!(file[Slot::of(Reg::of(Agpr(255)))][..3], [131, 231, 131]);
}
