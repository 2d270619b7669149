/* Signals, waits and asynchronous handlers. */

#include "newer.h"

#include <hsa/amd_hsa_signal.h>
#include <pthread.h>

CASE(a_signal_has_amds_layout_and_every_operation) {
    start();
    hsa_signal_t signal = new_signal(-7);
    const amd_signal_t *inside = (const amd_signal_t *)signal.handle;
    EQUAL(signal.handle % 64, 0);
    EQUAL(inside->kind, AMD_SIGNAL_KIND_USER);
    EQUAL(inside->value, -7);
    hsa_signal_add_relaxed(signal, 20);
    hsa_signal_subtract_acq_rel(signal, 1);
    hsa_signal_or_screlease(signal, 0x35);
    hsa_signal_and_scacquire(signal, ~4);
    hsa_signal_xor_release(signal, 3);
    EQUAL(hsa_signal_exchange_relaxed(signal, INT64_MIN), ((12 | 0x35) & ~4) ^ 3);
    EQUAL(hsa_signal_cas_scacq_screl(signal, 0, 1), INT64_MIN);
    EQUAL(hsa_signal_cas_acquire(signal, INT64_MIN, 2), INT64_MIN);
    EQUAL(hsa_signal_load_relaxed(signal), 2);
    hsa_signal_silent_store_relaxed(signal, 3);
    EQUAL(inside->value, 3);
}

static void *set_later(void *signal) {
    usleep(MOMENT);
    hsa_signal_store_release(*(hsa_signal_t *)signal, -4);
    return NULL;
}

static uint64_t clock_info(hsa_system_info_t attribute) {
    uint64_t value;
    OK(hsa_system_get_info(attribute, &value));
    return value;
}

CASE(waits_end_at_their_condition_or_their_time) {
    start();
    const hsa_wait_state_t hint = HSA_WAIT_STATE_ACTIVE;
    hsa_signal_t signals[2] = {new_signal(5), new_signal(5)};
    uint64_t limit = clock_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) / 100;
    for (hsa_signal_condition_t it = HSA_SIGNAL_CONDITION_EQ; it <= HSA_SIGNAL_CONDITION_GTE; it++) {
        const hsa_signal_value_t met[] = {5, 4, 6, 5}, unmet[] = {4, 5, 5, 6};
        EQUAL(hsa_signal_wait_relaxed(signals[0], it, met[it], UINT64_MAX, hint), 5);
        uint64_t before = clock_info(HSA_SYSTEM_INFO_TIMESTAMP);
        EQUAL(hsa_signal_wait_acquire(signals[0], it, unmet[it], limit, hint), 5);
        CHECK(clock_info(HSA_SYSTEM_INFO_TIMESTAMP) >= before + limit);
    }

    hsa_signal_condition_t conditions[2] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT};
    hsa_signal_value_t operands[2] = {0, 0}, value;
    EQUAL(hsa_amd_signal_wait_any(2, signals, conditions, operands, limit, hint, &value), UINT32_MAX);
    pthread_t setter;
    pthread_create(&setter, NULL, set_later, &signals[1]);
    EQUAL(hsa_amd_signal_wait_any(2, signals, conditions, operands, UINT64_MAX, hint, &value), 1);
    EQUAL(value, -4);
    pthread_join(setter, NULL);

    hsa_signal_value_t values[2];
    EQUAL(hsa_amd_signal_wait_all(2, signals, conditions, operands, limit, hint, values), UINT32_MAX);
    hsa_signal_t others[2] = {{0}, new_signal(5)};
    pthread_create(&setter, NULL, set_later, &others[1]);
    EQUAL(hsa_amd_signal_wait_all(2, others, conditions, operands, UINT64_MAX, hint, values), 0);
    CHECK(values[0] == 0 && values[1] == -4);
    pthread_join(setter, NULL);

    hsa_signal_group_t group;
    hsa_signal_t found;
    OK(hsa_signal_group_create(2, signals, 1, &cpu, &group));
    OK(hsa_signal_group_wait_any_relaxed(group, conditions, operands, hint, &found, &value));
    EQUAL(found.handle, signals[1].handle);
}

static hsa_signal_t watched, calls;
static pthread_t main_thread;

/* Takes the value away, as a handler that wants to be called again must. */
static bool count_call(hsa_signal_value_t value, void *data) {
    CHECK(data == &calls && !pthread_equal(pthread_self(), main_thread));
    hsa_signal_store_relaxed(watched, 0);
    hsa_signal_add_screlease(calls, 1);
    return value < 12;
}

CASE(a_handler_is_called_until_it_declines) {
    start();
    watched = new_signal(0), calls = new_signal(0), main_thread = pthread_self();
    OK(hsa_amd_signal_async_handler(watched, HSA_SIGNAL_CONDITION_GTE, 10, count_call, &calls));
    for (int value = 9; value <= 13; value++) {
        hsa_signal_store_screlease(watched, value);
        usleep(value == 9 || value == 13 ? MOMENT : 0);
        await(calls, value < 12 ? value - 9 : 3);
    }
}

CASE(a_handler_hears_of_work_that_ends_after_its_signal_is_destroyed) {
    start();
    watched = new_signal(0), calls = new_signal(0), main_thread = pthread_self();
    hsa_signal_t gate = new_signal(1), done = new_signal(13);
    uint32_t *cells = allocate(host_pool, 8);
    OK(hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_EQ, 12, count_call, &calls));
    OK(hsa_amd_memory_async_copy(cells, gpu, cells + 1, cpu, 4, 1, &gate, done));
    OK(hsa_signal_destroy(done));
    EQUAL(hsa_signal_destroy(done), HSA_STATUS_ERROR_INVALID_SIGNAL);
    /* Enough come and go that one would have taken its place. */
    for (int i = 0; i < 1000; i++) OK(hsa_signal_destroy(new_signal(0)));
    hsa_signal_store_screlease(gate, 0);
    await(calls, 1);
}

CASE(a_signal_has_its_times_in_the_ticks_of_the_gpu) {
    start();
    uint64_t before = clock_info(HSA_SYSTEM_INFO_TIMESTAMP), end;
    hsa_signal_t done = launch(queue, "store.kd", allocate(device_pool, 4), 1);
    await(done, 0);
    hsa_amd_profiling_dispatch_time_t time;
    OK(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
    OK(hsa_amd_profiling_convert_tick_to_system_domain(gpu, ((const amd_signal_t *)done.handle)->end_ts, &end));
    CHECK(before <= time.start && time.end == end && end <= clock_info(HSA_SYSTEM_INFO_TIMESTAMP));
}

static bool launch_next(hsa_signal_value_t value, void *cells) {
    EQUAL(value, 0);
    await(launch(queue, "copy.kd", (uint32_t *)cells + 1, (uintptr_t)cells), 0);
    hsa_signal_store_screlease(calls, 1);
    return false;
}

CASE(a_handler_may_launch_and_wait) {
    start();
    calls = new_signal(0);
    uint32_t *cells = allocate(host_pool, 8);
    hsa_signal_t first = launch(queue, "store.kd", cells, 42);
    OK(hsa_amd_signal_async_handler(first, HSA_SIGNAL_CONDITION_LT, 1, launch_next, cells));
    await(calls, 1);
    EQUAL(cells[1], 42);
}
