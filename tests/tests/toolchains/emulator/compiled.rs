//! Compiled code against the interpreter, on random programs that mix arithmetic, masks, scalars and accesses.
//!
//! Other tests try each instruction alone. These programs try what the compiler makes of neighbours: their
//! order, the stores that it drops, the values that it spills, and the rows that it hands back.

use std::fmt::Write;
use std::sync::atomic::AtomicU32;

use fastrand::Rng;
use offlane_arch::{Mode, Register, Target, WaveSize};
use offlane_isa::{
    Backend, BufferMachine, Code, Dispatch, FaultKind, Launch, Progress, WorkGroup, Worker,
};

use super::{launch, machine_code, values};

const PROGRAMS: u64 = 100;
const WORDS: usize = 4096;
/// The bytes of code that a program may have.
const PROGRAM_SIZE: usize = 4096;

/// `V`, `P` and `Q` are one, two and four data registers, `S` is a scalar one, `M` a mask and `A` an
/// offset. v[28:29] is an address, and v30 an offset into private memory.
const INSTRUCTIONS: &[&str] = &[
    "v_mov_b32 V, V",
    "v_mov_b32 V, S",
    "v_add_u32 V, S, V",
    "v_xor_b32 V, V, V",
    "v_mul_lo_u32 V, V, V",
    "v_lshlrev_b32 V, S, V",
    "v_lshrrev_b64 P, V, P",
    "v_mad_u64_u32 P, M, V, S, P",
    "v_add_co_u32 V, M, V, V",
    "v_addc_co_u32 V, M, V, V, M",
    "v_cmp_lt_u32 M, V, V",
    "v_cmp_gt_f32 M, S, V",
    "v_cndmask_b32 V, V, V, M",
    "v_cmp_lt_u32 s[16:17], V, V\nv_cmp_lt_i32 vcc, V, V\ns_and_bW vcc, vcc, s[16:17]",
    "v_fma_f32 V, V, -V, |V|",
    "v_max_f32 V, V, V",
    "v_exp_f32 V, -V",
    "v_ldexp_f32 V, -V, V",
    "v_fma_f64 P, P, -P, P",
    "v_cvt_f64_i32 P, V",
    "v_cvt_f32_u32 V, V",
    "v_pk_fma_f16 V, V, V, V",
    "v_mov_b32 V, V row_shr:1",
    "v_swap_b32 V, V",
    "v_readfirstlane_b32 S, V",
    "s_mov_b32 S, 0x12345",
    "s_mov_b32 S, 3",
    "s_add_u32 S, S, S",
    "s_addc_u32 S, S, S",
    "s_bcnt1_i32_b32 S, S",
    "s_cmp_lt_i32 S, S",
    "s_cselect_b32 S, S, S",
    "s_load_dword S, s[0:1], 0x100",
    "s_xor_bW M, M, M",
    "s_mov_bW exec, -1",
    "s_mov_bW exec, -1",
    "s_mov_bW exec, 0xfff0",
    "s_and_saveexec_bW M, M",
    "s_mov_bW exec, -1\nv_cmpx_lt_u32 V, V",
    "s_cbranch_scc1 1f\nv_not_b32 V, V\n1:",
    "global_load_ubyte V, A, s[0:1]",
    "global_load_sshort V, A, s[0:1] offset:6",
    "global_load_dword V, A, s[0:1] offset:4",
    "global_load_dwordx2 P, A, s[0:1]",
    "global_load_dwordx3 v[4:6], A, s[0:1]",
    "global_load_dwordx4 Q, A, s[0:1] offset:32",
    "global_load_dword V, v[28:29], off offset:-4",
    "flat_load_dwordx2 P, v[28:29]",
    "global_store_byte A, V, s[0:1]",
    "global_store_short A, V, s[0:1]",
    "global_store_dword A, V, s[0:1] offset:256",
    "global_store_dwordx2 A, P, s[0:1]",
    "global_store_dwordx3 A, v[8:10], s[0:1]",
    "global_store_dwordx4 A, Q, s[0:1]",
    "global_store_dword v[28:29], V, off",
    "buffer_load_ubyte V, A, s[20:23], 0 offen",
    "buffer_load_dword V, A, s[20:23], 8 offen",
    "buffer_load_dwordx4 Q, A, s[20:23], 0 offen offset:4",
    "buffer_store_dword V, A, s[20:23], 0 offen",
    "buffer_store_dwordx2 P, A, s[20:23], 4 offen",
    "ds_read_u16 V, A offset:2",
    "ds_read_b32 V, A offset:4",
    "ds_read2_b32 P, A offset1:17",
    "ds_read_b128 Q, A",
    "ds_write_b8 A, V",
    "ds_write_b32 A, V offset:64",
    "ds_write_b64 A, P offset:1024",
    "scratch_load_dword V, off, s24 offset:4",
    "scratch_load_ubyte V, off, s24 offset:3",
    "scratch_load_dwordx2 P, v30, off",
    "scratch_load_ushort V, v30, off offset:2",
    "scratch_store_dwordx2 off, P, s24",
    "scratch_store_short off, V, s24 offset:6",
    "scratch_store_dword v30, V, off offset:8",
    "scratch_store_byte v30, V, off offset:1",
];

/// Gives the data registers noise, and v20 to v27 offsets: runs of each size, one place, and scattered ones.
const PROLOGUE: &str = "
    v_mov_b32 v20, v0
    v_lshlrev_b32 v21, 1, v0
    v_lshlrev_b32 v22, 2, v0
    v_lshlrev_b32 v23, 3, v0
    v_mul_u32_u24 v24, 12, v0
    v_lshlrev_b32 v25, 4, v0
    v_and_b32 v26, 48, v0
    v_lshlrev_b32 v27, 6, v0
    global_load_dwordx4 v[4:7], v27, s[0:1]
    global_load_dwordx4 v[8:11], v27, s[0:1] offset:16
    global_load_dwordx4 v[12:15], v27, s[0:1] offset:32
    global_load_dwordx4 v[16:19], v27, s[0:1] offset:48
    s_load_dwordx4 s[8:11], s[0:1], 0
    v_and_b32 v27, 0x7fc, v4
    v_and_b32 v30, 28, v5
    v_add_u32 v28, 64, v22
    v_add_co_u32 v28, vcc, s0, v28
    v_mov_b32 v29, s1
    v_addc_co_u32 v29, vcc, v29, 0, vcc
    s_mov_b64 s[20:21], s[0:1]
    s_mov_b32 s22, 902
    s_mov_b32 s23, 0x31027000
    s_mov_b32 s24, 8
    s_mov_b32 s25, 3";

fn operand(letter: char, random: &mut Rng) -> Option<String> {
    let mut tuple = |words: u8| {
        let first = 4 + words * random.u8(..16 / words);
        Register::Vgpr(first).tuple(words).to_string()
    };
    Some(match letter {
        'V' => tuple(1),
        'P' => tuple(2),
        'Q' => tuple(4),
        'S' => format!("s{}", random.u32(8..12)),
        'M' => ["vcc", "s[16:17]", "s[8:9]"][random.usize(..3)].into(),
        'A' => format!("v{}", random.u32(20..28)),
        _ => return None,
    })
}

/// Its body runs three times, since an access is compiled code's only once its span is known.
fn program(random: &mut Rng, wave_size: WaveSize) -> String {
    // Some programs have only arithmetic, which makes the longest loops.
    let choices =
        &INSTRUCTIONS[..[16, 40, INSTRUCTIONS.len(), INSTRUCTIONS.len()][random.usize(..4)]];
    let body = String::from_iter((0..60).flat_map(|_| {
        let template = choices[random.usize(..choices.len())].chars().chain(['\n']);
        Vec::from_iter(template.map(|it| operand(it, random).unwrap_or(it.into())))
    }));
    let text =
        format!("{PROLOGUE}\n2:\n{body}s_sub_u32 s25, s25, 1\ns_cbranch_scc0 2b\ns_endpgm\n");
    if wave_size == WaveSize::Wave64 {
        return text.replace('W', "64").replace("v_cmpx_lt_u32", "v_cmpx_lt_u32 vcc,");
    }
    let names =
        [("W", "32"), ("vcc", "vcc_lo"), ("exec,", "exec_lo,"), ("v_addc_co", "v_add_co_ci")];
    let masks = [("s[16:17]", "s16"), ("s[8:9]", "s8")];
    names.into_iter().chain(masks).fold(text, |text, (old, new)| text.replace(old, new))
}

/// How a program has ended, and its registers and memories.
fn run(
    code: Code,
    entry: u64,
    target: &'static Target,
    size: WaveSize,
) -> (Progress, Vec<Vec<u32>>) {
    thread_local! {
        /// Its address gets into registers.
        static MEMORY: Vec<AtomicU32> = (0..WORDS).map(|_| AtomicU32::new(0)).collect();
    }
    MEMORY.with(|memory| {
        let mut noise = Rng::with_seed(entry);
        memory
            .iter()
            .for_each(|word| word.store(noise.u32(..), std::sync::atomic::Ordering::Relaxed));
        let (machine, lanes) = (BufferMachine::new(code, memory), size.lanes() as usize);
        let mut launch = Launch {
            entry,
            group_segment_size: 2048,
            private_segment_size: 64,
            ..launch(&machine, target, lanes as u16)
        };
        (launch.abi.mode, launch.abi.wave_size) = (Mode(0xf0 | Mode::IEEE), size);
        let mut group = WorkGroup::default();
        group.start(&Dispatch::new(&launch).unwrap(), 0).unwrap();
        let progress = Worker::new(machine).run(&mut group, 1000).unwrap();
        let wave = group.wave(0).unwrap();
        let registers = (0..32).flat_map(|it| [Register::Vgpr(it), Register::Sgpr(it)]);
        let named = [Register::VccLo, Register::VccHi, Register::ExecLo, Register::ExecHi];
        let words = registers.chain(named).map(|it| wave.register(it)[..lanes].to_vec());
        let bytes = [wave.lds(), wave.private_memory()].map(|it| bytemuck::pod_collect_to_vec(&it));
        (progress, words.chain(bytes).chain([values(memory)]).collect())
    })
}

#[test]
fn random_programs_leave_the_same_bits_with_every_backend() {
    for (name, size) in [("gfx942", WaveSize::Wave64), ("gfx1100", WaveSize::Wave32)] {
        let target = Target::named(name).unwrap();
        let programs =
            Vec::from_iter((0..PROGRAMS).map(|seed| program(&mut Rng::with_seed(seed), size)));
        let mut text = String::new();
        for (index, program) in programs.iter().enumerate() {
            writeln!(text, ".org f + {index} * {PROGRAM_SIZE}\n{program}").unwrap();
        }
        let bytes = machine_code(&text, target);
        for (index, program) in programs.iter().enumerate() {
            let [expected, others @ ..] = Backend::ALL.map(|backend| {
                let code = Code::new(0, bytes.clone(), target).with_backend(backend);
                run(code, (index * PROGRAM_SIZE) as u64, target, size)
            });
            assert_eq!(expected.0, Progress::Finished);
            for (other, backend) in others.iter().zip(&Backend::ALL[1..]) {
                let part = other.1.iter().zip(&expected.1).position(|(a, b)| a != b);
                assert!(
                    *other == expected,
                    "{backend:?} differs in part {part:?} on {name}:\n{program}"
                );
            }
        }
    }
}

#[test]
fn an_access_that_leaves_its_buffer_faults_at_the_same_place_with_every_backend() {
    let target = Target::named("gfx906").unwrap();
    let accesses = [
        "global_load_ubyte v4, v1, s[0:1]",
        "global_load_dword v4, v1, s[0:1]",
        "global_load_dwordx3 v[4:6], v1, s[0:1]",
        "global_store_short v1, v4, s[0:1]",
        "global_store_dword v1, v4, s[0:1]",
        "global_store_dwordx4 v1, v[4:7], s[0:1]",
    ];
    let mut cases = Vec::new();
    for (access, stride) in
        accesses.iter().flat_map(|it| [0, 1, 2, 4, 12, 16].map(|stride| (it, stride)))
    {
        // The offsets move by a byte each time, until one has left the buffer at that end.
        for (start, step) in [(3, -1), (1020 - 63 * stride - 16, 1)] {
            cases.push(format!(
                "v_mul_u32_u24 v1, {stride}, v0\ns_add_u32 s0, s0, {}\ns_addc_u32 s1, s1, 0\n1:\n{access}
                s_add_u32 s0, s0, {step}\ns_addc_u32 s1, s1, {}\ns_branch 1b",
                start.max(0),
                step.min(0)
            ));
        }
    }
    let text = String::from_iter(
        (0..).zip(&cases).map(|(index, it)| format!(".org f + {index} * 64\n{it}\n")),
    );
    let (bytes, memory) = (machine_code(&text, target), [const { AtomicU32::new(0) }; 512]);
    for (index, case) in (0..).zip(&cases) {
        let [expected, others @ ..] = Backend::ALL.map(|backend| {
            let code = Code::new(0, bytes.clone(), target).with_backend(backend);
            let machine = BufferMachine::new(code, &memory[128..384]);
            let launch = Launch { entry: 64 * index, ..launch(&machine, target, 64) };
            Worker::new(machine).run_all(&Dispatch::new(&launch).unwrap()).unwrap_err()
        });
        assert!(matches!(expected.kind, FaultKind::Memory { .. }), "{expected}");
        assert!(others.iter().all(|it| *it == expected), "{case}: {others:?}, not {expected:?}");
    }
}
