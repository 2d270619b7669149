//! RDNA's instructions, in waves of 64. The compiled programs run waves of 32.

mod arithmetic;
mod coverage;
mod lanes;
mod memory;

use std::rc::Rc;

use super::form::{Form, Rest};
use super::row::Rows;
use super::wave::Wave;
use super::{Cases, FEW, Family, Space, assemblable, float, integer, scalar};

/// What has a meaning that gfx9 lacks.
pub(super) const ADDED: [Family; 3] = [
    ("gfx1030", |cases| [lanes::cases, memory::cases].into_iter().for_each(|add| add(cases))),
    ("gfx1151", added),
    ("gfx1201", added),
];

pub(super) const KEPT: [Family; 3] = [("gfx1030", kept), ("gfx1151", kept), ("gfx1201", kept)];

fn added(cases: &mut Cases) {
    let rows = arithmetic::rows(cases.generation());
    cases.add_known(rows, usize::MAX);
    [arithmetic::cases, lanes::cases, memory::cases].into_iter().for_each(|add| add(cases));
}

/// The assembler still knows gfx9's names, so gfx9's rows show that each number has the right operation.
fn kept(cases: &mut Cases) {
    for mut rows in [integer::rows(), float::rows(), float::comparisons(), scalar::rows()] {
        // gfx12 treats a signalling NaN in another way here, and has rows of its own.
        let orders = |text: &str| {
            ["_min", "_max", "_med"].iter().any(|it| text.contains(it)) && text.contains("=f")
        };
        rows.0.retain(|row| cases.generation() < 12 || !orders(&row.text));
        // From gfx11 on, these names stand for the opcodes whose modifiers give the signs.
        let is_signed_dot =
            |text: &str| text.starts_with("v_dot4_i32") || text.starts_with("v_dot8_i32");
        rows.0.retain(|row| cases.generation() < 11 || !is_signed_dot(&row.text));
        for row in rows.0.iter_mut().filter(|row| row.text.starts_with("v_cmpx")) {
            row.text = row.text.replace(" vcc,", "");
        }
        let before = cases.list.len();
        cases.add_known(rows, FEW / 2);
        assert!(
            cases.list.len() > before + 60,
            "only {} rows are known",
            cases.list.len() - before
        );
    }
}

impl Cases {
    /// 10, 11 or 12.
    fn generation(&self) -> u8 {
        self.architecture[3..5].parse().unwrap()
    }

    /// Adds those rows that the assembler knows, each on at most `count` waves.
    fn add_known(&mut self, rows: Rows, count: usize) {
        let mut inputs = std::collections::HashMap::new();
        for mut form in
            assemblable(rows.0.into_iter().map(Form::plain).collect(), self.architecture)
        {
            // A result of 16 bits leaves the rest of a vector register alone.
            let is_vector = !form.is_scalar();
            if let Some(result) =
                form.passes[0].result.as_mut().filter(|it| is_vector && it.kind.bits() == 16)
            {
                result.rest = Rest::Preserved;
            }
            let waves: &Rc<[Wave]> = inputs.entry((form.kinds(), is_vector)).or_insert_with(|| {
                let make = if is_vector { Wave::for_vectors } else { Wave::for_scalars };
                let all = make(form.kinds(), &mut self.random);
                let count = if is_vector { count } else { count.saturating_mul(8) };
                self.random
                    .choose_multiple(&all, count.min(all.len()))
                    .into_iter()
                    .copied()
                    .collect()
            });
            self.add_with(form.assembly(), Space::Global, waves.clone(), move |wave, actual| {
                form.apply(wave, actual)
            });
        }
    }

    /// Adds a case in which each active lane computes v6 from the wave as it was.
    fn add_lanewise(
        &mut self,
        text: impl Into<String>,
        meaning: impl Fn(&Wave, usize) -> u32 + 'static,
    ) {
        self.add(text, move |wave| {
            let before = *wave;
            before.lanes().into_iter().for_each(|lane| wave.v[6][lane] = meaning(&before, lane));
        });
    }
}
