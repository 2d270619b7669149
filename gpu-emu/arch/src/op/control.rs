//! The operations that steer a wave, or reach its state in other ways than through operands.

use super::signature::operations;

operations! {
    /// An operation on the wave as a whole.
    ControlOp:

    s_branch(Field(Label)) [ENDS];
    s_cbranch_scc0(Field(Label)) [READS_SCC];
    s_cbranch_scc1(Field(Label)) [READS_SCC];
    s_cbranch_vccz(Field(Label)) [READS_VCC];
    s_cbranch_vccnz(Field(Label)) [READS_VCC];
    s_cbranch_execz(Field(Label)) [READS_EXEC];
    s_cbranch_execnz(Field(Label)) [READS_EXEC];

    s_getpc_b64() -> B64;
    s_setpc_b64(B64) [ENDS SRC0_IS_REGISTER];
    s_swappc_b64(B64) -> B64 [RESUMES];
    s_call_b64(Field(Label)) -> B64 [RESUMES];
    s_cbranch_g_fork(B64, B64) [RESUMES INDIRECT READS_EXEC WRITES_EXEC READS_MODE WRITES_MODE];
    s_cbranch_i_fork(B64, Field(Label)) [RESUMES INDIRECT READS_EXEC WRITES_EXEC READS_MODE WRITES_MODE];
    s_cbranch_join(B32) [RESUMES INDIRECT SRC0_IS_REGISTER WRITES_EXEC READS_MODE WRITES_MODE];

    s_waitcnt(Field(WaitCnt));
    s_barrier();
    s_sleep(Field(Count));
    s_endpgm(Field(EndCode)) [ENDS];
    s_endpgm_saved() [ENDS];
    s_setkill(Field(Count));
    s_trap(Field(Count));
    s_sendmsg(Field(SendMsg)) [READS_M0];

    s_getreg_b32(Field(HwReg)) -> B32;
    s_setreg_b32(Field(HwReg), B32) [RESUMES];
    s_setreg_imm32_b32(Field(HwReg), Field(Imm32)) [RESUMES];
    s_setvskip(B32, B32) [RESUMES READS_MODE WRITES_MODE];
    s_set_gpr_idx_on(B32, Field(GprIdx)) [RESUMES READS_M0 WRITES_M0 READS_MODE WRITES_MODE];
    s_set_gpr_idx_off() [RESUMES READS_MODE WRITES_MODE];
    s_set_gpr_idx_idx(B32) [READS_M0 WRITES_M0];
    s_set_gpr_idx_mode(Field(GprIdx)) [READS_M0 WRITES_M0];
    s_movrels_b32(B32) -> B32 [INDIRECT READS_M0 SRC0_IS_REGISTER];
    s_movrels_b64(B64) -> B64 [INDIRECT READS_M0 SRC0_IS_REGISTER];
    s_movreld_b32(B32) -> B32 [INDIRECT READS_M0];
    s_movreld_b64(B64) -> B64 [INDIRECT READS_M0];

    s_nop(Field(Count)) [HINT];
    s_wakeup() [HINT];
    s_setprio(Field(Count)) [HINT];
    s_icache_inv() [HINT];
    s_incperflevel(Field(Count)) [HINT];
    s_decperflevel(Field(Count)) [HINT];
    s_ttracedata() [HINT];
    s_cbranch_cdbg(Field(Label)) [HINT];
    v_nop() [HINT];
    v_clrexcp() [HINT];
    ds_nop() [HINT];

    s_sendmsghalt(Field(SendMsg)) [READS_M0];
    s_sethalt(Field(Count));
    s_rfe_b64(B64) [ENDS SRC0_IS_REGISTER];
    s_rfe_restore_b64(B64, B32) [ENDS];

    ds_gws_init(B32) [GDS_ONLY READS_M0];
    ds_gws_barrier(B32) [GDS_ONLY READS_M0];
    ds_gws_sema_p() [GDS_ONLY READS_M0];
    ds_gws_sema_v() [GDS_ONLY READS_M0];
    ds_gws_sema_br(B32) [GDS_ONLY READS_M0];
    ds_gws_sema_release_all() [GDS_ONLY READS_M0];
    ds_ordered_count(B32) -> B32 [GDS_ONLY READS_M0];
}
