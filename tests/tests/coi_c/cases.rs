//! The cases in `c/coi/host` that check everything themselves, by file.

macro_rules! cases {
    ($($file:ident { $($case:ident)* })*) => {$(
        mod $file {$(
            #[test]
            fn $case() {
                offlane_tests::output_of(&mut crate::host(stringify!($case)));
            }
        )*}
    )*};
}

cases! {
    processes {
        engines_are_counted_and_know_their_index
        an_engine_describes_this_machine
        a_sink_gets_its_arguments_and_environment
        bad_programs_are_refused
        calls_queue_until_the_sink_starts_them
        destroy_polls_times_out_and_forces
        null_stale_and_confused_handles_are_refused
        a_forked_child_is_refused_and_leaves_the_sink_alone
        buffer_space_and_cache_size_fault_the_pool_in
        dma_channels_share_a_large_copy
    }
    libraries {
        a_library_is_loaded_once_and_unloaded
        bad_libraries_are_refused
        a_sink_finds_its_libraries_on_the_search_path
        registered_libraries_satisfy_sinks_and_libraries
        a_sink_loads_a_library_itself
    }
    version_1 {
        version_1_loads_libraries_globally
    }
    pipelines {
        misc_data_and_results_of_any_size_arrive
        bad_calls_are_refused
        a_call_takes_the_most_buffers_and_one_twice
        access_flags_order_calls_across_pipelines
        destroying_a_pipeline_waits_for_its_calls_and_their_results
        a_result_is_there_once_any_later_event_is
        calls_with_only_data_run_in_order_behind_a_dependency
        threads_share_a_pipeline
        a_pipeline_has_its_cpu_and_its_stack
        pipelines_run_out_and_come_back
    }
    buffers {
        a_buffer_starts_on_a_page_with_its_data_or_zeros
        bad_buffers_are_refused
        copies_do_not_wait_for_calls
        a_mapping_waits_for_writers_and_keeps_calls_out
        host_memory_is_copied_when_it_must_be
        sink_memory_is_used_in_place
        every_kind_of_buffer_is_copied_to_every_other
        processes_share_a_buffer_in_order_at_one_address
        sub_buffers_are_parts_of_their_parent
        destroying_a_buffer_waits_for_calls_and_copies
        references_keep_a_buffer_until_the_last_is_released
        sections_of_arrays_are_copied_between_shapes
    }
    events {
        waits_are_for_all_or_for_any
        unregistering_cancels_waits_and_lets_work_go
        a_sink_signals_a_user_event
        the_latest_callback_runs_once_before_waits_return
        a_callback_hears_of_a_crash
        notifications_follow_each_stage
    }
    faults {
        queued_and_later_work_fails_after_a_crash
        destroy_reports_the_signal_and_leaves_no_zombie
        dependencies_and_finite_timeouts_work
        destroying_one_process_leaves_another_working
        a_sink_that_exits_early_fails_its_creation
        an_unknown_function_is_only_not_found
        ranges_outside_a_buffer_are_refused
    }
}
