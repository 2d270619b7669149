//! What is not emulated ends the dispatch with a report that names it, and is never skipped.

use offlane_tests::{assert_contains, isolated};

use super::Cases;
use crate::gpus;

/// Each with what its report must say.
const REFUSED: [(&str, &str); 14] = [
    (".long 0xbf9f0000", "00 00 9f bf are no instruction of gfx906"),
    ("image_atomic_add v0, v4, s[0:7] dmask:1", "a graphics instruction"),
    ("image_sample_c v0, v[4:5], s[0:7], s[8:11] dmask:1", "a graphics instruction"),
    ("buffer_load_format_x v[0:1], off, s[32:35], 0 tfe", "a graphics instruction"),
    ("ds_add_u32 v0, v1 gds", "`ds_add_u32 v0, v1 gds` needs the global data share"),
    ("ds_gws_sema_v gds", "needs the global data share"),
    ("ds_gws_barrier v0 gds", "needs a cooperative launch"),
    ("s_sethalt 1", "needs a debugger"),
    ("s_rfe_b64 s[0:1]", "needs a trap handler"),
    ("s_sendmsg sendmsg(MSG_GS_DONE, GS_OP_NOP)", "needs the graphics pipeline"),
    ("v_pk_mul_lo_u16 v0, v1, v2 clamp", "needs a meaning for `clamp`"),
    ("v_qsad_pk_u16_u8 v[6:7], v[0:1], v2, v[4:5] clamp", "needs a meaning for `clamp`"),
    ("s_set_gpr_idx_on 1, 1\nv_readlane_b32 s0, v0, 3", "needs indexing of its registers"),
    ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1\nv_exp_f16 v0, v1", "FP16_OVFL"),
];

#[test]
fn each_is_reported_with_its_address() {
    isolated(&format!("{} exec", gpus()), || {
        let add = |cases: &mut Cases| REFUSED.iter().for_each(|it| cases.add(it.0, |_| {}));
        let cases = Cases::new(("gfx906", add), 0);
        let program = cases.load();
        for (index, (case, (text, reason))) in cases.list.iter().zip(REFUSED).enumerate() {
            let Err(report) = case.run(&*program, index) else { panic!("`{text}` has run") };
            assert_contains(&report, &[reason, "address 0x"]);
        }
    });
}
