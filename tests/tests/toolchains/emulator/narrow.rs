//! Every conversion to and from the narrow floats, against a search among all the numbers of the format.

use fastrand::Rng;
use offlane_arch::{Conversion, Instruction, NumberFormat, Op, Target, decode};

use super::registers::{Registers, Wave};

const FIRST: usize = 0;
const SECOND: usize = 16;
const SEED: usize = 62;
const SCALE: usize = 63;
/// The widest result overwrites its own source.
const RESULT: usize = 30;

/// The finite magnitudes of a format, in the order of their codes.
fn magnitudes(format: NumberFormat) -> Vec<f64> {
    use NumberFormat::*;
    let (fraction_bits, least_exponent, greatest) = match format {
        F16 => (10, -24, 65504.0),
        Bf16 => (7, -133, f64::from(f32::from_bits(0x7f7f_0000))),
        Fp8 => (3, -9, 448.0),
        Fp8Fnuz => (3, -10, 240.0),
        Bf8 => (2, -16, 57344.0),
        Bf8Fnuz => (2, -17, 57344.0),
        Fp6 => (3, -3, 7.5),
        Bf6 => (2, -4, 28.0),
        Fp4 => (1, -1, 6.0),
        _ => return Vec::new(),
    };
    let steps =
        (0..).map(|code: i32| 2f64.powi(least_exponent + ((code >> fraction_bits) - 1).max(0)));
    let sums = steps.scan(0.0, |sum, step| Some(std::mem::replace(sum, *sum + step)));
    sums.take_while(|&it| it <= greatest).collect()
}

struct Format(NumberFormat, Vec<f64>);

impl Format {
    fn new(format: NumberFormat) -> Self {
        Self(format, magnitudes(format))
    }

    fn sign(&self) -> u64 {
        1 << (self.0.bits() - 1)
    }

    fn value(&self, bits: u64) -> f64 {
        use NumberFormat::*;
        let size = (bits % self.sign()) as usize;
        let magnitude = match (self.0, self.1.get(size)) {
            (F32, _) => return f32::from_bits(bits as u32).into(),
            (Fp8Fnuz | Bf8Fnuz, _) if bits == self.sign() => f64::NAN,
            (_, Some(&finite)) => finite,
            (F16 | Bf16 | Bf8, None) if size == self.1.len() => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits < self.sign() { magnitude } else { -magnitude }
    }

    /// What `number` may become. Only stochastic rounding has a choice.
    fn roundings(&self, number: f64, is_stochastic: bool, saturates: bool) -> Vec<f64> {
        use NumberFormat::*;
        let &[.., before, greatest] = &self.1[..] else { return vec![(number as f32).into()] };
        let beyond = match self.0 {
            Fp6 | Bf6 | Fp4 => greatest,
            _ if saturates && (number.is_finite() || self.0.bits() == 8) => greatest,
            F16 | Bf16 | Bf8 => f64::INFINITY,
            _ => f64::NAN,
        };
        if number.is_nan() {
            return vec![if self.0.bits() < 8 { greatest.copysign(number) } else { number }];
        }
        let below = self.1.partition_point(|&it| it <= number.abs()) - 1;
        let (low, high) =
            (self.1[below], *self.1.get(below + 1).unwrap_or(&(2.0 * greatest - before)));
        let (rest, up) = (number.abs() - low, if high > greatest { beyond } else { high });
        let choices = match is_stochastic && rest > 0.0 && number.abs() < high {
            true => vec![low, up],
            false if 2.0 * rest > high - low || 2.0 * rest == high - low && below % 2 == 1 => {
                vec![up]
            }
            false => vec![low],
        };
        choices.into_iter().map(|it| it.copysign(number)).collect()
    }
}

/// The instruction's text. It takes the last part of its source, and fills the last of its destination.
fn text(instruction: &Instruction, op: Conversion) -> String {
    let range =
        |first: usize, bits: u32| format!("v[{first}:{}]", first + (bits as usize - 1) / 32);
    let mut operands = vec![range(RESULT, op.result_bits()), range(FIRST, op.source_bits())];
    operands.extend(op.is_interleaved.then(|| range(SECOND, op.source_bits())));
    operands.extend(op.is_stochastic.then(|| format!("v{SEED}")));
    operands.extend(op.is_scaled.then(|| format!("v{SCALE}")));
    let (from, to) = (op.source_bits(), op.result_bits());
    let mut op_sel = vec![from <= 16, from == 8, false];
    op_sel.truncate(operands.len() - 1);
    if to == 8 {
        op_sel.resize(2, false);
        op_sel.push(true);
    }
    op_sel.push(to <= 16);
    let modifier = match from {
        _ if op_sel.len() == 2 => {
            format!("src0_sel:{}", if from == 8 { "BYTE_3" } else { "WORD_1" })
        }
        _ if op_sel.contains(&true) => {
            format!("op_sel:{:?}", Vec::from_iter(op_sel.into_iter().map(u8::from)))
        }
        _ => String::new(),
    };
    format!("{} {} {modifier}", instruction.mnemonic(), operands.join(", "))
}

fn assert_converts(wave: &Wave, case: usize, op: Conversion, saturates: bool, text: &str) {
    let (from, to, random) =
        (Format::new(op.from), Format::new(op.to), &mut Rng::with_seed(case as u64));
    // The elements that the chosen part of a register comes after.
    let skipped = |all: u32, each: u32| (32_u32.saturating_sub(all) / each) as usize;
    let source = |index: usize| match op.is_interleaved {
        true => ([FIRST, SECOND][index % 2], index / 2),
        false => (FIRST, skipped(op.source_bits(), op.from.bits()) + index),
    };
    let mut before = Registers::noise(random);
    for lane in 0..64 {
        let scale = if op.is_scaled { random.i32(-3..4) } else { 0 };
        before.set(SCALE, lane, 32, 0, (1.5 * 2f32.powi(scale)).to_bits().into());
        // Floats lie on, between and beyond the numbers of the narrower format.
        for index in (0..op.count.into()).filter(|_| op.from == NumberFormat::F32 && lane % 8 != 0)
        {
            let at = random.usize(1..to.1.len());
            let share = f64::from(random.i8(0..7)) / 4.0;
            let number = (to.1[at] + share * (to.1[at] - to.1[at - 1])) * 2f64.powi(scale);
            let (first, at) = source(index);
            before.set(
                first,
                lane,
                32,
                at,
                (if random.bool() { number } else { -number } as f32).to_bits().into(),
            );
        }
    }
    let [after, ..] = wave.run(case, &before, u64::MAX);
    let mut expected = before.clone();
    for (lane, index) in (0..64).flat_map(|lane| (0..op.count.into()).map(move |it| (lane, it))) {
        let scale = f64::from(f32::from_bits(before.0[SCALE][lane])) / 1.5;
        let (first, at) = source(index);
        let number = from.value(before.get(first, lane, op.from.bits(), at));
        let scaled = (if op.to.bits() < op.from.bits() { number / scale } else { number * scale })
            .copysign(number);
        let at = skipped(op.result_bits(), op.to.bits()) + index;
        let bits = after.get(RESULT, lane, op.to.bits(), at);
        let (actual, allowed) = (to.value(bits), to.roundings(scaled, op.is_stochastic, saturates));
        let is_right = allowed.iter().any(|&it| it == actual || it.is_nan() && actual.is_nan());
        assert!(is_right, "`{text}` makes {scaled} {actual}, not {allowed:?}");
        expected.set(RESULT, lane, op.to.bits(), at, bits);
    }
    super::registers::assert_same(&after, &expected, text);
}

#[test]
fn each_gives_the_nearest_number_or_with_a_seed_a_neighbour() {
    for (target, count) in
        [("gfx942", 8), ("gfx950", 59)].map(|(name, count)| (Target::named(name).unwrap(), count))
    {
        let encodings = (0x140..0x380).map(|number: u32| {
            [0x100, 0x2_0100, 0x402_0100]
                .map(|it| [0xd000_0000 | number << 16, it].map(u32::to_le_bytes))
        });
        let instructions = encodings
            .filter_map(|forms| forms.iter().find_map(|it| decode(it.as_flattened(), target).ok()));
        let mut cases = Vec::new();
        for instruction in instructions {
            let Op::Convert(mut op) = instruction.op() else { continue };
            (op.from, op.to) = (op.from.on(target), op.to.on(target));
            for saturates in [false, true] {
                let mode = format!(
                    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), {}",
                    u8::from(saturates)
                );
                cases.push((format!("{mode}\n{}", text(&instruction, op)), op, saturates));
            }
        }
        assert_eq!(cases.len(), 2 * count);
        let wave = Wave::new(target, cases.iter().map(|it| &*it.0));
        cases.iter().enumerate().for_each(|(case, (text, op, saturates))| {
            assert_converts(&wave, case, *op, *saturates, text)
        });
    }
}

#[test]
fn stochastic_rounding_goes_up_as_often_as_the_number_is_near() {
    let wave =
        Wave::new(Target::named("gfx950").unwrap(), ["v_cvt_sr_fp8_f32 v2, v0, v1"].into_iter());
    let mut registers = Registers::noise(&mut Rng::with_seed(0));
    // A quarter of the way from 1 to 1.125, with seeds that are evenly spread.
    (registers.0[0], registers.0[1]) =
        ([1.031_25_f32.to_bits(); 64], std::array::from_fn(|lane| (lane as u32) << 26));
    let [after, ..] = wave.run(0, &registers, u64::MAX);
    assert_eq!(
        after.0[2].map(|it| it as u8),
        std::array::from_fn(|lane| if lane < 48 { 0x38 } else { 0x39 })
    );
}
