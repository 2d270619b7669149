//! Instruction sets and their wavefronts.
//!
//! The handle of an instruction set is an index into a list of target ids. The list grows when a
//! client names a new target id.

use hsa_sys::*;
use offlane_arch::{GFX906, Target};
use offlane_code_object::TargetId;
use parking_lot::Mutex;

use super::agents::{MAX_FBARRIERS, MAX_GRID};
use super::boundary::{Data, In, Info, Out, Visitor, visit};
use crate::runtime::Runtime;
use crate::status::{Result, ensure, require};

super::enter! {
    hsa_isa_from_name: from_name,
    hsa_agent_iterate_isas: iterate,
    hsa_isa_get_info: get_indexed_info,
    hsa_isa_get_info_alt: get_info,
    hsa_isa_get_exception_policies: exception_policies,
    hsa_isa_get_round_method: round_method,
    hsa_isa_iterate_wavefronts: iterate_wavefronts,
    hsa_wavefront_get_info: wavefront_info,
    hsa_isa_compatible: compatible,
}

const PREFIX: &str = "amdgcn-amd-amdhsa--";
const FIRST_ISA: u64 = 0x15a0_0000;
/// A wavefront's handle is this plus its size.
const WAVEFRONTS: u64 = 0x3a7e_0000;

/// The deprecated attributes of an instruction set's calling conventions, of which there is one.
const CONVENTIONS: hsa_isa_info_t = 2;
const CONVENTION_WAVEFRONT_SIZE: hsa_isa_info_t = 3;
const CONVENTION_WAVEFRONTS: hsa_isa_info_t = 4;

/// The libraries that are not told of a GPU's generic instruction set, by the start of their names.
/// ROCm 5's HIP and OpenCL refuse a GPU that has two, and later ones look only at the first. Up to
/// version 19, LLVM's OpenMP takes the last for the GPU's own.
const WANT_ONE_ISA: [&str; 4] =
    ["libamdhip64", "libamdocl64", "libomptarget.rtl.", "libomptarget.so.19"];

static NAMED: Mutex<Vec<TargetId>> = Mutex::new(Vec::new());

pub(super) fn handle(id: &TargetId) -> hsa_isa_t {
    let mut named = NAMED.lock();
    let index = named.iter().position(|other| other == id).unwrap_or_else(|| {
        named.push(id.clone());
        named.len() - 1
    });
    hsa_isa_t { handle: FIRST_ISA + index as u64 }
}

fn id_of(isa: hsa_isa_t) -> Result<TargetId> {
    let named = NAMED.lock();
    let id = named.get(isa.handle.wrapping_sub(FIRST_ISA) as usize);
    id.cloned().ok_or(HSA_STATUS_ERROR_INVALID_ISA)
}

/// The GPU model of `isa`. An instruction set that is not emulated answers as the default GPU does.
fn target_of(isa: hsa_isa_t) -> Result<&'static Target> {
    Ok(Target::named(id_of(isa)?.processor()).unwrap_or(GFX906))
}

fn from_name(_: &Runtime, name: In<c_char>, isa: Out<hsa_isa_t>) -> Result {
    let id: TargetId = name.text()?.parse().or(Err(HSA_STATUS_ERROR_INVALID_ISA_NAME))?;
    isa.put(handle(&id))
}

fn iterate(
    runtime: &Runtime,
    agent: hsa_agent_t,
    visitor: Visitor<hsa_isa_t>,
    data: Data,
) -> Result {
    let own = runtime.topology.agent(agent)?.target_id.as_ref();
    let library = visitor.library().unwrap_or_default();
    let wants_one = WANT_ONE_ISA.iter().any(|name| library.starts_with(name));
    let generic = own.and_then(TargetId::generic).filter(|_| !wants_one);
    visit(visitor, data, own.into_iter().chain(&generic).map(handle))
}

fn get_indexed_info(
    runtime: &Runtime,
    isa: hsa_isa_t,
    attribute: hsa_isa_info_t,
    index: u32,
    value: Info,
) -> Result {
    ensure(index == 0, HSA_STATUS_ERROR_INVALID_INDEX)?;
    get_info(runtime, isa, attribute, value)
}

fn get_info(_: &Runtime, isa: hsa_isa_t, attribute: hsa_isa_info_t, value: Info) -> Result {
    let (name, target) = (format!("{PREFIX}{}", id_of(isa)?), target_of(isa)?);
    match attribute {
        // AMD's runtime includes the NUL in the length and in the name, and clients rely on that.
        HSA_ISA_INFO_NAME_LENGTH => value.answer(name.len() as u32 + 1),
        HSA_ISA_INFO_NAME => value.answer_text(&name, name.len() + 1),
        CONVENTIONS => value.answer(1_u32),
        CONVENTION_WAVEFRONT_SIZE => value.answer(target.wave_size().lanes()),
        CONVENTION_WAVEFRONTS => value.answer(target.limits.waves_per_cu),
        HSA_ISA_INFO_MACHINE_MODELS => value.answer([false, true]),
        HSA_ISA_INFO_PROFILES => value.answer([true, false]),
        HSA_ISA_INFO_DEFAULT_FLOAT_ROUNDING_MODES
        | HSA_ISA_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
            value.answer([false, false, true])
        }
        HSA_ISA_INFO_FAST_F16_OPERATION => value.answer(true),
        HSA_ISA_INFO_WORKGROUP_MAX_DIM => value.answer([target.limits.group_items as u16; 3]),
        HSA_ISA_INFO_WORKGROUP_MAX_SIZE => value.answer(target.limits.group_items),
        HSA_ISA_INFO_GRID_MAX_DIM => value.answer(MAX_GRID),
        HSA_ISA_INFO_GRID_MAX_SIZE => value.answer(u64::MAX),
        HSA_ISA_INFO_FBARRIER_MAX_SIZE => value.answer(MAX_FBARRIERS),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn exception_policies(
    _: &Runtime,
    isa: hsa_isa_t,
    profile: hsa_profile_t,
    mask: Out<u16>,
) -> Result {
    id_of(isa)?;
    require(profile <= HSA_PROFILE_FULL)?;
    mask.put(0)
}

fn round_method(
    _: &Runtime,
    isa: hsa_isa_t,
    float: hsa_fp_type_t,
    flush: hsa_flush_mode_t,
    method: Out<hsa_round_method_t>,
) -> Result {
    id_of(isa)?;
    require(matches!(float, HSA_FP_TYPE_16 | HSA_FP_TYPE_32 | HSA_FP_TYPE_64))?;
    require(matches!(flush, HSA_FLUSH_MODE_FTZ | HSA_FLUSH_MODE_NON_FTZ))?;
    method.put(HSA_ROUND_METHOD_SINGLE)
}

fn iterate_wavefronts(
    _: &Runtime,
    isa: hsa_isa_t,
    visitor: Visitor<hsa_wavefront_t>,
    data: Data,
) -> Result {
    let handle = WAVEFRONTS + u64::from(target_of(isa)?.wave_size().lanes());
    visit(visitor, data, [hsa_wavefront_t { handle }])
}

fn wavefront_info(
    _: &Runtime,
    wavefront: hsa_wavefront_t,
    attribute: hsa_wavefront_info_t,
    value: Info,
) -> Result {
    let size = wavefront.handle.wrapping_sub(WAVEFRONTS);
    ensure(matches!(size, 32 | 64), HSA_STATUS_ERROR_INVALID_WAVEFRONT)?;
    require(attribute == HSA_WAVEFRONT_INFO_SIZE)?;
    value.answer(size as u32)
}

fn compatible(_: &Runtime, code: hsa_isa_t, agent: hsa_isa_t, result: Out<bool>) -> Result {
    result.put(id_of(code)?.runs_on(&id_of(agent)?))
}
