/* Soft queues, the layout of a GPU's queue, and who hears of a fault. */

#include "case.h"

#include <hsa/amd_hsa_queue.h>
#include <pthread.h>

enum { SLOTS = 4, PACKETS = 100 };

/* Adds up the first arguments of the packets, as an agent that is a thread would. */
static void *consume(void *soft_queue) {
    hsa_queue_t *soft = soft_queue;
    uintptr_t sum = 0;
    for (uint64_t index = 0; index < PACKETS; index++) {
        hsa_signal_wait_acquire(soft->doorbell_signal, HSA_SIGNAL_CONDITION_GTE, index, UINT64_MAX,
                                HSA_WAIT_STATE_BLOCKED);
        hsa_agent_dispatch_packet_t *packet = soft->base_address;
        packet += index % SLOTS;
        EQUAL(packet->header, HSA_PACKET_TYPE_AGENT_DISPATCH);
        sum += packet->arg[0];
        packet->header = HSA_PACKET_TYPE_INVALID;
        hsa_queue_store_read_index_release(soft, index + 1);
    }
    return (void *)sum;
}

CASE(a_soft_queue_is_left_to_its_client) {
    start();
    hsa_queue_t *soft;
    hsa_signal_t doorbell = new_signal(-1);
    OK(hsa_soft_queue_create((hsa_region_t){host_pool.handle}, SLOTS, HSA_QUEUE_TYPE_SINGLE,
                             HSA_QUEUE_FEATURE_AGENT_DISPATCH, doorbell, &soft));
    CHECK(soft->size == SLOTS && soft->features == HSA_QUEUE_FEATURE_AGENT_DISPATCH);
    pthread_t consumer;
    pthread_create(&consumer, NULL, consume, soft);
    for (uint64_t index = 0; index < PACKETS; index++) {
        EQUAL(hsa_queue_cas_write_index_acq_rel(soft, index, index + 1), index);
        while (index - hsa_queue_load_read_index_acquire(soft) >= SLOTS) usleep(10);
        hsa_agent_dispatch_packet_t *packet = soft->base_address;
        packet += index % SLOTS;
        EQUAL(packet->header, HSA_PACKET_TYPE_INVALID);
        *packet = (hsa_agent_dispatch_packet_t){.header = HSA_PACKET_TYPE_AGENT_DISPATCH, .arg = {index}};
        hsa_signal_store_release(doorbell, index);
    }
    void *sum;
    pthread_join(consumer, &sum);
    EQUAL(sum, PACKETS * (PACKETS - 1) / 2);
    OK(hsa_queue_destroy(soft));
    OK(hsa_signal_destroy(doorbell));
}

CASE(a_queue_has_amds_layout_and_waits_for_its_doorbell) {
    start();
    const amd_queue_t *inside = (const amd_queue_t *)queue;
    CHECK(queue->size == 64 && queue->features == HSA_QUEUE_FEATURE_KERNEL_DISPATCH);
    CHECK(inside->group_segment_aperture_base_hi != inside->private_segment_aperture_base_hi);
    hsa_signal_t done = enqueue(queue, find(kernels, "store.kd"), allocate(device_pool, 4), 1);
    usleep(MOMENT);
    CHECK(inside->write_dispatch_id == 1 && inside->read_dispatch_id == 0);
    ring(queue);
    await(done, 0);
    EQUAL(inside->read_dispatch_id, 1);
    EQUAL(*(uint16_t *)queue->base_address, HSA_PACKET_TYPE_INVALID);
}

CASE(a_mask_may_name_no_compute_unit) {
    start();
    uint32_t mask = 0, *cell = allocate(host_pool, 4);
    OK(hsa_amd_queue_cu_set_mask(queue, 32, &mask));
    await(launch(queue, "store.kd", cell, 9), 0);
    EQUAL(*cell, 9);
}

static hsa_status_t note_event(const hsa_amd_event_t *event, void *copy) {
    EQUAL(hsa_signal_load_scacquire(queue_error), 0);
    *(hsa_amd_event_t *)copy = *event;
    return HSA_STATUS_SUCCESS;
}

CASE(a_fault_reaches_the_system_handler_and_then_the_queue) {
    start();
    static hsa_amd_event_t event;
    static uint32_t victim = 1;
    OK(hsa_amd_register_system_event_handler(note_event, &event));
    hsa_signal_t done = launch(queue, "store.kd", &victim, 2);
    await(queue_error, HSA_STATUS_ERROR_MEMORY_FAULT);
    EQUAL(event.event_type, HSA_AMD_GPU_MEMORY_FAULT_EVENT);
    EQUAL(event.memory_fault.agent.handle, gpu.handle);
    EQUAL(event.memory_fault.virtual_address, &victim);
    EQUAL(event.memory_fault.fault_reason_mask, HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT);
    EQUAL(victim, 1);
    EQUAL(hsa_signal_load_scacquire(done), 1);
    OK(hsa_queue_destroy(queue));
}

static hsa_status_t linger(const hsa_amd_event_t *event, void *signal) {
    (void)event;
    hsa_signal_store_screlease(*(hsa_signal_t *)signal, 0);
    usleep(MOMENT);
    return HSA_STATUS_SUCCESS;
}

CASE(a_queue_that_is_destroyed_during_its_event_still_hears_of_it) {
    start();
    static hsa_signal_t has_begun;
    has_begun = new_signal(1);
    OK(hsa_amd_register_system_event_handler(linger, &has_begun));
    launch(queue, "store.kd", NULL, 1);
    await(has_begun, 0);
    OK(hsa_queue_destroy(queue));
    EQUAL(hsa_signal_load_scacquire(queue_error), HSA_STATUS_ERROR_MEMORY_FAULT);
}

CASE(without_a_callback_a_fault_still_ends_the_wait) {
    start();
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
    await(launch(queue, "store.kd", NULL, 1), 0);
    uint32_t *cell = allocate(host_pool, 4);
    await(launch(queue, "store.kd", cell, 2), 0);
    EQUAL(*cell, 2);
}

static hsa_signal_t faulty;

static void await_faulty(void) { await(faulty, 0); }

static void leave(hsa_status_t status, hsa_queue_t *source, void *unused) {
    (void)status, (void)source, (void)unused;
    exit(1);
}

/* This is what GCC's runtime does when an asynchronous kernel faults. */
CASE(an_exit_handler_waits_for_a_kernel_that_faulted) {
    start();
    atexit(await_faulty);
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, leave, NULL, ~0u, ~0u, &queue));
    faulty = enqueue(queue, find(kernels, "store.kd"), NULL, 1);
    ring(queue);
    await_faulty();
}
