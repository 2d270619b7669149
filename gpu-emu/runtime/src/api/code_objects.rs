//! Readers of code objects, and the deprecated code objects that both OpenMP runtimes still use.
//!
//! Both copy the bytes, so the client may change or free its buffer afterwards.

use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use hsa_sys::*;

use super::boundary::{Callback, Data, Descriptor, In, Info, Out, allocate_code, proceed};
use super::{executables, isas};
use crate::loader::{Deserialized, Source, Symbol};
use crate::runtime::Runtime;
use crate::status::{Result, refuse, require};

super::enter! {
    hsa_code_object_reader_create_from_file: read_file,
    hsa_code_object_reader_create_from_memory: read_memory,
    hsa_code_object_reader_destroy: destroy_reader,
    hsa_code_object_deserialize: deserialize,
    hsa_code_object_serialize: serialize,
    hsa_code_object_destroy: destroy,
    hsa_code_object_get_info: get_info,
    hsa_code_object_get_symbol: symbol,
    hsa_code_object_get_symbol_from_name: symbol_in_module,
    hsa_code_object_iterate_symbols: iterate_symbols,
    hsa_code_symbol_get_info: symbol_info,
}

fn room(size: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).or(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))?;
    Ok(bytes)
}

fn copy_of(bytes: In<c_void>, size: usize) -> Result<Source> {
    require(size > 0)?;
    let (file, bytes, mut copy) =
        (offlane_report::file_holding(bytes.address()), bytes.bytes(), room(size)?);
    copy.extend_from_slice(bytes.slice(size)?);
    Ok(Source { bytes: copy.into(), file })
}

fn add_reader(runtime: &Runtime, reader: &Out<hsa_code_object_reader_t>, source: Source) -> Result {
    reader.put_with(|| Ok(hsa_code_object_reader_t { handle: runtime.loader.readers.add(source) }))
}

fn read_memory(
    runtime: &Runtime,
    bytes: In<c_void>,
    size: usize,
    reader: Out<hsa_code_object_reader_t>,
) -> Result {
    add_reader(runtime, &reader, copy_of(bytes, size)?)
}

fn read_file(runtime: &Runtime, file: Descriptor, reader: Out<hsa_code_object_reader_t>) -> Result {
    let size =
        file.with_file(|file| file.metadata())?.or(Err(HSA_STATUS_ERROR_INVALID_FILE))?.len();
    read_part_of_file(runtime, file, 0, size as usize, reader)
}

pub(super) fn read_part_of_file(
    runtime: &Runtime,
    file: Descriptor,
    offset: usize,
    size: usize,
    reader: Out<hsa_code_object_reader_t>,
) -> Result {
    let source = file.with_file(|file| {
        let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        let length = file.metadata().map_or(0, |it| it.len() as usize);
        if size == 0 || offset.saturating_add(size) > length {
            return Err(HSA_STATUS_ERROR_INVALID_FILE);
        }
        let mut bytes = room(size)?;
        bytes.resize(size, 0);
        file.read_exact_at(&mut bytes, offset as u64).map_err(|error| {
            let path = path.clone().unwrap_or_default();
            refuse(HSA_STATUS_ERROR_INVALID_FILE, format_args!("cannot read {path:?}: {error}"))
        })?;
        Ok(Source { bytes: bytes.into(), file: path })
    });
    add_reader(runtime, &reader, source??)
}

fn destroy_reader(runtime: &Runtime, reader: hsa_code_object_reader_t) -> Result {
    runtime.loader.readers.remove(reader.handle).map(drop)
}

fn deserialize(
    runtime: &Runtime,
    bytes: Out<c_void>,
    size: usize,
    _options: In<c_char>,
    object: Out<hsa_code_object_t>,
) -> Result {
    object.put_with(|| {
        let (loader, source) = (&runtime.loader, Arc::new(copy_of(bytes.input(), size)?));
        let symbols = Symbol::all_of(&source.parse()?, 0, None);
        symbols.iter().for_each(|symbol| loader.code_symbols.insert(symbol.handle, symbol.clone()));
        Ok(hsa_code_object_t { handle: loader.code_objects.add(Deserialized { source, symbols }) })
    })
}

fn serialize(
    runtime: &Runtime,
    object: hsa_code_object_t,
    allocator: Callback<
        unsafe extern "C" fn(usize, hsa_callback_data_t, *mut *mut c_void) -> hsa_status_t,
    >,
    data: hsa_callback_data_t,
    _options: In<c_char>,
    start: Out<*mut c_void>,
    size: Out<usize>,
) -> Result {
    let bytes = &runtime.loader.code_objects.get(object.handle)?.source.bytes;
    size.put(bytes.len())?;
    start.put_with(|| {
        let (room, start) = allocate_code(allocator, data, bytes.len())?;
        room.put_all(bytes.iter().copied()).map(|()| start)
    })
}

fn destroy(runtime: &Runtime, object: hsa_code_object_t) -> Result {
    let object = runtime.loader.code_objects.remove(object.handle)?;
    object
        .symbols
        .iter()
        .try_for_each(|symbol| runtime.loader.code_symbols.remove(symbol.handle).map(drop))
}

fn get_info(
    runtime: &Runtime,
    object: hsa_code_object_t,
    attribute: hsa_code_object_info_t,
    value: Info,
) -> Result {
    let object = runtime.loader.code_objects.get(object.handle)?;
    match attribute {
        HSA_CODE_OBJECT_INFO_VERSION => {
            value.answer_text(&format!("{}.0", object.source.parse()?.version()), 64)
        }
        HSA_CODE_OBJECT_INFO_TYPE => value.answer(HSA_CODE_OBJECT_TYPE_PROGRAM),
        HSA_CODE_OBJECT_INFO_ISA => value.answer(isas::handle(object.source.parse()?.target())),
        HSA_CODE_OBJECT_INFO_MACHINE_MODEL => value.answer(HSA_MACHINE_MODEL_LARGE),
        HSA_CODE_OBJECT_INFO_PROFILE => value.answer(HSA_PROFILE_BASE),
        HSA_CODE_OBJECT_INFO_DEFAULT_FLOAT_ROUNDING_MODE => {
            value.answer(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn symbol(
    runtime: &Runtime,
    object: hsa_code_object_t,
    name: In<c_char>,
    symbol: Out<hsa_code_symbol_t>,
) -> Result {
    let (object, name) = (runtime.loader.code_objects.get(object.handle)?, name.text()?);
    let found = object.symbols.iter().find(|symbol| symbol.name == name);
    symbol.put(hsa_code_symbol_t {
        handle: found.ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)?.handle,
    })
}

/// Only HSAIL had modules.
fn symbol_in_module(
    runtime: &Runtime,
    object: hsa_code_object_t,
    _module: In<c_char>,
    name: In<c_char>,
    found: Out<hsa_code_symbol_t>,
) -> Result {
    symbol(runtime, object, name, found)
}

fn iterate_symbols(
    runtime: &Runtime,
    object: hsa_code_object_t,
    visitor: Callback<
        unsafe extern "C" fn(hsa_code_object_t, hsa_code_symbol_t, *mut c_void) -> hsa_status_t,
    >,
    data: Data,
) -> Result {
    let (found, visitor) = (runtime.loader.code_objects.get(object.handle)?, visitor.get()?);
    let mut symbols = found.symbols.iter().map(|it| hsa_code_symbol_t { handle: it.handle });
    symbols.try_for_each(|symbol| proceed(visitor(object, symbol, data.pointer())))
}

fn symbol_info(
    runtime: &Runtime,
    symbol: hsa_code_symbol_t,
    attribute: hsa_code_symbol_info_t,
    value: Info,
) -> Result {
    let symbol = runtime.loader.code_symbols.get(symbol.handle)?;
    // An executable's symbols have the same attributes, and then those that need an address.
    require(attribute < HSA_EXECUTABLE_SYMBOL_INFO_AGENT)?;
    executables::describe(&symbol, attribute, &value)
}
