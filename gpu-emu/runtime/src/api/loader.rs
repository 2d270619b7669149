//! AMD's loader extension, by which HIP, debuggers and profilers find loaded code.

use std::sync::Arc;

use hsa_sys::*;

use super::boundary::{Callback, Data, Info, Out, Visitor, entry, proceed, visit};
use crate::loader::Object;
use crate::runtime::Runtime;
use crate::status::{Result, ensure, require};

pub(super) const TABLE: hsa_ven_amd_loader_1_03_pfn_t = hsa_ven_amd_loader_1_03_pfn_t {
    hsa_ven_amd_loader_query_host_address: Some(entry(host_address)),
    hsa_ven_amd_loader_query_segment_descriptors: Some(entry(segments)),
    hsa_ven_amd_loader_query_executable: Some(entry(executable)),
    hsa_ven_amd_loader_executable_iterate_loaded_code_objects: Some(entry(iterate_objects)),
    hsa_ven_amd_loader_loaded_code_object_get_info: Some(entry(object_info)),
    hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size: Some(entry(
        super::code_objects::read_part_of_file,
    )),
    hsa_ven_amd_loader_iterate_executables: Some(entry(iterate_executables)),
};

fn object_at(runtime: &Runtime, address: *const c_void) -> Result<Arc<Object>> {
    match runtime.memory().find(address as u64).as_ref().map(|allocation| &allocation.role) {
        Some(crate::memory::Role::Segment(segment)) => Ok(segment.object.clone()),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn host_address(runtime: &Runtime, address: *const c_void, on_host: Out<*const c_void>) -> Result {
    object_at(runtime, address).and_then(|_| on_host.put(address))
}

fn executable(runtime: &Runtime, address: *const c_void, found: Out<hsa_executable_t>) -> Result {
    found.put(hsa_executable_t { handle: object_at(runtime, address)?.executable })
}

fn segments(
    runtime: &Runtime,
    list: Out<hsa_ven_amd_loader_segment_descriptor_t>,
    count: Out<usize>,
) -> Result {
    let room = count.input().get().ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    require((room > 0) == list.is_given())?;
    let objects = runtime.loader.objects.all();
    let all = objects.iter().flat_map(|object| {
        object.layout.iter().map(|segment| hsa_ven_amd_loader_segment_descriptor_t {
            agent: object.agent.unwrap_or_default(),
            executable: hsa_executable_t { handle: object.executable },
            code_object_storage_type: HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY,
            code_object_storage_base: object.source.bytes.as_ptr().cast(),
            code_object_storage_size: object.source.bytes.len(),
            code_object_storage_offset: segment.offset as usize,
            segment_base: segment.range.start as *const c_void,
            segment_size: (segment.range.end - segment.range.start) as usize,
        })
    });
    if room == 0 {
        return count.put(all.count());
    }
    ensure(room == all.clone().count(), HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS)?;
    list.put_all(all)
}

fn iterate_executables(
    runtime: &Runtime,
    visitor: Visitor<hsa_executable_t>,
    data: Data,
) -> Result {
    let all = runtime.loader.executables.all();
    visit(visitor, data, all.iter().map(|it| hsa_executable_t { handle: it.handle }))
}

fn iterate_objects(
    runtime: &Runtime,
    executable: hsa_executable_t,
    visitor: Callback<
        unsafe extern "C" fn(
            hsa_executable_t,
            hsa_loaded_code_object_t,
            *mut c_void,
        ) -> hsa_status_t,
    >,
    data: Data,
) -> Result {
    let (objects, visitor) =
        (runtime.loader.executables.get(executable.handle)?.objects(), visitor.get()?);
    let mut handles = objects.iter().map(|it| hsa_loaded_code_object_t { handle: it.handle });
    handles.try_for_each(|object| proceed(visitor(executable, object, data.pointer())))
}

fn object_info(
    runtime: &Runtime,
    object: hsa_loaded_code_object_t,
    attribute: hsa_ven_amd_loader_loaded_code_object_info_t,
    value: Info,
) -> Result {
    let object = runtime.loader.objects.get(object.handle)?;
    let (bytes, image) = (&object.source.bytes, &object.image);
    let uri = || {
        format!("memory://{}#offset={:p}&size={}", std::process::id(), bytes.as_ptr(), bytes.len())
    };
    match attribute {
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE => value.answer(object.executable),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_KIND => value.answer(match object.agent {
            Some(_) => HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_AGENT,
            None => HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_PROGRAM,
        }),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT => {
            value.answer(object.agent.unwrap_or_default())
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE => {
            value.answer(HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE => {
            value.answer(bytes.as_ptr())
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE => {
            value.answer(bytes.len())
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA
        | HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE => value.answer(image.start),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE => {
            value.answer(image.end - image.start)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH => value.answer(uri().len() as u32),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI => value.answer_text(&uri(), uri().len()),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}
