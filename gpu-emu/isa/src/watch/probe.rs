//! Following undefined bits through any step, without a rule for each opcode.
//!
//! The step is run several times on a spare wave, each time with other values in the undefined bits.
//! A bit of a result is undefined if it ever differs. So masking, shifting and selecting are followed
//! exactly, and a result that cannot depend on undefined data is never suspected.

use super::Origin;
use super::taint::{Register, Taint, Taints};
use crate::memory::Bus;
use crate::registers::{LANES, Slot, Vector};
use crate::step::{Role, Step};
use crate::wave::{EXEC, M0, SCC, VCC, Wave};

/// What the undefined bits become.
#[derive(Clone, Copy)]
enum Probe {
    Fill(u32),
    /// Differs from register to register.
    Mixed(u32),
    /// What the other operand has, since no guess would find a test for equality.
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

/// What a step may read, likeliest first. Naming too much costs only time.
fn sources(step: &Step) -> impl Iterator<Item = Register> + Clone {
    let named = step.sources.map(Register::Vector).into_iter();
    let named = named.chain(step.scalars.map(|scalar| Register::Scalar(scalar.register)));
    let is_scalar = step.words == 0 && step.sources == [Slot::ZERO; 3];
    let implied = [SCC, VCC, VCC + 1, M0].into_iter().filter(move |_| is_scalar);
    named.clone().chain(named.map(|first| first.word(1))).chain(implied.map(Register::Scalar))
}

fn results(step: &Step) -> impl Iterator<Item = Register> + Clone {
    let (vector, scalar) = (Register::Vector(step.result), Register::Scalar(step.scalar_result));
    let scalars = [scalar, scalar.word(1), Register::Scalar(SCC)];
    (0..step.words.into()).map(move |word| vector.word(word)).chain(scalars)
}

fn read(wave: &Wave, register: Register) -> Vector {
    match register {
        Register::Vector(slot) => wave.vectors[slot],
        Register::Scalar(number) => Vector([wave.word(number); LANES]),
    }
}

fn mirror(wave: &Wave, step: &Step, register: Register) -> Vector {
    for (own, word) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
        if register == Register::Vector(step.sources[own].word(word)) {
            return wave.vectors[step.sources[1 - own].word(word)];
        } else if register == Register::Scalar(step.scalars[own].register).word(word) {
            return Vector([(wave.read(step.scalars[1 - own], 2) >> (32 * word)) as u32; LANES]);
        }
    }
    Vector::ZERO
}

fn prepare(twin: &mut Wave, wave: &Wave, step: &Step, taints: &Taints, probe: Probe) {
    twin.copy_scalars(wave);
    for register in sources(step).chain(results(step)) {
        let mut value = read(wave, register);
        if let Some(Taint { bits, .. }) = taints.get(register) {
            let salt = match register {
                Register::Vector(slot) => slot.index() as u32,
                Register::Scalar(number) => number.into(),
            };
            let filler = match probe {
                Probe::Fill(word) => Vector([word; LANES]),
                Probe::Mixed(word) => {
                    Vector([word.wrapping_mul(salt + 1).rotate_left(salt); LANES])
                }
                Probe::Mirror => mirror(wave, step, register),
            };
            value = Vector::from_fn(|lane| value[lane] & !bits[lane] | filler[lane] & bits[lane]);
        }
        match register {
            Register::Vector(slot) if slot.is_owned() => *twin.vectors.get_mut(slot) = value,
            Register::Vector(_) => {}
            Register::Scalar(number) => twin.set_word(number, value[0]),
        }
    }
}

/// Updates `taints` for a step that is about to run. If undefined data decides where the wave or one
/// of its lanes goes, returns that lane and where the data came from.
pub(super) fn follow(
    taints: &mut Taints,
    twin: &mut Wave,
    wave: &Wave,
    step: &Step,
    bus: &mut Bus<'_>,
) -> Option<(u32, Origin)> {
    let exec = wave.exec();
    let tainted = sources(step).chain(results(step)).filter_map(|register| taints.get(register));
    let active = tainted.clone().find(|taint| taint.lanes() & exec != 0);
    let origin = active.or(tainted.clone().next())?.origin;
    let computed = match step.role {
        Role::Moves => sources(step)
            .take(step.sources.len() + step.scalars.len())
            .filter_map(|register| taints.get(register))
            .fold(0, |lanes, taint| lanes | taint.computed),
        _ => u64::MAX,
    };
    // For each result, its first value and the bits that have differed from that.
    let (mut first, mut seen, mut diverged) = (None, Vec::new(), 0);
    for probe in PROBES {
        prepare(twin, wave, step, taints, probe);
        let outcome = (step.handler.call(twin, step, bus), twin.pair(EXEC));
        let (stop, lanes) = *first.get_or_insert(outcome);
        diverged |= (lanes ^ outcome.1) | if stop == outcome.0 { 0 } else { exec.max(1) };
        for (index, register) in results(step).enumerate() {
            let value = read(twin, register);
            match seen.get_mut(index) {
                None => seen.push((value, Vector::ZERO)),
                Some((first, bits)) => {
                    *bits = Vector::from_fn(|lane| bits[lane] | (first[lane] ^ value[lane]))
                }
            }
        }
    }
    for (index, (register, (_, bits))) in results(step).zip(seen).enumerate() {
        let old = taints.get(register).map_or(Vector::ZERO, |taint| taint.bits);
        let changed = Vector::from_fn(|lane| old[lane] ^ bits[lane]).nonzero();
        let (written, computed) = match register {
            Register::Vector(_) => (exec, computed),
            Register::Scalar(_) => (
                if index == step.words.into() { u64::MAX } else { 0 },
                if computed & exec.max(1) == 0 { 0 } else { u64::MAX },
            ),
        };
        taints.set(register, written | changed, Some(Taint { bits, computed, origin }));
    }
    (diverged != 0).then(|| {
        // One report is enough for the masks that lead into and out of a branch.
        taints.clear_scalars();
        (diverged.trailing_zeros(), origin)
    })
}
