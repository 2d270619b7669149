//! The *meaning* of each operation, which is the Rust expression that computes it on every GPU.
//!
//! The meanings are listed in tables, whose rows have the form
//! `operation(sources) -> result { meaning }` and use the types in `types`. A vector meaning is
//! written for one lane, without branches where possible, so that the Rust compiler vectorises it.
//! No meaning may panic.
//!
//! A meaning with costly special cases may be followed by `, usually { .. }`. That is a fast path,
//! which must give either the same bits or a NaN. After a NaN, the full meaning is run.

pub(crate) mod access;
pub(crate) mod compare;
pub(crate) mod control;
mod convert;
pub(crate) mod cross_lane;
mod directed;
mod division;
mod float;
mod half;
pub(crate) mod image;
mod integer;
mod lanewise;
mod maths;
pub(crate) mod matrix;
pub(crate) mod modifiers;
pub(crate) mod moves;
pub(crate) mod narrow;
mod packed;
mod row;
mod scalar;
mod types;
pub(crate) mod wave_sync;

use std::sync::LazyLock;

pub(crate) use division::moderate_exponent;
use offlane_arch::{Rounding, ScalarOp, VectorOp};
use row::Meaning;

use crate::step::Handler;

const VECTOR: &[&[Meaning<VectorOp>]] = &[
    integer::ROWS,
    float::ROWS,
    half::ROWS,
    division::ROWS,
    maths::ROWS,
    convert::ROWS,
    packed::ROWS,
];

pub(crate) fn of_vector(op: VectorOp, rounding: Rounding) -> Option<Handler> {
    static HANDLERS: LazyLock<Vec<Option<Handler>>> = LazyLock::new(|| {
        let mut handlers = vec![None; VectorOp::ALL.len()];
        VECTOR
            .iter()
            .copied()
            .flatten()
            .for_each(|row| handlers[row.op as usize] = Some(row.handler));
        handlers[VectorOp::v_mqsad_u32_u8 as usize] = Some(integer::WIDE_DISTANCES);
        handlers
    });
    if rounding == Rounding::NearestEven { HANDLERS[op as usize] } else { directed::handler(op) }
}

pub(crate) fn of_scalar(op: ScalarOp) -> Option<Handler> {
    scalar::ROWS.iter().find(|row| row.op == op).map(|row| row.handler)
}

#[test]
fn each_operation_has_one_meaning_whose_types_agree_with_its_signature() {
    use offlane_arch::{Properties as P, Signature};

    let typed = P::SETS_FLAG | P::SATURATES | P::READS_SCC | P::READS_EXEC | P::WRITES_EXEC;
    let stated =
        |signature: Signature| Signature { properties: signature.properties & typed, ..signature };
    for &op in VectorOp::ALL.iter().filter(|&&op| op != VectorOp::v_mqsad_u32_u8) {
        let rows = VECTOR.iter().copied().flatten().filter(|row| row.op == op);
        assert_eq!(
            Vec::from_iter(rows.map(|row| row.signature)),
            [stated(op.signature())],
            "{op:?}"
        );
    }
    for &op in ScalarOp::ALL {
        let rows = scalar::ROWS.iter().filter(|row| row.op == op);
        assert_eq!(
            Vec::from_iter(rows.map(|row| row.signature)),
            [stated(op.signature())],
            "{op:?}"
        );
    }
}
