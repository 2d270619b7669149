/* Buffers: their contents, their kinds, and what waits for what. */

#include "case.h"

static int64_t *map(COIBUFFER buffer, COI_MAP_TYPE type, COIEVENT *done, COIMAPINSTANCE *mapping) {
    void *data;
    OK(COIBufferMap(buffer, 0, 0, type, 0, NULL, done, mapping, &data));
    return data;
}

static COIBUFFER wrap(Sink sink, uint32_t flags, void *memory) {
    COIBUFFER buffer;
    OK(COIBufferCreateFromMemory(32, COI_BUFFER_NORMAL, flags, memory, 1, &sink.process, &buffer));
    return buffer;
}

static void *destroy(void *buffer) {
    OK(COIBufferDestroy(buffer));
    return NULL;
}

CASE(a_buffer_starts_on_a_page_with_its_data_or_zeros) {
    Sink sink = start();
    const int64_t initial[4] = {5, 6, 7, 8};
    for (int round = 0; round < 2; round++) {
        COIBUFFER zeros = words(sink), filled;
        uint64_t address;
        OK(COIBufferCreate(32, COI_BUFFER_OPENCL, COI_OPTIMIZE_SINK_READ, initial, 1, &sink.process, &filled));
        CHECK(get(zeros, 0) == 0 && get(filled, 3) == 8 && call(sink, "first", filled, 0) == 5);
        OK(COIBufferGetSinkAddress(filled, &address));
        EQUAL(call(sink, "address", filled, 0), address);
        EQUAL(address % 4096, 0);
        put(zeros, 0, -1);
        destroy(zeros);
        destroy(filled);
    }
}

CASE(bad_buffers_are_refused) {
    Sink sink = start();
    COIPROCESS two[] = {sink.process, start().process};
    COIBUFFER buffer;
    int64_t memory[4];
#define CREATE(size, type, flags, count) COIBufferCreate(size, type, flags, NULL, count, two, &buffer)
#define WRAP(type, flags, memory, count) COIBufferCreateFromMemory(32, type, flags, memory, count, two, &buffer)
    EQUAL(CREATE(0, COI_BUFFER_NORMAL, 0, 1), COI_OUT_OF_RANGE);
    EQUAL(CREATE(8, COI_BUFFER_NORMAL, 0x200, 1), COI_OUT_OF_RANGE);
    EQUAL(CREATE(8, COI_BUFFER_NORMAL, 0, 0), COI_OUT_OF_RANGE);
    EQUAL(CREATE(8, COI_BUFFER_RESERVED_1, 0, 1), COI_NOT_SUPPORTED);
    EQUAL(CREATE(8, COI_BUFFER_NORMAL, COI_SINK_MEMORY, 1), COI_NOT_SUPPORTED);
    EQUAL(CREATE(UINT64_MAX, COI_BUFFER_NORMAL, 0, 1), COI_OUT_OF_MEMORY);
    EQUAL(CREATE(1ull << 40, COI_BUFFER_NORMAL, 0, 2), COI_OUT_OF_MEMORY);
    EQUAL(WRAP(COI_BUFFER_NORMAL, 0, NULL, 1), COI_INVALID_POINTER);
    EQUAL(WRAP(COI_BUFFER_OPENCL, COI_SINK_MEMORY, memory, 1), COI_NOT_SUPPORTED);
    EQUAL(WRAP(COI_BUFFER_NORMAL, COI_SINK_MEMORY, memory, 2), COI_ARGUMENT_MISMATCH);
}

CASE(copies_do_not_wait_for_calls) {
    Sink sink = start();
    COIBUFFER buffer = words(sink), other = words(sink);
    COIEVENT running = queue(sink, "await_write", buffer, COI_SINK_WRITE, 0, NULL);
    EQUAL(get(buffer, 0), 0);
    put(buffer, 2, 9);
    OK(COIBufferCopyEx(other, sink.process, buffer, 0, 16, 8, COI_COPY_USE_CPU, 0, NULL, NULL));
    EQUAL(await(running, 0), COI_TIME_OUT_REACHED);
    OK(COIBufferCopy(buffer, other, 8, 0, 8, COI_COPY_USE_DMA, 0, NULL, NULL));
    OK(await(running, -1));
    EQUAL(get(buffer, 0), 9);
    EQUAL(COIBufferCopy(buffer, buffer, 4, 0, 8, 0, 0, NULL, NULL), COI_MEMORY_OVERLAP);
}

CASE(a_mapping_waits_for_writers_and_keeps_calls_out) {
    Sink sink = start();
    COIBUFFER buffer = words(sink);
    COIEVENT go = user_event(), filled = user_event(), mapped, unmapped;
    COIMAPINSTANCE mapping;
    queue(sink, "append", buffer, COI_SINK_WRITE, 1, &go);
    int64_t *data = map(buffer, COI_MAP_READ_WRITE, &mapped, &mapping), word = 0;
    EQUAL(await(mapped, MOMENT), COI_TIME_OUT_REACHED);
    EQUAL(try_call(sink, buffer), COI_RETRY);
    EQUAL(COIBufferDestroy(buffer), COI_RETRY);
    EQUAL(COIBufferWrite(buffer, 0, &word, 8, 0, 0, NULL, NULL), COI_RETRY);
    OK(COIEventSignalUserEvent(go));
    OK(await(mapped, -1));
    EQUAL(data[0], 1);

    OK(COIBufferUnmap(mapping, 1, &filled, &unmapped));
    COIEVENT later = queue(sink, "append", buffer, COI_SINK_WRITE, 3, NULL);
    EQUAL(await(later, MOMENT), COI_TIME_OUT_REACHED);
    data[0] = 2;
    OK(COIEventSignalUserEvent(filled));
    EQUAL(*map(buffer, COI_MAP_READ_ONLY, NULL, &mapping), 23);
}

CASE(host_memory_is_copied_when_it_must_be) {
    Sink sink = start();
    int64_t memory[4] = {1};
    COIBUFFER buffer = wrap(sink, 0, memory);
    COIMAPINSTANCE mapping;
    COIEVENT filled = user_event();
    call(sink, "append", buffer, 2);
    CHECK(memory[0] == 1 && get(buffer, 0) == 12);
    EQUAL(map(buffer, COI_MAP_READ_WRITE, NULL, &mapping), memory);
    EQUAL(memory[0], 12);
    OK(COIBufferUnmap(mapping, 1, &filled, COI_EVENT_ASYNC));
    queue(sink, "append", buffer, COI_SINK_WRITE, 4, NULL);
    memory[0] = 3;
    OK(COIEventSignalUserEvent(filled));
    OK(COIBufferSetState(buffer, COI_PROCESS_SOURCE, COI_BUFFER_VALID, COI_BUFFER_MOVE, 0, NULL, NULL));
    EQUAL(memory[0], 34);

    memory[0] = 5;
    OK(COIBufferSetState(buffer, COI_SINK_OWNERS, COI_BUFFER_INVALID, COI_BUFFER_NO_MOVE, 0, NULL, NULL));
    call(sink, "append", buffer, 6);
    /* The only valid copy cannot be dropped. */
    OK(COIBufferSetState(buffer, sink.process, COI_BUFFER_INVALID, COI_BUFFER_NO_MOVE, 0, NULL, NULL));
    EQUAL(COIBufferSetState(buffer, COI_SINK_OWNERS, COI_BUFFER_INVALID, COI_BUFFER_MOVE, 0, NULL, NULL), COI_ARGUMENT_MISMATCH);
    EQUAL(COIBufferSetState(buffer, start().process, COI_BUFFER_VALID, COI_BUFFER_MOVE, 0, NULL, NULL), COI_MISSING_DEPENDENCY);
    OK(COIProcessDestroy(sink.process, -1, 0, NULL, NULL));
    destroy(buffer);
    EQUAL(memory[0], 56);
}

CASE(sink_memory_is_used_in_place) {
    Sink sink = start();
    int64_t address = call(sink, "cells_address", NULL, 0), word;
    COIBUFFER buffer = wrap(sink, COI_SINK_MEMORY, (void *)address);
    COIMAPINSTANCE mapping;
    EQUAL(call(sink, "address", buffer, 0), address);
    EQUAL(get(buffer, 2), 30);
    put(buffer, 1, 21);
    EQUAL(call(sink, "peek", NULL, address + 8), 21);
    map(buffer, COI_MAP_READ_WRITE, NULL, &mapping)[3] += 1;
    OK(COIBufferUnmap(mapping, 0, NULL, NULL));
    EQUAL(call(sink, "peek", NULL, address + 24), 41);
    EQUAL(COIBufferRead(wrap(sink, COI_SINK_MEMORY, (void *)8), 0, &word, 8, 0, 0, NULL, NULL), COI_ERROR);
    OK(try_call(sink, NULL));
}

CASE(every_kind_of_buffer_is_copied_to_every_other) {
    Sink one = start(), other = start();
    int64_t at_home[4] = {0}, on_both[4] = {0}, on_sink[4] = {0}, value = 0;
    COIBUFFER buffers[] = {words(one), words(other), wrap(one, 0, at_home), wrap(one, 0, on_both), wrap(one, 0, on_sink),
                           wrap(other, COI_SINK_MEMORY, (void *)call(other, "cells_address", NULL, 0))};
    OK(try_call(one, buffers[3]));
    call(one, "nothing", buffers[4], 0);
    for (int from = 0; from < 6; from++) {
        for (int to = 0; to < 6; to++) {
            put(buffers[from], 1, ++value);
            OK(COIBufferCopy(buffers[to], buffers[from], 0, 8, 8, 0, 0, NULL, NULL));
            EQUAL(get(buffers[to], 0), value);
        }
    }
    EQUAL(call(one, "first", buffers[3], 0), on_both[0]);
}

CASE(processes_share_a_buffer_in_order_at_one_address) {
    Sink one = start(), other = start();
    COIPROCESS both[] = {one.process, other.process};
    COIBUFFER buffer;
    COIMAPINSTANCE mapping;
    COIEVENT go = user_event();
    uint64_t address;
    OK(COIBufferCreate(32, COI_BUFFER_NORMAL, COI_SAME_ADDRESS_SINKS, NULL, 2, both, &buffer));
    OK(COIBufferGetSinkAddressEx(other.process, buffer, &address));
    EQUAL(call(one, "address", buffer, 0), address);
    EQUAL(call(other, "address", buffer, 0), address);
    EQUAL(COIBufferGetSinkAddressEx(start().process, buffer, &address), COI_OUT_OF_RANGE);
    for (int digit = 1; digit <= 6; digit++) queue(digit % 2 ? one : other, "append", buffer, COI_SINK_WRITE, digit, digit == 1 ? &go : NULL);
    usleep(1000 * MOMENT);
    OK(COIEventSignalUserEvent(go));
    EQUAL(call(one, "first", buffer, 0), 123456);

    for (int count = 1; count <= 2; count++) {
        OK(COIBufferCreate(32, COI_BUFFER_NORMAL, COI_SAME_ADDRESS_SINKS_AND_SOURCE, NULL, count, both, &buffer));
        int64_t *data = map(buffer, COI_MAP_WRITE_ENTIRE_BUFFER, NULL, &mapping);
        data[2] = 77;
        OK(COIBufferUnmap(mapping, 0, NULL, NULL));
        EQUAL(call(count == 1 ? one : other, "peek", NULL, (intptr_t)&data[2]), 77);
        destroy(buffer);
    }
}

CASE(sub_buffers_are_parts_of_their_parent) {
    Sink sink = start();
    COIBUFFER parent, low, high;
    COIMAPINSTANCE mapping;
    OK(COIBufferCreate(32, COI_BUFFER_OPENCL, 0, NULL, 1, &sink.process, &parent));
    EQUAL(COIBufferCreateSubBuffer(parent, 16, 17, &low), COI_OUT_OF_RANGE);
    OK(COIBufferCreateSubBuffer(parent, 16, 0, &low));
    OK(COIBufferCreateSubBuffer(parent, 16, 16, &high));
    map(low, COI_MAP_READ_WRITE, NULL, &mapping)[1] = 8;
    call(sink, "append", high, 9);
    EQUAL(call(sink, "length", high, 0), 16);
    CHECK(get(parent, 1) == 8 && get(parent, 2) == 9 && get(high, 0) == 9);
    EQUAL(try_call(sink, parent), COI_RETRY);
    OK(COIBufferUnmap(mapping, 0, NULL, NULL));
    EQUAL(COIBufferCopy(parent, high, 20, 0, 8, 0, 0, NULL, NULL), COI_MEMORY_OVERLAP);
    destroy(low);
    EQUAL(COIBufferDestroy(parent), COI_RETRY);
    destroy(high);
    destroy(parent);
}

CASE(destroying_a_buffer_waits_for_calls_and_copies) {
    Sink sink = start();
    for (int copy = 0; copy < 2; copy++) {
        COIBUFFER buffer = words(sink);
        COIEVENT go = user_event();
        int64_t word = -1;
        if (copy) OK(COIBufferRead(buffer, 0, &word, 8, 0, 1, &go, COI_EVENT_ASYNC));
        else queue(sink, "nothing", buffer, COI_SINK_READ, 0, &go);
        pthread_t thread = blocked(destroy, buffer);
        OK(COIEventSignalUserEvent(go));
        pthread_join(thread, NULL);
        EQUAL(word, copy ? 0 : -1);
    }
}

CASE(references_keep_a_buffer_until_the_last_is_released) {
    Sink sink = start();
    COIBUFFER buffer = words(sink);
    int64_t address = call(sink, "address", buffer, 0);
    EQUAL(call(sink, "release_ref", NULL, address), COI_INVALID_HANDLE);
    EQUAL(call(sink, "release_ref", NULL, 0), COI_INVALID_POINTER);
    OK(call(sink, "add_ref", buffer, 0));
    queue(sink, "append", buffer, COI_SINK_WRITE_ADDREF, 5, NULL);
    OK(COIBufferAddRefcnt(sink.process, buffer, 2));
    EQUAL(COIBufferReleaseRefcnt(sink.process, buffer, 5), COI_OUT_OF_RANGE);
    OK(COIBufferReleaseRefcnt(sink.process, buffer, 3));
    pthread_t thread = blocked(destroy, buffer);
    EQUAL(call(sink, "peek", NULL, address), 5);
    OK(call(sink, "release_ref", NULL, address));
    pthread_join(thread, NULL);

    /* A dead sink holds nothing. */
    buffer = words(sink);
    OK(call(sink, "add_ref", buffer, 0));
    OK(COIProcessDestroy(sink.process, 0, 1, NULL, NULL));
    destroy(buffer);
}

CASE(sections_of_arrays_are_copied_between_shapes) {
    Sink sink = start();
    int32_t cube[3][4][5], grid[4][6] = {{0}}, line[8];
    COIBUFFER buffer;
    for (int index = 0; index < 60; index++) cube[index / 20][index / 5 % 4][index % 5] = index;
    OK(COIBufferCreate(8 + sizeof grid, COI_BUFFER_NORMAL, 0, NULL, 1, &sink.process, &buffer));

    /* cube[0 and 2][1 to 2][0 and 3] goes to grid[1 and 3][1 to 4], whose rows count from one. */
    arr_desc from = {(intptr_t)cube, 3, {{80, 0, 0, 2, 2}, {20, 0, 1, 2, 1}, {4, 0, 0, 4, 3}}};
    arr_desc in_buffer = {0, 2, {{24, 1, 2, 4, 2}, {4, 0, 1, 4, 1}}};
    OK(COIBufferWriteMultiD(buffer, sink.process, 8, &in_buffer, &from, 0, 0, NULL, NULL));
    OK(COIBufferRead(buffer, 8, grid, sizeof grid, 0, 0, NULL, NULL));
    const int32_t expected[4][6] = {{0}, {0, 5, 8, 10, 13, 0}, {0}, {0, 45, 48, 50, 53, 0}};
    CHECK(!memcmp(grid, expected, sizeof grid));

    arr_desc backwards = {(intptr_t)line, 1, {{4, 0, 7, 0, -1}}};
    OK(COIBufferReadMultiD(buffer, 8, &backwards, &in_buffer, 0, 0, NULL, NULL));
    CHECK(!memcmp(line, (int32_t[]){53, 50, 48, 45, 13, 10, 8, 5}, sizeof line));

#define READ_GIVES(offset, status) EQUAL(COIBufferReadMultiD(buffer, offset, &backwards, &in_buffer, 0, 0, NULL, NULL), status)
    READ_GIVES(16, COI_OUT_OF_RANGE);
    backwards.dim[0].lower = 6;
    READ_GIVES(8, COI_SIZE_MISMATCH);
    backwards.dim[0].stride = 0;
    READ_GIVES(8, COI_OUT_OF_RANGE);
    backwards.dim[0] = (dim_desc){INT64_MAX, 0, 0, 7, 1};
    READ_GIVES(8, COI_OUT_OF_RANGE);
    backwards.rank = 4;
    READ_GIVES(8, COI_NOT_SUPPORTED);
}
