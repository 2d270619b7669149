//! The operations that control a wave's flow, or that access its state other than through operands.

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

    s_waitcnt(Field(WaitCnt)) [WAITS];
    s_waitcnt_vmcnt(B32, Field(Uimm16)) [WAITS];
    s_waitcnt_vscnt(B32, Field(Uimm16)) [WAITS];
    s_waitcnt_expcnt(B32, Field(Uimm16)) [WAITS];
    s_waitcnt_lgkmcnt(B32, Field(Uimm16)) [WAITS];
    s_wait_loadcnt(Field(Uimm16)) [WAITS];
    s_wait_storecnt(Field(Uimm16)) [WAITS];
    s_wait_expcnt(Field(Uimm16)) [WAITS];
    s_wait_dscnt(Field(Uimm16)) [WAITS];
    s_wait_kmcnt(Field(Uimm16)) [WAITS];
    s_wait_samplecnt(Field(Uimm16)) [WAITS];
    s_wait_loadcnt_dscnt(Field(Uimm16)) [WAITS];
    s_wait_storecnt_dscnt(Field(Uimm16)) [WAITS];
    s_wait_idle() [WAITS];
    s_barrier_signal(B32);
    s_barrier_signal_isfirst(B32) [SETS_FLAG];
    s_barrier_wait(Field(Count));
    s_sleep_var(B32);
    s_barrier();
    s_sleep(Field(Count));
    s_endpgm(Field(EndCode)) [ENDS];
    s_endpgm_saved() [ENDS];
    s_setkill(Field(Count));
    s_trap(Field(Count));
    s_sendmsg(Field(SendMsg)) [READS_M0];
    s_sendmsg_rtn_b32(Field(SendMsg)) -> B32;
    s_sendmsg_rtn_b64(Field(SendMsg)) -> B64;
    s_round_mode(Field(Uimm16)) [RESUMES READS_MODE WRITES_MODE];
    s_denorm_mode(Field(Count)) [RESUMES READS_MODE WRITES_MODE];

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
    s_movrelsd_2_b32(B32) -> B32 [INDIRECT READS_M0];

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
    s_clause(Field(Uimm16)) [HINT];
    s_version(Field(Version)) [HINT];
    s_waitcnt_depctr(Field(DepCtr)) [HINT];
    s_delay_alu(Field(Delay)) [HINT];

    s_sendmsghalt(Field(SendMsg)) [READS_M0];
    s_sethalt(Field(Count));
    s_code_end() [ENDS];
    s_subvector_loop_begin(Field(Label)) -> B32;
    s_subvector_loop_end(Field(Label)) -> B32;
    s_get_barrier_state(B32) -> B32;
    s_barrier_init(B32);
    s_barrier_join(B32);
    s_barrier_leave();
    s_alloc_vgpr(B32);
    s_rfe_b64(B64) [ENDS SRC0_IS_REGISTER];
    s_rfe_restore_b64(B64, B32) [ENDS];

    ds_gws_init(B32) [GDS_ONLY READS_M0];
    ds_gws_barrier(B32) [GDS_ONLY READS_M0 RESUMES];
    ds_gws_sema_p() [GDS_ONLY READS_M0];
    ds_gws_sema_v() [GDS_ONLY READS_M0];
    ds_gws_sema_br(B32) [GDS_ONLY READS_M0];
    ds_gws_sema_release_all() [GDS_ONLY READS_M0];
    ds_ordered_count(B32) -> B32 [GDS_ONLY READS_M0];
}
