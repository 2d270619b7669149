//! Tracks undefined bits through any operation, without a rule for each operation.
//!
//! The operation is run several times on spare registers. Each run is a *probe*, and has other
//! values in the undefined bits. A bit of a result is undefined if it differs between the probes.
//! So masking, shifting and selecting are tracked exactly, and a result that cannot depend on
//! undefined data is never tainted.

use std::cell::RefCell;

use offlane_isa::ir::{Operation, Reg, Value};
use offlane_isa::{Context, DryRun, FaultKind, LANES, Vector};

use super::taint::{Taint, Taints};
use crate::problem::Origin;

/// The values that one probe gives to the undefined bits.
#[derive(Clone, Copy)]
enum Probe {
    Fill(u32),
    /// A value that differs from register to register.
    Mixed(u32),
    /// The value of the other operand, since no fixed value would make a test for equality succeed.
    Mirror,
}

const PROBES: [Probe; 7] = [
    Probe::Fill(0),
    Probe::Fill(u32::MAX),
    Probe::Fill(0x7f7f_7f7f),
    Probe::Fill(0x3fc0_0001),
    Probe::Mixed(0x9e37_79b9),
    Probe::Mixed(0xc2b2_ae35),
    Probe::Mirror,
];

thread_local!(static SPARE: RefCell<Option<DryRun>> = const { RefCell::new(None) });

/// Updates `taints` for an operation that is about to run. If undefined data decides a branch or
/// which lanes run, returns the affected lanes and the data's origin.
pub(super) fn propagate(
    taints: &mut Taints,
    wave: &Context<'_>,
    operation: &Operation,
) -> Result<Option<(u64, Origin)>, FaultKind> {
    let (exec, sources, results) = (wave.exec(), operation.sources(), operation.results());
    let mut tainted = regs(&sources).chain(regs(&results)).filter_map(|reg| taints.get(reg));
    let active = tainted.clone().find(|taint| taint.lanes() & exec != 0);
    let Some(&Taint { origin, .. }) = active.or_else(|| tainted.next()) else { return Ok(None) };
    let computed = match operation.only_moves() {
        true => regs(&sources)
            .filter_map(|reg| taints.get(reg))
            .fold(0, |lanes, it| lanes | it.computed),
        false => u64::MAX,
    };
    let (differences, diverged) = SPARE.with_borrow_mut(|spare| {
        let spare = match spare {
            Some(spare) => spare,
            None => spare.insert(DryRun::new()?),
        };
        Ok(try_each_probe(spare, taints, wave, &sources, &results))
    })?;
    for (reg, differing) in regs(&results).zip(differences) {
        // Ignore the inactive lanes of a temporary, and the lanes that the wave lacks, because they
        // hold arbitrary values.
        let mut bits = Vector::ZERO;
        let meaningful = if reg.is_temporary() { exec } else { wave.size().all_lanes() };
        bits.blend(&differing, if reg.is_vector() { meaningful } else { u64::MAX });
        let old = taints.get(reg).map_or(Vector::ZERO, |taint| taint.bits);
        let (written, computed) = match reg.is_vector() {
            true => (exec | Vector::from_fn(|lane| old[lane] ^ bits[lane]).nonzero(), computed),
            false => (u64::MAX, if computed & exec.max(1) == 0 { 0 } else { u64::MAX }),
        };
        taints.set(reg, written, Some(Taint { bits, computed, origin }));
    }
    Ok((diverged != 0).then(|| {
        // Clear the taint of the masks that lead into and out of the branch, so that it is reported
        // only once.
        taints.clear(|reg| !reg.is_vector());
        (diverged, origin)
    }))
}

pub(super) fn regs(values: &[Value]) -> impl Iterator<Item = Reg> + Clone {
    values.iter().flat_map(|value| value.regs())
}

/// Returns the bits of each result that differ between the probes, and the lanes whose control flow
/// differs.
fn try_each_probe(
    spare: &mut DryRun,
    taints: &Taints,
    wave: &Context<'_>,
    sources: &[Value],
    results: &[Value],
) -> (Vec<Vector>, u64) {
    let (mut first, mut differences, mut diverged) =
        (None, vec![Vector::ZERO; regs(results).count()], 0);
    for probe in PROBES {
        spare.copy_scalars(wave);
        for reg in regs(sources).chain(regs(results)) {
            let mut value = wave.reg(reg);
            if let Some(Taint { bits, .. }) = taints.get(reg) {
                let filler = filler(probe, reg, wave, sources);
                value =
                    Vector::from_fn(|lane| value[lane] & !bits[lane] | filler[lane] & bits[lane]);
            }
            spare.set(reg, &value);
        }
        let (goes_on, exec) = (wave.dry_run(spare), spare.exec());
        let (went_on, lanes, values) = first.get_or_insert_with(|| {
            (goes_on, exec, Vec::from_iter(regs(results).map(|it| spare.get(it))))
        });
        diverged |= (*lanes ^ exec) | if *went_on == goes_on { 0 } else { wave.exec().max(1) };
        for ((reg, first), bits) in regs(results).zip(values).zip(&mut differences) {
            let value = spare.get(reg);
            *bits = Vector::from_fn(|lane| bits[lane] | (first[lane] ^ value[lane]));
        }
    }
    (differences, diverged)
}

fn filler(probe: Probe, reg: Reg, wave: &Context<'_>, sources: &[Value]) -> Vector {
    let salt = reg.index() as u32;
    match probe {
        Probe::Fill(word) => Vector([word; LANES]),
        Probe::Mixed(word) => Vector([word.wrapping_mul(salt + 1).rotate_left(salt); LANES]),
        Probe::Mirror => {
            let mut places = [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter();
            let place = places.find(|&(own, word)| sources[own].part(word, 1).first() == Some(reg));
            let other = place
                .map_or(Vector::ZERO, |(own, word)| wave.value(sources[1 - own].part(word, 1)));
            let first_active = other[wave.exec().trailing_zeros() as usize % LANES];
            if reg.is_vector() { other } else { Vector([first_active; LANES]) }
        }
    }
}
