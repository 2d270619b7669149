//! An instruction with its meaning for one lane.
//!
//! A row is assembly with types in place of registers, such as `v_ldexp_f32 =f32, f32, i32`.
//! `=` marks the result. `.lo` and `.hi` name half of a register, whose other half stays as it was.

use std::rc::Rc;

use crate::number::{Kind, Rounding, is_signalling};

/// One lane's operands: as integers `a`, `b` and `c`, and as floats `x`, `y` and `z`.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub(super) a: i128,
    pub(super) b: i128,
    pub(super) c: i128,
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) z: f64,
    /// What the result's register held.
    pub(super) old: u64,
    /// SCC, or the lane's bit of VCC.
    pub(super) flag: bool,
    pub(super) index: usize,
    pub(super) rounding: Rounding,
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    /// Cut to the result's width, unless it is clamped.
    Integer(i128),
    /// Rounded to the result's format. One quiet NaN is as good as another.
    Float(f64),
    /// A float, and how far from it the result may lie.
    Near(f64, f64),
    /// The manual does not say.
    Any,
}

/// A result, and the new SCC or bit of VCC.
pub(super) struct Outcome(pub(super) Option<Value>, pub(super) Option<bool>);

impl From<Value> for Outcome {
    fn from(value: Value) -> Self {
        Self(Some(value), None)
    }
}

impl From<i128> for Outcome {
    fn from(value: i128) -> Self {
        Value::Integer(value).into()
    }
}

impl From<f64> for Outcome {
    fn from(value: f64) -> Self {
        Value::Float(value).into()
    }
}

impl From<bool> for Outcome {
    fn from(flag: bool) -> Self {
        Self(None, Some(flag))
    }
}

impl From<(i128, bool)> for Outcome {
    fn from((value, flag): (i128, bool)) -> Self {
        Self(Some(Value::Integer(value)), Some(flag))
    }
}

impl Value {
    /// The bits that stand for this value: those of `actual`, if they are acceptable.
    pub(super) fn settle(self, kind: Kind, rounding: Rounding, actual: u64) -> u64 {
        let (value, error) = match self {
            Self::Integer(value) => return value as u64,
            Self::Any => return actual,
            Self::Float(value) => (value, -1.0),
            Self::Near(value, error) => (value, error),
        };
        let found = kind.decode(actual);
        let is_quiet = found.is_nan() && !is_signalling(found);
        let acceptable = value.is_nan() && is_quiet || (found - value).abs() <= error;
        if acceptable { actual } else { kind.encode(value, rounding) }
    }
}

/// What a row does besides the usual, and so which further forms it is tried in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trait {
    /// `clamp` saturates its integer result.
    Saturates,
    /// It flushes denormals and scales its result as MODE allows.
    Flushes,
    /// It rounds to nearest in every mode.
    Approximate,
    /// `clamp` on it is refused, as its effect is not documented.
    Wraps,
    /// It works on both halves of its registers.
    Packed,
    /// The upper half of its 16-bit result is not specified.
    LooseTop,
    /// Modifiers mean something else to it.
    Unmodified,
}

#[derive(Clone)]
pub(super) struct Row {
    pub(super) text: String,
    pub(super) traits: Vec<Trait>,
    pub(super) meaning: Rc<dyn Fn(Lane) -> Outcome>,
}

impl Row {
    pub(super) fn with(&mut self, trait_: Trait) -> &mut Self {
        self.traits.push(trait_);
        self
    }

    pub(super) fn has(&self, trait_: Trait) -> bool {
        self.traits.contains(&trait_)
    }
}

#[derive(Default)]
pub(super) struct Rows(pub(super) Vec<Row>);

impl Rows {
    pub(super) fn add<T: Into<Outcome>>(
        &mut self,
        text: impl AsRef<str>,
        meaning: impl Fn(Lane) -> T + 'static,
    ) -> &mut Row {
        let meaning = Rc::new(move |lane| meaning(lane).into());
        self.0.push_mut(Row { text: text.as_ref().into(), traits: Vec::new(), meaning })
    }
}
