//! What changes EXEC or the mode, reaches registers by number, jumps, or does nothing that shows.

use super::Cases;
use super::scalar::{LOGIC, Logic};
use super::wave::{EXEC, M0, RESULT, SCC, VCC, Wave};

pub(super) fn cases(cases: &mut Cases) {
    for family in [masks, branches, forks, special_registers, idlers] {
        family(cases);
    }
}

fn masks(cases: &mut Cases) {
    let negating_the_source: [Logic; 2] = [("andn1", |a, b| !a & b), ("orn1", |a, b| !a | b)];
    for (name, logic) in LOGIC.into_iter().chain(negating_the_source) {
        let forms = if name.starts_with("andn") { &["save", "wr"][..] } else { &["save"] };
        for &form in forms {
            cases.add(format!("s_{name}_{form}exec_b64 s[0:1], s[0:1]"), move |wave| {
                let old = wave.scalar(EXEC);
                let new = logic(wave.scalar(0).into(), old.into()) as u64;
                wave.set_scalar(0, 64, if form == "save" { old } else { new });
                wave.set_scalar(EXEC, 64, new);
                wave.s[SCC] = u32::from(new != 0);
            });
        }
    }
}

fn branches(cases: &mut Cases) {
    let flags = [
        ("scc", ["scc0", "scc1"], (|wave| wave.s[SCC] == 1) as fn(&Wave) -> bool),
        ("vccz", ["vccnz", "vccz"], |wave| wave.scalar(VCC) == 0),
        ("execz", ["execnz", "execz"], |wave| wave.scalar(EXEC) == 0),
    ];
    // VCC is zero often enough only when it is made from EXEC.
    let prepare = |wave: &mut Wave| wave.set_scalar(VCC, 64, wave.scalar(EXEC));
    for (flag, names, is_set) in flags {
        cases.add(format!("s_mov_b64 vcc, exec\ns_mov_b32 s6, src_{flag}"), move |wave| {
            prepare(wave);
            wave.s[RESULT] = is_set(wave).into();
        });
        for (name, jumps_if) in names.into_iter().zip([false, true]) {
            let text = format!("s_mov_b64 vcc, exec\ns_cbranch_{name} 1f\ns_mov_b32 s6, 5\n1:");
            cases.add(text, move |wave| {
                prepare(wave);
                wave.s[RESULT] = if is_set(wave) == jumps_if { wave.s[RESULT] } else { 5 };
            });
        }
    }
    // No debugger is attached.
    for name in ["sys", "user", "sys_or_user", "sys_and_user"] {
        cases.add(format!("s_cbranch_cdbg{name} 1f\ns_mov_b32 s6, 5\n1:"), |wave| wave.s[6] = 5);
    }
    let call = "s_call_b64 s[48:49], 1f\ns_mov_b32 s7, s6\ns_branch 2f\n\
        1: s_mov_b32 s6, 5\ns_setpc_b64 s[48:49]\n2:";
    cases.add(call, |wave| wave.s[6..8].fill(5));
}

/// Each side runs with its own lanes. The stack of forks starts at s0, which is put back.
fn forks(cases: &mut Cases) {
    let target = "s_getpc_b64 s[48:49]\ns_add_u32 s48, s48, 20\ns_addc_u32 s49, s49, 0";
    for fork in ["s_cbranch_i_fork vcc, 1f", &format!("{target}\ns_cbranch_g_fork vcc, s[48:49]")] {
        let text = format!(
            "s_mov_b64 s[50:51], exec\ns_mov_b32 s52, 0\n{fork}\nv_add_u32 v6, 1, v6\ns_branch 2f\n\
            1: v_add_u32 v6, 2, v6\n2:\ns_cbranch_join s52\ns_mov_b64 exec, s[50:51]\n\
            s_and_b64 s[0:1], 0, 0\ns_mov_b64 s[2:3], 0"
        );
        cases.add(text, |wave| {
            for lane in wave.lanes() {
                let step = 1 + (wave.scalar(VCC) >> lane & 1) as u32;
                wave.v[RESULT][lane] = wave.v[RESULT][lane].wrapping_add(step);
            }
            wave.s[..4].fill(0);
            wave.s[SCC] = 0;
        });
    }
}

fn special_registers(cases: &mut Cases) {
    let names = ["vcc_lo", "vcc_hi", "exec_lo", "exec_hi", "m0"];
    for (name, register) in names.into_iter().zip(VCC..=M0) {
        cases.add(format!("s_mov_b32 s6, {name}\ns_mov_b32 {name}, s0"), move |wave| {
            (wave.s[RESULT], wave.s[register]) = (wave.s[register], wave.s[0]);
        });
        cases.add(format!("v_mov_b32 v6, {name}"), move |wave| {
            wave.lanes().into_iter().for_each(|lane| wave.v[RESULT][lane] = wave.s[register]);
        });
    }
    for (text, from, to) in [
        ("s_movrels_b32 s6, s1", 5..6, 6),
        ("s_movrels_b64 s[6:7], s[0:1]", 4..6, 6),
        ("s_movreld_b32 s6, s1", 1..2, 10),
        ("s_movreld_b64 s[6:7], s[0:1]", 0..2, 10),
    ] {
        cases.add(format!("s_mov_b32 m0, 4\ns_nop 0\n{text}"), move |wave| {
            wave.s[M0] = 4;
            wave.s.copy_within(from.clone(), to);
        });
    }
    let mode =
        "s_setreg_b32 hwreg(HW_REG_MODE, 5, 2), s0\ns_getreg_b32 s6, hwreg(HW_REG_MODE, 1, 9)";
    cases.add(mode, |wave| wave.s[RESULT] = (0x390 | (wave.s[0] & 3) << 5) >> 1);
    cases.add("s_setvskip s0, s1\nv_mov_b32 v6, 7\ns_setvskip 0, 0", |wave| {
        if wave.s[0] >> (wave.s[1] % 32) & 1 == 0 {
            wave.lanes().into_iter().for_each(|lane| wave.v[RESULT][lane] = 7);
        }
    });
}

fn idlers(cases: &mut Cases) {
    let idle = "s_nop 3; s_waitcnt 0; s_sleep 1; s_setprio 2; s_barrier; s_wakeup; s_icache_inv; \
        s_incperflevel 1; s_decperflevel 1; s_ttracedata; s_dcache_inv; s_dcache_wb; \
        s_dcache_inv_vol; s_dcache_wb_vol; s_dcache_discard s[42:43], 0; \
        s_dcache_discard_x2 s[42:43], 0; s_atc_probe 1, s[42:43], 0; \
        s_atc_probe_buffer 1, s[32:35], 0; buffer_wbinvl1; buffer_wbinvl1_vol; v_nop; v_clrexcp; \
        ds_nop";
    idle.split("; ").for_each(|text| cases.add(text, |_| {}));
    // A clock never runs backwards, so the difference borrows nothing.
    for clock in ["s_memtime", "s_memrealtime"] {
        let twice =
            format!("{clock} s[48:49]\ns_waitcnt 0\ns_sleep 1\n{clock} s[50:51]\ns_waitcnt 0");
        let borrow = "s_sub_u32 s48, s50, s48\ns_subb_u32 s49, s51, s49";
        cases.add(format!("{twice}\n{borrow}"), |wave| wave.s[SCC] = 0);
    }
}
