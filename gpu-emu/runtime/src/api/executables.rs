//! Executables and their symbols.

use std::sync::Arc;

use hsa_sys::*;

use super::boundary::{Callback, Data, In, Info, Out, proceed};
use crate::loader::{Executable, Source, Symbol};
use crate::runtime::Runtime;
use crate::status::{Result, require};

super::enter! {
    hsa_executable_create: create_in_state,
    hsa_executable_create_alt: create,
    hsa_executable_destroy: destroy,
    hsa_executable_load_program_code_object: load_for_program,
    hsa_executable_load_agent_code_object: load_for_agent,
    hsa_executable_load_code_object: load_deserialized,
    hsa_executable_freeze: freeze,
    hsa_executable_get_info: get_info,
    hsa_executable_global_variable_define: define_for_program,
    hsa_executable_agent_global_variable_define: define_for_agent,
    hsa_executable_readonly_variable_define: define_constant,
    hsa_executable_validate: validate,
    hsa_executable_validate_alt: validate_with_options,
    hsa_executable_get_symbol: symbol_in_module,
    hsa_executable_get_symbol_by_name: symbol,
    hsa_executable_symbol_get_info: symbol_info,
    hsa_executable_iterate_symbols: iterate_symbols,
    hsa_executable_iterate_agent_symbols: iterate_agent_symbols,
    hsa_executable_iterate_program_symbols: iterate_program_symbols,
}

type Options = In<c_char>;
type Loaded = Out<hsa_loaded_code_object_t>;
type SymbolVisitor = Callback<
    unsafe extern "C" fn(hsa_executable_t, hsa_executable_symbol_t, *mut c_void) -> hsa_status_t,
>;

fn find(runtime: &Runtime, executable: hsa_executable_t) -> Result<Arc<Executable>> {
    runtime.loader.executables.get(executable.handle)
}

/// Accepts any profile, since clients ask for the full profile whatever their agent has.
fn create(
    runtime: &Runtime,
    profile: hsa_profile_t,
    rounding: hsa_default_float_rounding_mode_t,
    _: Options,
    executable: Out<hsa_executable_t>,
) -> Result {
    require(profile <= HSA_PROFILE_FULL && rounding <= HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)?;
    executable.put_with(|| {
        let executable = Arc::new(Executable::new(profile, rounding));
        let handle = executable.handle;
        runtime.loader.executables.insert(handle, executable);
        Ok(hsa_executable_t { handle })
    })
}

fn create_in_state(
    runtime: &Runtime,
    profile: hsa_profile_t,
    state: hsa_executable_state_t,
    options: Options,
    executable: Out<hsa_executable_t>,
) -> Result {
    require(state <= HSA_EXECUTABLE_STATE_FROZEN)?;
    let made = executable.input();
    create(runtime, profile, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, options, executable)?;
    match made.get() {
        Some(made) if state == HSA_EXECUTABLE_STATE_FROZEN => {
            find(runtime, made)?.freeze(runtime.memory(), runtime.topology.backend)
        }
        _ => Ok(()),
    }
}

fn destroy(runtime: &Runtime, executable: hsa_executable_t) -> Result {
    let loader = &runtime.loader;
    loader.executables.remove(executable.handle).map(|it| it.unload(loader, runtime.memory()))
}

fn load(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: Option<hsa_agent_t>,
    source: Arc<Source>,
) -> Result<hsa_loaded_code_object_t> {
    let agent = agent.map(|agent| runtime.topology.agent(agent)).transpose()?;
    let handle = find(runtime, executable)?.load(
        &runtime.loader,
        runtime.memory(),
        source,
        agent.map(|it| &**it),
    )?;
    if let Some(counting) = &runtime.services.counting {
        counting.loaded(&*runtime.loader.objects.get(handle)?);
    }
    Ok(hsa_loaded_code_object_t { handle })
}

fn load_from_reader(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: Option<hsa_agent_t>,
    reader: hsa_code_object_reader_t,
    loaded: &Loaded,
) -> Result {
    let object = load(runtime, executable, agent, runtime.loader.readers.get(reader.handle)?)?;
    if loaded.is_given() { loaded.put(object) } else { Ok(()) }
}

fn load_for_program(
    runtime: &Runtime,
    executable: hsa_executable_t,
    reader: hsa_code_object_reader_t,
    _: Options,
    loaded: Loaded,
) -> Result {
    load_from_reader(runtime, executable, None, reader, &loaded)
}

fn load_for_agent(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    reader: hsa_code_object_reader_t,
    _: Options,
    loaded: Loaded,
) -> Result {
    load_from_reader(runtime, executable, Some(agent), reader, &loaded)
}

fn load_deserialized(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    object: hsa_code_object_t,
    _: Options,
) -> Result {
    let source = runtime.loader.code_objects.get(object.handle)?.source.clone();
    load(runtime, executable, Some(agent), source).map(drop)
}

fn freeze(runtime: &Runtime, executable: hsa_executable_t, _: Options) -> Result {
    find(runtime, executable)?.freeze(runtime.memory(), runtime.topology.backend)
}

fn get_info(
    runtime: &Runtime,
    executable: hsa_executable_t,
    attribute: hsa_executable_info_t,
    value: Info,
) -> Result {
    let executable = find(runtime, executable)?;
    match attribute {
        HSA_EXECUTABLE_INFO_PROFILE => value.answer(executable.profile),
        HSA_EXECUTABLE_INFO_STATE if executable.is_frozen() => {
            value.answer(HSA_EXECUTABLE_STATE_FROZEN)
        }
        HSA_EXECUTABLE_INFO_STATE => value.answer(HSA_EXECUTABLE_STATE_UNFROZEN),
        HSA_EXECUTABLE_INFO_DEFAULT_FLOAT_ROUNDING_MODE => value.answer(executable.rounding),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn define(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: Option<hsa_agent_t>,
    name: &In<c_char>,
    address: *mut c_void,
    is_constant: bool,
) -> Result {
    agent.map(|agent| runtime.topology.agent(agent)).transpose()?;
    let symbol = Symbol::external(name.text()?.into(), agent, address as u64, is_constant);
    find(runtime, executable)?.define(&runtime.loader, symbol)
}

fn define_for_program(
    runtime: &Runtime,
    executable: hsa_executable_t,
    name: In<c_char>,
    address: *mut c_void,
) -> Result {
    define(runtime, executable, None, &name, address, false)
}

fn define_for_agent(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    name: In<c_char>,
    address: *mut c_void,
) -> Result {
    define(runtime, executable, Some(agent), &name, address, false)
}

fn define_constant(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    name: In<c_char>,
    address: *mut c_void,
) -> Result {
    define(runtime, executable, Some(agent), &name, address, true)
}

/// Always reports a valid executable, since loading and freezing have already rejected any fault.
fn validate(runtime: &Runtime, executable: hsa_executable_t, result: Out<u32>) -> Result {
    find(runtime, executable).and_then(|_| result.put(0))
}

fn validate_with_options(
    runtime: &Runtime,
    executable: hsa_executable_t,
    _: Options,
    result: Out<u32>,
) -> Result {
    validate(runtime, executable, result)
}

fn handle(symbol: &Symbol) -> hsa_executable_symbol_t {
    hsa_executable_symbol_t { handle: symbol.handle }
}

fn symbol(
    runtime: &Runtime,
    executable: hsa_executable_t,
    name: In<c_char>,
    agent: In<hsa_agent_t>,
    found: Out<hsa_executable_symbol_t>,
) -> Result {
    found.put(handle(&*find(runtime, executable)?.symbol(&name.text()?, agent.get())?))
}

/// Only HSAIL had modules and calling conventions.
fn symbol_in_module(
    runtime: &Runtime,
    executable: hsa_executable_t,
    _module: In<c_char>,
    name: In<c_char>,
    agent: hsa_agent_t,
    _convention: i32,
    found: Out<hsa_executable_symbol_t>,
) -> Result {
    found.put(handle(&*find(runtime, executable)?.symbol(&name.text()?, Some(agent))?))
}

fn symbol_info(
    runtime: &Runtime,
    symbol: hsa_executable_symbol_t,
    attribute: hsa_executable_symbol_info_t,
    value: Info,
) -> Result {
    describe(&*runtime.loader.symbols.get(symbol.handle)?, attribute, &value)
}

pub(super) fn describe(
    symbol: &Symbol,
    attribute: hsa_executable_symbol_info_t,
    value: &Info,
) -> Result {
    match (attribute, &symbol.kernel) {
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, Some(_)) => value.answer(HSA_SYMBOL_KIND_KERNEL),
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, None) => value.answer(HSA_SYMBOL_KIND_VARIABLE),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, _) => value.answer(symbol.name.len() as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME, _) => value.answer_text(&symbol.name, symbol.name.len()),
        (HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME_LENGTH, _) => value.answer(0_u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME, _) => Ok(()),
        (HSA_EXECUTABLE_SYMBOL_INFO_AGENT, _) => value.answer(symbol.agent.unwrap_or_default()),
        (HSA_EXECUTABLE_SYMBOL_INFO_LINKAGE, _) => value.answer(HSA_SYMBOL_LINKAGE_PROGRAM),
        (HSA_EXECUTABLE_SYMBOL_INFO_IS_DEFINITION, _) => value.answer(symbol.is_definition),
        // OpenMP's runtime asks for these attributes of any symbol, whatever its kind.
        (
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS | HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
            _,
        ) => value.answer(symbol.address),
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, _) => value.answer(symbol.size as u32),
        (_, Some(kernel)) => match attribute {
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE => {
                value.answer(kernel.kernarg_size)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT => {
                value.answer(kernel.kernarg_alignment)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE => {
                value.answer(kernel.group_segment_size)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE => {
                value.answer(kernel.private_segment_size)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK => {
                value.answer(kernel.has_dynamic_stack)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_CALL_CONVENTION => value.answer(0_u32),
            HSA_CODE_SYMBOL_INFO_KERNEL_WAVEFRONT_SIZE => {
                value.answer(kernel.abi.wave_size.lanes())
            }
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        },
        (_, None) => match attribute {
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION if symbol.agent.is_some() => {
                value.answer(HSA_VARIABLE_ALLOCATION_AGENT)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION => {
                value.answer(HSA_VARIABLE_ALLOCATION_PROGRAM)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT if symbol.is_constant => {
                value.answer(HSA_VARIABLE_SEGMENT_READONLY)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT => {
                value.answer(HSA_VARIABLE_SEGMENT_GLOBAL)
            }
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALIGNMENT => {
                value.answer(1_u32 << symbol.address.trailing_zeros().min(12))
            }
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST => value.answer(symbol.is_constant),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        },
    }
}

fn visit_symbols(
    runtime: &Runtime,
    executable: hsa_executable_t,
    is_wanted: impl Fn(&Symbol) -> bool,
    visitor: impl Fn(hsa_executable_symbol_t) -> hsa_status_t,
) -> Result {
    let symbols = find(runtime, executable)?.symbols();
    symbols.iter().filter(|it| is_wanted(it)).try_for_each(|it| proceed(visitor(handle(it))))
}

fn iterate_symbols(
    runtime: &Runtime,
    executable: hsa_executable_t,
    visitor: SymbolVisitor,
    data: Data,
) -> Result {
    let visitor = visitor.get()?;
    visit_symbols(runtime, executable, |_| true, |it| visitor(executable, it, data.pointer()))
}

fn iterate_program_symbols(
    runtime: &Runtime,
    executable: hsa_executable_t,
    visitor: SymbolVisitor,
    data: Data,
) -> Result {
    let visitor = visitor.get()?;
    visit_symbols(
        runtime,
        executable,
        |it| it.agent.is_none(),
        |it| visitor(executable, it, data.pointer()),
    )
}

fn iterate_agent_symbols(
    runtime: &Runtime,
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    visitor: Callback<
        unsafe extern "C" fn(
            hsa_executable_t,
            hsa_agent_t,
            hsa_executable_symbol_t,
            *mut c_void,
        ) -> hsa_status_t,
    >,
    data: Data,
) -> Result {
    let visitor = runtime.topology.agent(agent).and(visitor.get())?;
    let is_wanted = |symbol: &Symbol| symbol.agent == Some(agent);
    visit_symbols(runtime, executable, is_wanted, |it| {
        visitor(executable, agent, it, data.pointer())
    })
}
