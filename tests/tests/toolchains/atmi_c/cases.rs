//! The cases in `c/atmi`, by file. Each checks everything itself, and runs in both dependency modes.

use offlane_tests::output_of;

fn run(case: &str) {
    for mode in ["ATMI_SYNC_CALLBACK", "ATMI_SYNC_BARRIER_PKT"] {
        output_of(super::host(case).env("ATMI_DEPENDENCY_SYNC_TYPE", mode));
    }
}

macro_rules! cases {
    ($($file:ident { $($case:ident)* })*) => {$(
        mod $file {$(
            #[test]
            fn $case() {
                super::run(stringify!($case));
            }
        )*}
    )*};
}

cases! {
    machine {
        the_exported_data_has_its_values
        handles_do_not_outlive_a_restart
        gpus_can_be_asked_for_later
        a_forked_child_is_refused
        the_machine_lists_each_kind_of_device
        a_module_is_loaded_from_a_file_or_memory_at_a_place
        bad_modules_are_refused
        copies_are_tasks_and_keep_their_memory
        bad_copies_and_frees_are_refused
        variables_and_segment_sizes_are_found
        a_handler_gives_the_host_call_buffer
    }
    kernels {
        an_implementation_is_chosen_by_id_place_or_group
        bad_kernels_are_refused
        bad_launches_are_refused
        a_cpu_task_takes_sixty_four_arguments
        grids_have_the_macros_shapes_on_both_kinds_of_device
        a_local_pointer_is_given_as_its_size
    }
    tasks {
        a_task_waits_for_more_tasks_than_a_packet_holds
        groups_order_their_tasks_and_each_other
        a_created_task_shows_its_states_and_times
        activating_the_roots_of_a_graph_is_enough
        only_the_latest_tasks_that_a_wait_started_can_still_be_activated
        tasks_launch_tasks_and_fill_templates
        a_cycle_and_a_forgotten_template_are_errors
        a_task_knows_its_handles_and_cannot_finalize
        finalize_waits_for_what_can_run
        a_fault_fails_its_task_and_those_after_it
        finalize_tells_of_a_fault_that_nobody_waited_for
        an_exit_without_finalize_finishes_the_tasks
        threads_share_a_few_signals
    }
    enqueue {
        a_task_ends_with_all_that_descend_from_it
        every_item_launches_a_task_of_its_own
        bad_requests_and_failed_children_fail_the_task
    }
}
