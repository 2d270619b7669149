//! The one list of HSA's functions.
//!
//! It has all that ROCm 7.2 exports, except the finalizer, PC sampling, streaming counters, direct
//! access to files, mipmaps, and the second version of the export of a dma-buf.

/// Calls the macro `$expand` with every function of HSA.
///
/// An atomic operation is listed once, at its strongest ordering. Its weaker and its deprecated
/// names follow `also`, since a runtime may serve them all with the one function. The layout
/// of a shared image is passed as `c_void`. The types need `hsa_sys::*` in scope.
///
/// ```
/// macro_rules! names {
///     ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?
///        $(, also [$($alias:ident,)*])?;)*) => {
///         [$(stringify!($name), $($(stringify!($alias),)*)?)*]
///     };
/// }
/// let names = hsa_sys::functions!(names);
/// assert!(names.contains(&"hsa_init") && names.contains(&"hsa_signal_add_relaxed"));
/// ```
#[macro_export]
macro_rules! functions {
    ($expand:ident) => {
        $expand! {
            // The system and its agents.
            fn hsa_status_string(
                status: hsa_status_t, status_string: *mut *const c_char,
            ) -> hsa_status_t;
            fn hsa_init() -> hsa_status_t;
            fn hsa_shut_down() -> hsa_status_t;
            fn hsa_system_get_info(
                attribute: hsa_system_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_extension_get_name(extension: u16, name: *mut *const c_char) -> hsa_status_t;
            fn hsa_system_extension_supported(
                extension: u16, version_major: u16, version_minor: u16, result: *mut bool,
            ) -> hsa_status_t;
            fn hsa_system_major_extension_supported(
                extension: u16, version_major: u16, version_minor: *mut u16, result: *mut bool,
            ) -> hsa_status_t;
            fn hsa_system_get_extension_table(
                extension: u16, version_major: u16, version_minor: u16, table: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_system_get_major_extension_table(
                extension: u16, version_major: u16, table_length: usize, table: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_agent_get_info(
                agent: hsa_agent_t, attribute: hsa_agent_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_iterate_agents(
                callback: Option<unsafe extern "C" fn(hsa_agent_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_agent_get_exception_policies(
                agent: hsa_agent_t, profile: hsa_profile_t, mask: *mut u16,
            ) -> hsa_status_t;
            fn hsa_cache_get_info(
                cache: hsa_cache_t, attribute: hsa_cache_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_agent_iterate_caches(
                agent: hsa_agent_t,
                callback: Option<unsafe extern "C" fn(hsa_cache_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_agent_extension_supported(
                extension: u16, agent: hsa_agent_t, version_major: u16, version_minor: u16,
                result: *mut bool,
            ) -> hsa_status_t;
            fn hsa_agent_major_extension_supported(
                extension: u16, agent: hsa_agent_t, version_major: u16, version_minor: *mut u16,
                result: *mut bool,
            ) -> hsa_status_t;
            fn hsa_isa_from_name(name: *const c_char, isa: *mut hsa_isa_t) -> hsa_status_t;
            fn hsa_agent_iterate_isas(
                agent: hsa_agent_t,
                callback: Option<unsafe extern "C" fn(hsa_isa_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_isa_get_info(
                isa: hsa_isa_t, attribute: hsa_isa_info_t, index: u32, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_isa_get_info_alt(
                isa: hsa_isa_t, attribute: hsa_isa_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_isa_get_exception_policies(
                isa: hsa_isa_t, profile: hsa_profile_t, mask: *mut u16,
            ) -> hsa_status_t;
            fn hsa_isa_get_round_method(
                isa: hsa_isa_t, fp_type: hsa_fp_type_t, flush_mode: hsa_flush_mode_t,
                round_method: *mut hsa_round_method_t,
            ) -> hsa_status_t;
            fn hsa_wavefront_get_info(
                wavefront: hsa_wavefront_t, attribute: hsa_wavefront_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_isa_iterate_wavefronts(
                isa: hsa_isa_t,
                callback: Option<unsafe extern "C" fn(hsa_wavefront_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_isa_compatible(
                code_object_isa: hsa_isa_t, agent_isa: hsa_isa_t, result: *mut bool,
            ) -> hsa_status_t;
            fn hsa_amd_async_function(
                callback: Option<unsafe extern "C" fn(*mut c_void)>, arg: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_register_system_event_handler(
                callback: hsa_amd_system_event_callback_t, data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_agent_set_async_scratch_limit(
                agent: hsa_agent_t, threshold: usize,
            ) -> hsa_status_t;
            fn hsa_amd_enable_logging(flags: *mut u8, file: *mut c_void) -> hsa_status_t;

            // Signals.
            fn hsa_signal_create(
                initial_value: hsa_signal_value_t, num_consumers: u32,
                consumers: *const hsa_agent_t, signal: *mut hsa_signal_t,
            ) -> hsa_status_t;
            fn hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t;
            fn hsa_signal_load_scacquire(signal: hsa_signal_t) -> hsa_signal_value_t, also [
                hsa_signal_load_relaxed, hsa_signal_load_acquire,
            ];
            fn hsa_signal_store_screlease(signal: hsa_signal_t, value: hsa_signal_value_t), also [
                hsa_signal_store_relaxed, hsa_signal_store_release,
            ];
            fn hsa_signal_silent_store_screlease(
                signal: hsa_signal_t, value: hsa_signal_value_t,
            ), also [
                hsa_signal_silent_store_relaxed,
            ];
            fn hsa_signal_exchange_scacq_screl(
                signal: hsa_signal_t, value: hsa_signal_value_t,
            ) -> hsa_signal_value_t, also [
                hsa_signal_exchange_acq_rel, hsa_signal_exchange_scacquire,
                hsa_signal_exchange_acquire, hsa_signal_exchange_relaxed,
                hsa_signal_exchange_screlease, hsa_signal_exchange_release,
            ];
            fn hsa_signal_cas_scacq_screl(
                signal: hsa_signal_t, expected: hsa_signal_value_t, value: hsa_signal_value_t,
            ) -> hsa_signal_value_t, also [
                hsa_signal_cas_acq_rel, hsa_signal_cas_scacquire, hsa_signal_cas_acquire,
                hsa_signal_cas_relaxed, hsa_signal_cas_screlease, hsa_signal_cas_release,
            ];
            fn hsa_signal_add_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t), also [
                hsa_signal_add_acq_rel, hsa_signal_add_scacquire, hsa_signal_add_acquire,
                hsa_signal_add_relaxed, hsa_signal_add_screlease, hsa_signal_add_release,
            ];
            fn hsa_signal_subtract_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t), also [
                hsa_signal_subtract_acq_rel, hsa_signal_subtract_scacquire,
                hsa_signal_subtract_acquire, hsa_signal_subtract_relaxed,
                hsa_signal_subtract_screlease, hsa_signal_subtract_release,
            ];
            fn hsa_signal_and_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t), also [
                hsa_signal_and_acq_rel, hsa_signal_and_scacquire, hsa_signal_and_acquire,
                hsa_signal_and_relaxed, hsa_signal_and_screlease, hsa_signal_and_release,
            ];
            fn hsa_signal_or_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t), also [
                hsa_signal_or_acq_rel, hsa_signal_or_scacquire, hsa_signal_or_acquire,
                hsa_signal_or_relaxed, hsa_signal_or_screlease, hsa_signal_or_release,
            ];
            fn hsa_signal_xor_scacq_screl(signal: hsa_signal_t, value: hsa_signal_value_t), also [
                hsa_signal_xor_acq_rel, hsa_signal_xor_scacquire, hsa_signal_xor_acquire,
                hsa_signal_xor_relaxed, hsa_signal_xor_screlease, hsa_signal_xor_release,
            ];
            fn hsa_signal_wait_scacquire(
                signal: hsa_signal_t, condition: hsa_signal_condition_t,
                compare_value: hsa_signal_value_t, timeout_hint: u64,
                wait_state_hint: hsa_wait_state_t,
            ) -> hsa_signal_value_t, also [
                hsa_signal_wait_relaxed, hsa_signal_wait_acquire,
            ];
            fn hsa_signal_group_create(
                num_signals: u32, signals: *const hsa_signal_t, num_consumers: u32,
                consumers: *const hsa_agent_t, signal_group: *mut hsa_signal_group_t,
            ) -> hsa_status_t;
            fn hsa_signal_group_destroy(signal_group: hsa_signal_group_t) -> hsa_status_t;
            fn hsa_signal_group_wait_any_scacquire(
                signal_group: hsa_signal_group_t, conditions: *const hsa_signal_condition_t,
                compare_values: *const hsa_signal_value_t, wait_state_hint: hsa_wait_state_t,
                signal: *mut hsa_signal_t, value: *mut hsa_signal_value_t,
            ) -> hsa_status_t, also [
                hsa_signal_group_wait_any_relaxed,
            ];
            fn hsa_amd_signal_create(
                initial_value: hsa_signal_value_t, num_consumers: u32,
                consumers: *const hsa_agent_t, attributes: u64, signal: *mut hsa_signal_t,
            ) -> hsa_status_t;
            fn hsa_amd_signal_value_pointer(
                signal: hsa_signal_t, value_ptr: *mut *mut hsa_signal_value_t,
            ) -> hsa_status_t;
            fn hsa_amd_signal_async_handler(
                signal: hsa_signal_t, cond: hsa_signal_condition_t, value: hsa_signal_value_t,
                handler: hsa_amd_signal_handler, arg: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_signal_wait_all(
                signal_count: u32, signals: *mut hsa_signal_t, conds: *mut hsa_signal_condition_t,
                values: *mut hsa_signal_value_t, timeout_hint: u64, wait_hint: hsa_wait_state_t,
                satisfying_values: *mut hsa_signal_value_t,
            ) -> u32;
            fn hsa_amd_signal_wait_any(
                signal_count: u32, signals: *mut hsa_signal_t, conds: *mut hsa_signal_condition_t,
                values: *mut hsa_signal_value_t, timeout_hint: u64, wait_hint: hsa_wait_state_t,
                satisfying_value: *mut hsa_signal_value_t,
            ) -> u32;
            fn hsa_amd_ipc_signal_create(
                signal: hsa_signal_t, handle: *mut hsa_amd_ipc_memory_t,
            ) -> hsa_status_t;
            fn hsa_amd_ipc_signal_attach(
                handle: *const hsa_amd_ipc_memory_t, signal: *mut hsa_signal_t,
            ) -> hsa_status_t;

            // Queues.
            fn hsa_queue_create(
                agent: hsa_agent_t, size: u32, kind: hsa_queue_type_t,
                callback: Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
                data: *mut c_void, private_segment_size: u32, group_segment_size: u32,
                queue: *mut *mut hsa_queue_t,
            ) -> hsa_status_t;
            fn hsa_soft_queue_create(
                region: hsa_region_t, size: u32, kind: hsa_queue_type_t, features: u32,
                doorbell_signal: hsa_signal_t, queue: *mut *mut hsa_queue_t,
            ) -> hsa_status_t;
            fn hsa_queue_destroy(queue: *mut hsa_queue_t) -> hsa_status_t;
            fn hsa_queue_inactivate(queue: *mut hsa_queue_t) -> hsa_status_t;
            fn hsa_queue_load_read_index_scacquire(queue: *const hsa_queue_t) -> u64, also [
                hsa_queue_load_read_index_acquire, hsa_queue_load_read_index_relaxed,
            ];
            fn hsa_queue_load_write_index_scacquire(queue: *const hsa_queue_t) -> u64, also [
                hsa_queue_load_write_index_acquire, hsa_queue_load_write_index_relaxed,
            ];
            fn hsa_queue_store_write_index_screlease(queue: *const hsa_queue_t, value: u64), also [
                hsa_queue_store_write_index_relaxed, hsa_queue_store_write_index_release,
            ];
            fn hsa_queue_cas_write_index_scacq_screl(
                queue: *const hsa_queue_t, expected: u64, value: u64,
            ) -> u64, also [
                hsa_queue_cas_write_index_acq_rel, hsa_queue_cas_write_index_acquire,
                hsa_queue_cas_write_index_scacquire, hsa_queue_cas_write_index_relaxed,
                hsa_queue_cas_write_index_release, hsa_queue_cas_write_index_screlease,
            ];
            fn hsa_queue_add_write_index_scacq_screl(queue: *const hsa_queue_t, value: u64) -> u64, also [
                hsa_queue_add_write_index_acq_rel, hsa_queue_add_write_index_acquire,
                hsa_queue_add_write_index_scacquire, hsa_queue_add_write_index_relaxed,
                hsa_queue_add_write_index_release, hsa_queue_add_write_index_screlease,
            ];
            fn hsa_queue_store_read_index_screlease(queue: *const hsa_queue_t, value: u64), also [
                hsa_queue_store_read_index_relaxed, hsa_queue_store_read_index_release,
            ];
            fn hsa_amd_queue_cu_set_mask(
                queue: *const hsa_queue_t, num_cu_mask_count: u32, cu_mask: *const u32,
            ) -> hsa_status_t;
            fn hsa_amd_queue_cu_get_mask(
                queue: *const hsa_queue_t, num_cu_mask_count: u32, cu_mask: *mut u32,
            ) -> hsa_status_t;
            fn hsa_amd_queue_set_priority(
                queue: *mut hsa_queue_t, priority: hsa_amd_queue_priority_t,
            ) -> hsa_status_t;
            fn hsa_amd_queue_get_info(
                queue: *mut hsa_queue_t, attribute: hsa_queue_info_attribute_t, value: *mut c_void,
            ) -> hsa_status_t;

            // Memory.
            fn hsa_region_get_info(
                region: hsa_region_t, attribute: hsa_region_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_agent_iterate_regions(
                agent: hsa_agent_t,
                callback: Option<unsafe extern "C" fn(hsa_region_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_memory_allocate(
                region: hsa_region_t, size: usize, ptr: *mut *mut c_void,
            ) -> hsa_status_t;
            fn hsa_memory_free(ptr: *mut c_void) -> hsa_status_t;
            fn hsa_memory_copy(dst: *mut c_void, src: *const c_void, size: usize) -> hsa_status_t;
            fn hsa_memory_assign_agent(
                ptr: *mut c_void, agent: hsa_agent_t, access: hsa_access_permission_t,
            ) -> hsa_status_t;
            fn hsa_memory_register(ptr: *mut c_void, size: usize) -> hsa_status_t;
            fn hsa_memory_deregister(ptr: *mut c_void, size: usize) -> hsa_status_t;
            fn hsa_amd_coherency_get_type(
                agent: hsa_agent_t, kind: *mut hsa_amd_coherency_type_t,
            ) -> hsa_status_t;
            fn hsa_amd_coherency_set_type(
                agent: hsa_agent_t, kind: hsa_amd_coherency_type_t,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_get_info(
                memory_pool: hsa_amd_memory_pool_t, attribute: hsa_amd_memory_pool_info_t,
                value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_agent_iterate_memory_pools(
                agent: hsa_agent_t,
                callback: Option<unsafe extern "C" fn(hsa_amd_memory_pool_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_allocate(
                memory_pool: hsa_amd_memory_pool_t, size: usize, flags: u32, ptr: *mut *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_free(ptr: *mut c_void) -> hsa_status_t;
            fn hsa_amd_memory_async_copy(
                dst: *mut c_void, dst_agent: hsa_agent_t, src: *const c_void,
                src_agent: hsa_agent_t, size: usize, num_dep_signals: u32,
                dep_signals: *const hsa_signal_t, completion_signal: hsa_signal_t,
            ) -> hsa_status_t;
            fn hsa_amd_memory_async_copy_on_engine(
                dst: *mut c_void, dst_agent: hsa_agent_t, src: *const c_void,
                src_agent: hsa_agent_t, size: usize, num_dep_signals: u32,
                dep_signals: *const hsa_signal_t, completion_signal: hsa_signal_t,
                engine_id: hsa_amd_sdma_engine_id_t, force_copy_on_sdma: bool,
            ) -> hsa_status_t;
            fn hsa_amd_memory_get_preferred_copy_engine(
                dst_agent: hsa_agent_t, src_agent: hsa_agent_t, recommended_ids_mask: *mut u32,
            ) -> hsa_status_t;
            fn hsa_amd_memory_copy_engine_status(
                dst_agent: hsa_agent_t, src_agent: hsa_agent_t, engine_ids_mask: *mut u32,
            ) -> hsa_status_t;
            fn hsa_amd_memory_async_copy_rect(
                dst: *const hsa_pitched_ptr_t, dst_offset: *const hsa_dim3_t,
                src: *const hsa_pitched_ptr_t, src_offset: *const hsa_dim3_t,
                range: *const hsa_dim3_t, copy_agent: hsa_agent_t, dir: hsa_amd_copy_direction_t,
                num_dep_signals: u32, dep_signals: *const hsa_signal_t,
                completion_signal: hsa_signal_t,
            ) -> hsa_status_t;
            fn hsa_amd_agent_memory_pool_get_info(
                agent: hsa_agent_t, memory_pool: hsa_amd_memory_pool_t,
                attribute: hsa_amd_agent_memory_pool_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_agents_allow_access(
                num_agents: u32, agents: *const hsa_agent_t, flags: *const u32, ptr: *const c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_can_migrate(
                src_memory_pool: hsa_amd_memory_pool_t, dst_memory_pool: hsa_amd_memory_pool_t,
                result: *mut bool,
            ) -> hsa_status_t;
            fn hsa_amd_memory_migrate(
                ptr: *const c_void, memory_pool: hsa_amd_memory_pool_t, flags: u32,
            ) -> hsa_status_t;
            fn hsa_amd_memory_lock(
                host_ptr: *mut c_void, size: usize, agents: *mut hsa_agent_t, num_agent: c_int,
                agent_ptr: *mut *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_lock_to_pool(
                host_ptr: *mut c_void, size: usize, agents: *mut hsa_agent_t, num_agent: c_int,
                pool: hsa_amd_memory_pool_t, flags: u32, agent_ptr: *mut *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_unlock(host_ptr: *mut c_void) -> hsa_status_t;
            fn hsa_amd_memory_fill(ptr: *mut c_void, value: u32, count: usize) -> hsa_status_t;
            fn hsa_amd_interop_map_buffer(
                num_agents: u32, agents: *mut hsa_agent_t, interop_handle: c_int, flags: u32,
                size: *mut usize, ptr: *mut *mut c_void, metadata_size: *mut usize,
                metadata: *mut *const c_void,
            ) -> hsa_status_t;
            fn hsa_amd_interop_unmap_buffer(ptr: *mut c_void) -> hsa_status_t;
            fn hsa_amd_pointer_info(
                ptr: *const c_void, info: *mut hsa_amd_pointer_info_t,
                alloc: Option<unsafe extern "C" fn(usize) -> *mut c_void>,
                num_agents_accessible: *mut u32, accessible: *mut *mut hsa_agent_t,
            ) -> hsa_status_t;
            fn hsa_amd_pointer_info_set_userdata(
                ptr: *const c_void, userdata: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_ipc_memory_create(
                ptr: *mut c_void, len: usize, handle: *mut hsa_amd_ipc_memory_t,
            ) -> hsa_status_t;
            fn hsa_amd_ipc_memory_attach(
                handle: *const hsa_amd_ipc_memory_t, len: usize, num_agents: u32,
                mapping_agents: *const hsa_agent_t, mapped_ptr: *mut *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_ipc_memory_detach(mapped_ptr: *mut c_void) -> hsa_status_t;
            fn hsa_amd_register_deallocation_callback(
                ptr: *mut c_void, callback: hsa_amd_deallocation_callback_t,
                user_data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_deregister_deallocation_callback(
                ptr: *mut c_void, callback: hsa_amd_deallocation_callback_t,
            ) -> hsa_status_t;
            fn hsa_amd_portable_export_dmabuf(
                ptr: *const c_void, size: usize, dmabuf: *mut c_int, offset: *mut u64,
            ) -> hsa_status_t;
            fn hsa_amd_portable_close_dmabuf(dmabuf: c_int) -> hsa_status_t;

            // Code.
            fn hsa_code_object_reader_create_from_file(
                file: c_int, code_object_reader: *mut hsa_code_object_reader_t,
            ) -> hsa_status_t;
            fn hsa_code_object_reader_create_from_memory(
                code_object: *const c_void, size: usize,
                code_object_reader: *mut hsa_code_object_reader_t,
            ) -> hsa_status_t;
            fn hsa_code_object_reader_destroy(
                code_object_reader: hsa_code_object_reader_t,
            ) -> hsa_status_t;
            fn hsa_executable_create(
                profile: hsa_profile_t, executable_state: hsa_executable_state_t,
                options: *const c_char, executable: *mut hsa_executable_t,
            ) -> hsa_status_t;
            fn hsa_executable_create_alt(
                profile: hsa_profile_t,
                default_float_rounding_mode: hsa_default_float_rounding_mode_t,
                options: *const c_char, executable: *mut hsa_executable_t,
            ) -> hsa_status_t;
            fn hsa_executable_destroy(executable: hsa_executable_t) -> hsa_status_t;
            fn hsa_executable_load_program_code_object(
                executable: hsa_executable_t, code_object_reader: hsa_code_object_reader_t,
                options: *const c_char, loaded_code_object: *mut hsa_loaded_code_object_t,
            ) -> hsa_status_t;
            fn hsa_executable_load_agent_code_object(
                executable: hsa_executable_t, agent: hsa_agent_t,
                code_object_reader: hsa_code_object_reader_t, options: *const c_char,
                loaded_code_object: *mut hsa_loaded_code_object_t,
            ) -> hsa_status_t;
            fn hsa_executable_freeze(
                executable: hsa_executable_t, options: *const c_char,
            ) -> hsa_status_t;
            fn hsa_executable_get_info(
                executable: hsa_executable_t, attribute: hsa_executable_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_global_variable_define(
                executable: hsa_executable_t, variable_name: *const c_char, address: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_agent_global_variable_define(
                executable: hsa_executable_t, agent: hsa_agent_t, variable_name: *const c_char,
                address: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_readonly_variable_define(
                executable: hsa_executable_t, agent: hsa_agent_t, variable_name: *const c_char,
                address: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_validate(
                executable: hsa_executable_t, result: *mut u32,
            ) -> hsa_status_t;
            fn hsa_executable_validate_alt(
                executable: hsa_executable_t, options: *const c_char, result: *mut u32,
            ) -> hsa_status_t;
            fn hsa_executable_get_symbol(
                executable: hsa_executable_t, module_name: *const c_char,
                symbol_name: *const c_char, agent: hsa_agent_t, call_convention: i32,
                symbol: *mut hsa_executable_symbol_t,
            ) -> hsa_status_t;
            fn hsa_executable_get_symbol_by_name(
                executable: hsa_executable_t, symbol_name: *const c_char,
                agent: *const hsa_agent_t, symbol: *mut hsa_executable_symbol_t,
            ) -> hsa_status_t;
            fn hsa_executable_symbol_get_info(
                executable_symbol: hsa_executable_symbol_t,
                attribute: hsa_executable_symbol_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_iterate_symbols(
                executable: hsa_executable_t,
                callback: Option<unsafe extern "C" fn(hsa_executable_t, hsa_executable_symbol_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_iterate_agent_symbols(
                executable: hsa_executable_t, agent: hsa_agent_t,
                callback: Option<unsafe extern "C" fn(hsa_executable_t, hsa_agent_t, hsa_executable_symbol_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_iterate_program_symbols(
                executable: hsa_executable_t,
                callback: Option<unsafe extern "C" fn(hsa_executable_t, hsa_executable_symbol_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_code_object_serialize(
                code_object: hsa_code_object_t,
                alloc_callback: Option<unsafe extern "C" fn(usize, hsa_callback_data_t, *mut *mut c_void) -> hsa_status_t>,
                callback_data: hsa_callback_data_t, options: *const c_char,
                serialized_code_object: *mut *mut c_void, serialized_code_object_size: *mut usize,
            ) -> hsa_status_t;
            fn hsa_code_object_deserialize(
                serialized_code_object: *mut c_void, serialized_code_object_size: usize,
                options: *const c_char, code_object: *mut hsa_code_object_t,
            ) -> hsa_status_t;
            fn hsa_code_object_destroy(code_object: hsa_code_object_t) -> hsa_status_t;
            fn hsa_code_object_get_info(
                code_object: hsa_code_object_t, attribute: hsa_code_object_info_t,
                value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_executable_load_code_object(
                executable: hsa_executable_t, agent: hsa_agent_t, code_object: hsa_code_object_t,
                options: *const c_char,
            ) -> hsa_status_t;
            fn hsa_code_object_get_symbol(
                code_object: hsa_code_object_t, symbol_name: *const c_char,
                symbol: *mut hsa_code_symbol_t,
            ) -> hsa_status_t;
            fn hsa_code_object_get_symbol_from_name(
                code_object: hsa_code_object_t, module_name: *const c_char,
                symbol_name: *const c_char, symbol: *mut hsa_code_symbol_t,
            ) -> hsa_status_t;
            fn hsa_code_symbol_get_info(
                code_symbol: hsa_code_symbol_t, attribute: hsa_code_symbol_info_t,
                value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_code_object_iterate_symbols(
                code_object: hsa_code_object_t,
                callback: Option<unsafe extern "C" fn(hsa_code_object_t, hsa_code_symbol_t, *mut c_void) -> hsa_status_t>,
                data: *mut c_void,
            ) -> hsa_status_t;

            // Profiling.
            fn hsa_amd_profiling_set_profiler_enabled(
                queue: *mut hsa_queue_t, enable: c_int,
            ) -> hsa_status_t;
            fn hsa_amd_profiling_async_copy_enable(enable: bool) -> hsa_status_t;
            fn hsa_amd_profiling_get_dispatch_time(
                agent: hsa_agent_t, signal: hsa_signal_t,
                time: *mut hsa_amd_profiling_dispatch_time_t,
            ) -> hsa_status_t;
            fn hsa_amd_profiling_get_async_copy_time(
                signal: hsa_signal_t, time: *mut hsa_amd_profiling_async_copy_time_t,
            ) -> hsa_status_t;
            fn hsa_amd_profiling_convert_tick_to_system_domain(
                agent: hsa_agent_t, agent_tick: u64, system_tick: *mut u64,
            ) -> hsa_status_t;

            // Virtual and shared virtual memory.
            fn hsa_amd_svm_attributes_set(
                ptr: *mut c_void, size: usize, attribute_list: *mut hsa_amd_svm_attribute_pair_t,
                attribute_count: usize,
            ) -> hsa_status_t;
            fn hsa_amd_svm_attributes_get(
                ptr: *mut c_void, size: usize, attribute_list: *mut hsa_amd_svm_attribute_pair_t,
                attribute_count: usize,
            ) -> hsa_status_t;
            fn hsa_amd_svm_prefetch_async(
                ptr: *mut c_void, size: usize, agent: hsa_agent_t, num_dep_signals: u32,
                dep_signals: *const hsa_signal_t, completion_signal: hsa_signal_t,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_address_reserve(
                va: *mut *mut c_void, size: usize, address: u64, flags: u64,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_address_reserve_align(
                va: *mut *mut c_void, size: usize, address: u64, alignment: u64, flags: u64,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_address_free(va: *mut c_void, size: usize) -> hsa_status_t;
            fn hsa_amd_vmem_handle_create(
                pool: hsa_amd_memory_pool_t, size: usize, kind: hsa_amd_memory_type_t, flags: u64,
                memory_handle: *mut hsa_amd_vmem_alloc_handle_t,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_handle_release(
                memory_handle: hsa_amd_vmem_alloc_handle_t,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_map(
                va: *mut c_void, size: usize, in_offset: usize,
                memory_handle: hsa_amd_vmem_alloc_handle_t, flags: u64,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_unmap(va: *mut c_void, size: usize) -> hsa_status_t;
            fn hsa_amd_vmem_set_access(
                va: *mut c_void, size: usize, desc: *const hsa_amd_memory_access_desc_t,
                desc_cnt: usize,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_get_access(
                va: *mut c_void, perms: *mut hsa_access_permission_t, agent_handle: hsa_agent_t,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_export_shareable_handle(
                dmabuf_fd: *mut c_int, handle: hsa_amd_vmem_alloc_handle_t, flags: u64,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_import_shareable_handle(
                dmabuf_fd: c_int, handle: *mut hsa_amd_vmem_alloc_handle_t,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_retain_alloc_handle(
                memory_handle: *mut hsa_amd_vmem_alloc_handle_t, addr: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_get_alloc_properties_from_handle(
                memory_handle: hsa_amd_vmem_alloc_handle_t, pool: *mut hsa_amd_memory_pool_t,
                kind: *mut hsa_amd_memory_type_t,
            ) -> hsa_status_t;

            // Images.
            fn hsa_ext_image_get_capability(
                agent: hsa_agent_t, geometry: u32, image_format: *const hsa_ext_image_format_t,
                capability_mask: *mut u32,
            ) -> hsa_status_t;
            fn hsa_ext_image_get_capability_with_layout(
                agent: hsa_agent_t, geometry: u32, image_format: *const hsa_ext_image_format_t,
                image_data_layout: u32, capability_mask: *mut u32,
            ) -> hsa_status_t;
            fn hsa_ext_image_data_get_info(
                agent: hsa_agent_t, image_descriptor: *const hsa_ext_image_descriptor_t,
                access_permission: hsa_access_permission_t,
                image_data_info: *mut hsa_ext_image_data_info_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_data_get_info_with_layout(
                agent: hsa_agent_t, image_descriptor: *const hsa_ext_image_descriptor_t,
                access_permission: hsa_access_permission_t, image_data_layout: u32,
                image_data_row_pitch: usize, image_data_slice_pitch: usize,
                image_data_info: *mut hsa_ext_image_data_info_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_create(
                agent: hsa_agent_t, image_descriptor: *const hsa_ext_image_descriptor_t,
                image_data: *const c_void, access_permission: hsa_access_permission_t,
                image: *mut hsa_ext_image_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_create_with_layout(
                agent: hsa_agent_t, image_descriptor: *const hsa_ext_image_descriptor_t,
                image_data: *const c_void, access_permission: hsa_access_permission_t,
                image_data_layout: u32, image_data_row_pitch: usize, image_data_slice_pitch: usize,
                image: *mut hsa_ext_image_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_destroy(agent: hsa_agent_t, image: hsa_ext_image_t) -> hsa_status_t;
            fn hsa_ext_image_copy(
                agent: hsa_agent_t, src_image: hsa_ext_image_t, src_offset: *const hsa_dim3_t,
                dst_image: hsa_ext_image_t, dst_offset: *const hsa_dim3_t, range: *const hsa_dim3_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_import(
                agent: hsa_agent_t, src_memory: *const c_void, src_row_pitch: usize,
                src_slice_pitch: usize, dst_image: hsa_ext_image_t,
                image_region: *const hsa_ext_image_region_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_export(
                agent: hsa_agent_t, src_image: hsa_ext_image_t, dst_memory: *mut c_void,
                dst_row_pitch: usize, dst_slice_pitch: usize,
                image_region: *const hsa_ext_image_region_t,
            ) -> hsa_status_t;
            fn hsa_ext_image_clear(
                agent: hsa_agent_t, image: hsa_ext_image_t, data: *const c_void,
                image_region: *const hsa_ext_image_region_t,
            ) -> hsa_status_t;
            fn hsa_ext_sampler_create(
                agent: hsa_agent_t, sampler_descriptor: *const hsa_ext_sampler_descriptor_t,
                sampler: *mut hsa_ext_sampler_t,
            ) -> hsa_status_t;
            fn hsa_ext_sampler_create_v2(
                agent: hsa_agent_t, sampler_descriptor: *const hsa_ext_sampler_descriptor_v2_t,
                sampler: *mut hsa_ext_sampler_t,
            ) -> hsa_status_t;
            fn hsa_ext_sampler_destroy(
                agent: hsa_agent_t, sampler: hsa_ext_sampler_t,
            ) -> hsa_status_t;
            fn hsa_amd_image_create(
                agent: hsa_agent_t, image_descriptor: *const hsa_ext_image_descriptor_t,
                image_layout: *const c_void, image_data: *const c_void,
                access_permission: hsa_access_permission_t, image: *mut hsa_ext_image_t,
            ) -> hsa_status_t;
            fn hsa_amd_image_get_info_max_dim(
                agent: hsa_agent_t, attribute: hsa_agent_info_t, value: *mut c_void,
            ) -> hsa_status_t;
        }
    };
}
