//! The checker's rules for waits, on each family's counters.
//!
//! In a case, `;` ends an instruction, and `!` marks each one that must be reported.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;

use offlane_arch::{KernelAbi, Target, WaveSize};
use offlane_check::ProblemKind;
use offlane_code_object::CodeObject;
use offlane_isa::{BufferMachine, Code, Launch};
use offlane_tests::code_objects::assembly;

use super::{launch, problems};

/// v1 is the work-item's offset and v2 that of one in the other wave. v[4:5] is a flat address in global
/// memory, and v[6:7] one in LDS.
const PROLOGUE: &str =
    "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 256, v1; v_mov_b32 v4, s0; v_mov_b32 v5, s1
    s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v6, v1; v_mov_b32 v7, s5; s_mov_b32 m0, 0";

/// Each is written for Vega, and respelt for the other families.
const ANY_FAMILY: &[&str] = &[
    "LOAD v8, v1, s[0:1]; !v_mov_b32 v9, v8; v_mov_b32 v9, v8",
    "LOAD v8, v1, s[0:1]; !v_mov_b32 v8, 0",
    "LOAD v8, v1, s[0:1]; WAIT_LDS(0); !DS_WRITE v1, v8",
    "LOAD v8, v1, s[0:1]; LOAD v9, v1, s[0:1]; WAIT_VM(1); v_mov_b32 v10, v8; !v_mov_b32 v10, v9",
    "LOAD v8, v1, s[0:1]; LOAD v8, v2, s[0:1]; WAIT_VM(0); v_mov_b32 v9, v8",
    "LOAD v8, v1, s[0:1]; !DS_READ v8, v1",
    "DS_WRITE v1, v0; DS_READ v8, v1; DS_READ v9, v1; WAIT_LDS(1); v_mov_b32 v10, v8; !v_mov_b32 v10, v9",
    "ds_bpermute_b32 v8, v1, v0; WAIT_VM(0); !v_mov_b32 v9, v8",
    // Scalar loads return in any order.
    "S_LOAD s8, s[0:1], 0; S_LOAD s9, s[0:1], 4; WAIT_SCALAR(1); !s_mov_b32 s10, s8",
    "S_LOAD s8, s[0:1], 0; S_LOAD s8, s[0:1], 4; WAIT_SCALAR(0); s_mov_b32 s10, s8",
    "DS_READ v8, v1; S_LOAD s8, s[0:1], 0; WAIT_LDS(1); !v_mov_b32 v9, v8",
    // A flat load needs the counter of the memory that it reaches.
    "FLAT v8, v[4:5]; WAIT_VM(0); v_mov_b32 v9, v8",
    "FLAT v8, v[4:5]; WAIT_LDS(0); !v_mov_b32 v9, v8",
    "FLAT v8, v[6:7]; WAIT_VM(0); !v_mov_b32 v9, v8",
    // Only the half and the lanes that are loaded must wait.
    "LOAD_HIGH v8, v1, s[0:1]; DS_WRITE_LOW v1, v8; !DS_WRITE v1, v8",
    "s_mov_b64 exec, 1; LOAD v8, v1, s[0:1]; s_mov_b64 exec, 2; v_mov_b32 v8, 0; !v_readlane_b32 s8, v8, 0",
    // Only the way that a wave takes counts, and that includes the next turn of a loop.
    "LOAD v8, v1, s[0:1]; s_cmp_eq_u32 0, 1; s_cbranch_scc1 1f; WAIT_VM(0); 1: v_mov_b32 v9, v8",
    "LOAD v8, v1, s[0:1]; s_cmp_eq_u32 1, 1; s_cbranch_scc1 1f; WAIT_VM(0); 1:; !v_mov_b32 v9, v8",
    "s_mov_b32 s8, 2; 1:; !v_mov_b32 v9, v8; LOAD v8, v1, s[0:1]; s_lshr_b32 s8, s8, 1; s_cbranch_scc1 1b",
    // A callee may wait for its caller, but must not leave a result pending.
    "LOAD v8, v1, s[0:1]; s_call_b64 s[30:31], 1f; v_mov_b32 v9, v8; s_endpgm; 1: WAIT_VM(0); s_setpc_b64 s[30:31]",
    "s_call_b64 s[30:31], 1f; s_endpgm; 1: LOAD v8, v1, s[0:1]; !s_setpc_b64 s[30:31]",
    "DS_WRITE v1, v0; BARRIER; WAIT_LDS(0); !DS_READ v8, v2",
    "DS_WRITE v1, v0; BARRIER; DS_READ v8, v1; WAIT_LDS(0); BARRIER; DS_READ v9, v2",
    "DS_WRITE v1, v0; DS_WRITE v1, v0 offset:512; WAIT_LDS(1); BARRIER; DS_READ v8, v2; !DS_READ v9, v2 offset:512",
    "FLAT_STORE v[6:7], v0; WAIT_VM(0); BARRIER; !DS_READ v8, v2",
    // LLVM leaves out the wait at the head of such a loop.
    "s_mov_b32 s8, 2; 1: BARRIER; DS_READ v8, v2; WAIT_LDS(0); BARRIER; DS_WRITE v1, v8; s_lshr_b32 s8, s8, 1; s_cbranch_scc1 1b",
];

const BEFORE_RDNA: &[&str] = &[
    "LOAD v8, v1, s[0:1]; STORE v1, v0, s[0:1]; WAIT_VM(1); v_mov_b32 v9, v8",
    "FLAT v8, v[4:5]; FLAT v9, v[4:5]; s_waitcnt vmcnt(1) lgkmcnt(1); !v_mov_b32 v10, v8",
    "DS_READ v8, v1; .rept 14; DS_READ v9, v1; .endr; !v_mov_b32 v10, v8",
    "DS_READ v8, v1; .rept 15; DS_READ v9, v1; .endr; v_mov_b32 v10, v8",
    "LOAD_HIGH v8, v1, s[0:1]; v_add_f16 v9, v8, v8; !v_pk_add_f16 v9, v8, v8",
];

const RDNA: &[&str] = &[
    "LOAD v8, v1, s[0:1]; STORE v1, v0, s[0:1]; WAIT_VM(1); !v_mov_b32 v9, v8",
    "FLAT v8, v[4:5]; FLAT v9, v[4:5]; WAIT_VM(1); WAIT_LDS(1); v_mov_b32 v10, v8",
];

/// Each wave loads its own 256 bytes of LDS.
const DIRECT_LOADS: &[&str] = &[
    "DIRECT; WAIT_LDS(0); !DS_READ v8, v1",
    "DIRECT; WAIT_VM(0); DS_READ v8, v1; BARRIER; DS_READ v9, v2",
    "DIRECT; BARRIER; WAIT_VM(0); DS_READ v8, v1; !DS_READ v9, v2",
    "DIRECT; BARRIER; DS_READ v8, v2 offset:512; WAIT_VM(0); BARRIER; DS_READ v9, v2",
];

const SPLIT_COUNTERS: &[&str] = &[
    "S_LOAD s8, s[0:1], 0; WAIT_LDS(0); !s_mov_b32 s9, s8",
    "DS_READ v8, v1; WAIT_SCALAR(0); !v_mov_b32 v9, v8",
    "LOAD v8, v1, s[0:1]; DS_READ v9, v1; s_wait_loadcnt_dscnt 0; v_add_f32 v10, v8, v9",
    "LOAD v8, v1, s[0:1]; s_wait_storecnt_dscnt 0; !v_mov_b32 v9, v8",
    "DS_WRITE v1, v0; s_barrier_signal -1; WAIT_LDS(0); s_barrier_wait -1; !DS_READ v8, v2",
];

/// Longer names come first. The later families' assemblers accept the older mnemonics.
fn spellings(model: &str) -> [(&'static str, &'static str); 14] {
    let by_family = |usual, gfx12| if model == "gfx1201" { gfx12 } else { usual };
    [
        (
            "DIRECT",
            "v_readfirstlane_b32 s8, v1; s_mov_b32 m0, s8; global_load_lds_dword v1, s[0:1]",
        ),
        ("BARRIER", by_family("s_barrier", "s_barrier_signal -1; s_barrier_wait -1")),
        ("WAIT_VM", by_family("s_waitcnt vmcnt", "s_wait_loadcnt ")),
        ("WAIT_LDS", by_family("s_waitcnt lgkmcnt", "s_wait_dscnt ")),
        ("WAIT_SCALAR", by_family("s_waitcnt lgkmcnt", "s_wait_kmcnt ")),
        ("S_LOAD", "s_load_dword"),
        ("LOAD_HIGH", "global_load_short_d16_hi"),
        ("LOAD", "global_load_dword"),
        ("FLAT_STORE", "flat_store_dword"),
        ("FLAT", "flat_load_dword"),
        ("STORE", "global_store_dword"),
        ("DS_READ", "ds_read_b32"),
        ("DS_WRITE_LOW", "ds_write_b16"),
        ("DS_WRITE", "ds_write_b32"),
    ]
}

fn assert_marks_are_found(model: &str, lists: &[&[&str]]) {
    let (target, cases) = (Target::named(model).unwrap(), lists.concat());
    let functions = cases.iter().enumerate().map(|(index, case)| {
        let marked = case.split('!').enumerate().map(|(mark, part)| match mark {
            0 => part.into(),
            _ => format!(".globl mark{index}_{mark}; mark{index}_{mark}: {part}"),
        });
        format!(
            ".globl case{index}; case{index}: {PROLOGUE}; {}; s_endpgm\n",
            String::from_iter(marked)
        )
    });
    let spell = |text: String, (name, spelling)| text.replace(name, spelling);
    let source = spellings(model).into_iter().fold(String::from_iter(functions), spell);
    let bytes = assembly(&source.replace(';', "\n"), |build| {
        build.clang("clang-22").architecture(model).flag("-mwavefrontsize64")
    });
    let object = CodeObject::parse(&bytes).unwrap();
    let text = object.segments().iter().find(|it| it.executable).unwrap();
    let addresses = |is_wanted: &dyn Fn(&str) -> bool| {
        BTreeSet::from_iter(
            object.symbols().iter().filter(|it| is_wanted(it.name)).map(|it| it.address),
        )
    };
    for (index, case) in cases.iter().enumerate() {
        let words = [const { AtomicU32::new(0) }; 128];
        let machine =
            BufferMachine::new(Code::new(text.address, text.bytes.into(), target), &words);
        let entry = addresses(&|name| name == format!("case{index}")).pop_first().unwrap();
        let usual = launch(&machine, target, 128);
        let abi = KernelAbi { wave_size: WaveSize::Wave64, ..usual.abi };
        let launch = Launch { entry, abi, group_segment_size: 1024, ..usual };
        let mut found = problems(machine, size_of_val(&words), &launch);
        found.retain(|it| matches!(it.kind, ProblemKind::MissingWait { .. }));
        let marks = addresses(&|name| name.starts_with(&format!("mark{index}_")));
        assert_eq!(marks.len(), case.matches('!').count());
        let places = BTreeSet::from_iter(found.iter().map(|it| it.location.pc));
        assert_eq!(places, marks, "on {model}: {case}\n{found:#?}");
    }
}

#[test]
fn vega_and_cdna_count_stores_with_loads() {
    assert_marks_are_found("gfx906", &[ANY_FAMILY, BEFORE_RDNA]);
    assert_marks_are_found("gfx942", &[ANY_FAMILY, BEFORE_RDNA, DIRECT_LOADS]);
}

#[test]
fn rdna_counts_stores_apart_and_rdna_4_scalar_loads_too() {
    assert_marks_are_found("gfx1030", &[ANY_FAMILY, RDNA]);
    assert_marks_are_found("gfx1100", &[ANY_FAMILY, RDNA]);
    assert_marks_are_found("gfx1201", &[ANY_FAMILY, RDNA, SPLIT_COUNTERS]);
}
