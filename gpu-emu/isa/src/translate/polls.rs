//! Finding the loads that wait for another wave.
//!
//! Within a work-group, an atomic or volatile load is an ordinary instruction. But a compiler would
//! have hoisted an ordinary load out of a loop that stores nothing and keeps its address.

use crate::AccessKind;
use crate::memory::Space;
use crate::step::{Role, Step};

/// A loop of more steps than this does more than wait.
const LONGEST_LOOP: usize = 48;

/// `branches` are the indices of the steps that branch.
pub(super) fn mark(steps: &mut [Step], branches: impl Iterator<Item = usize>) {
    for last in branches {
        let first = steps[last].immediate as usize;
        let Some(body) = steps.get_mut(first..last).filter(|body| body.len() <= LONGEST_LOOP)
        else {
            continue;
        };
        if body.iter().any(|step| step.role == Role::Accesses(AccessKind::Store)) {
            continue;
        }
        for index in 0..body.len() {
            let load = &body[index];
            if load.role == Role::Accesses(AccessKind::Load)
                && load.space != Space::Scalar
                && !body.iter().any(|step| moves_address(step, load))
            {
                body[index].role = Role::Accesses(AccessKind::Poll);
            }
        }
    }
}

fn moves_address(step: &Step, load: &Step) -> bool {
    (0..step.words.into()).any(|word| step.result.word(word) == load.sources[0])
        || load.scalars.iter().any(|scalar| scalar.register == step.scalar_result)
}
