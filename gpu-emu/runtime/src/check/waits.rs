//! The finding for a result that a wave uses before it has waited for it.

use offlane_arch::Counter;
use offlane_check::{Hazard, Location};
use offlane_report::findings::{Finding, Kind};

use super::context::{Site, SourceContext};
use super::language::Language;

impl SourceContext<'_> {
    /// The finding for a missing wait until `counter` is at most `count`. `instructions` has the
    /// text of the instructions at `site` and at `earlier`.
    pub(super) fn missing_wait(
        &self,
        (site, earlier): (Site<'_>, &Location),
        hazard: Hazard,
        (counter, count): (Counter, u8),
        instructions: &[Option<String>; 2],
    ) -> Option<Finding> {
        let is_own = earlier.wave == site.wave;
        let (message, label) = match hazard {
            Hazard::Read(register) => (
                "a register is read before its load has been waited for",
                format!("reads {register}"),
            ),
            Hazard::Overwrite(register) => (
                "a register is overwritten before its load has been waited for",
                format!("writes {register}"),
            ),
            Hazard::Return(register) => (
                "a function returns before its load has been waited for",
                format!("returns with {register} pending"),
            ),
            Hazard::Lds(offset) => (
                "shared memory (LDS) is read before a write to it has been waited for",
                format!("reads at offset {offset}"),
            ),
            _ => return None,
        };
        let mut finding = self.finding(Kind::MissingWait, message, site, &label);
        let [this, that] =
            instructions.each_ref().map(|it| it.as_ref().map(|it| format!("`{it}`")));
        if let Some(this) = this {
            finding.note(format!("the instruction is {this}"));
        }
        let that = that.unwrap_or_else(|| "this write".into());
        let note = match is_own {
            true => format!("on hardware, {that} may not have completed"),
            false => format!("wave {} had not waited for {that} at the last barrier", earlier.wave),
        };
        finding.note_at(note, self.stack(earlier.pc, &[]));
        let family = self.dispatch.launch.target.family;
        finding.help = Some(match self.language(&finding.stack) {
            _ if is_own => format!("put `{}` between the two", counter.wait_for(count, family)),
            language => {
                let instead = match language {
                    _ if counter == Counter::Vm => "",
                    Language::Hip => ", as __syncthreads() does",
                    Language::OpenCl => ", as barrier(CLK_LOCAL_MEM_FENCE) does",
                    Language::Triton => ", as tl.debug_barrier() does",
                    Language::OpenMp { .. } | Language::OpenAcc { .. } => "",
                };
                format!("wait with `{}` before the barrier{instead}", counter.wait_for(0, family))
            }
        });
        Some(finding)
    }
}
