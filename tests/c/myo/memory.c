/* Cases: the heap, arenas, the three kinds of wait, deaths, and debug mode. */

#include "host.h"

#include <pthread.h>

void case_list(void) {
    Work *work = new_work();
    for (long value = 1; value <= 1000; value++) push(&work->list, value);
    COIPROCESS first = start_sink(0, NULL);
    OK(myoiLibInit(NULL, NULL));
    OK(call("rebuild", work, 0));
    COIPROCESS second = start_sink(0, NULL);
    OK(call("rebuild", work, 1));
    myoiLibFini();
    stop_sink(first);
    stop_sink(second);

    long sum = 0;
    while (work->list) {
        Node *node = work->list;
        sum += node->value;
        work->list = node->next;
        myoSharedFree(node);
    }
    CHECK(sum == 4 * 500500 + 2 + 1);
}

/* The sink knows nothing of MYO until it loads a library. */
void case_library(void) {
    COIPROCESS sink = start_sink(0, NULL);
    COILIBRARY library;
    Work *work = new_work();
    OK(myoiLibInit(NULL, NULL));
    CHECK(!myoiRemoteCall("rebuild", work, 0));
    CHECK(COIProcessLoadLibraryFromFile(sink, getenv("LIBRARY"), NULL, getenv("LIBRARIES"), &library) ==
          COI_SUCCESS);
    COIEVENT started = run_function(sink, "server_myoinit");
    CHECK(COIEventWait(1, &started, -1, 1, NULL, NULL) == COI_SUCCESS);
    OK(call("rebuild", work, 0));
    CHECK(work->list->value == 1);
}

void case_mistakes(void) {
    int local;
    MyoArena arena, found;
    for (size_t alignment = 1; alignment <= 1 << 22; alignment *= 2) {
        void *block = _Offload_shared_aligned_malloc(3, alignment);
        CHECK(block && (uintptr_t)block % alignment == 0 && (uintptr_t)block % 16 == 0);
        _Offload_shared_aligned_free(block);
    }
    CHECK(!myoSharedAlignedMalloc(8, 24) && !myoSharedMalloc(SIZE_MAX) && !myoSharedMalloc(1ul << 50));
    void *block = _Offload_shared_malloc(0);
    CHECK(block);
    _Offload_shared_free(block);
    myoSharedAlignedFree(block);
    myoSharedFree(&local);
    myoSharedFree(NULL);

    CHECK(myoArenaCreate((MyoOwnershipType)3, 0, &arena) == MYO_INVALID_ARGUMENT);
    CHECK(myoArenaCreate(MYO_ARENA_OURS, 0, NULL) == MYO_INVALID_ARGUMENT);
    OK(myoArenaCreate(MYO_ARENA_OURS, MYO_RELEASE_CONSISTENCY, &arena));
    char *text = myoArenaMalloc(arena, 100);
    OK(myoArenaGetHandle(text + 50, &found));
    CHECK(found == arena && myoArenaGetHandle(&local, &found) == MYO_INVALID_ARGUMENT);
    myoArenaFree(MYO_DEFAULT_ARENA, text);
    OK(myoArenaDestroy(arena));
    CHECK(!myoArenaMalloc(arena, 1) && myoArenaAcquire(arena) == MYO_INVALID_ARGUMENT);
    CHECK(myoArenaRelease(0) == MYO_INVALID_ARGUMENT);

    MyoMutex mutex;
    MyoSem semaphore;
    CHECK(myoSemCreate(-1, &semaphore) == MYO_INVALID_ARGUMENT);
    CHECK(myoBarrierCreate(0, &semaphore) == MYO_INVALID_ARGUMENT);
    OK(myoMutexCreate(&mutex));
    CHECK(myoMutexUnlock(mutex) == MYO_INVALID_ARGUMENT && myoSemPost(mutex) == MYO_INVALID_ARGUMENT);
    OK(myoMutexDestroy(mutex));
    CHECK(myoMutexLock(mutex) == MYO_INVALID_ARGUMENT && myoMutexLock(NULL) == MYO_INVALID_ARGUMENT);
    OK(myoiSupportsFeature(MYO_FEATURE_POST_LIB_INIT));
    CHECK(myoiSupportsFeature((MyoFeatureType)2) == MYO_FEATURE_NOT_IMPLEMENTED);
}

void case_ownership(void) {
    start_sink(0, NULL);
    OK(myoiLibInit(NULL, NULL));
    Work *work = new_work();
    OK(myoArenaCreate(MYO_ARENA_MINE, 0, &work->arena));
    MyoArena arena = work->arena;
    Node *node = work->list = myoArenaMalloc(arena, sizeof(Node));
    node->value = 41;
    OK(call("try_acquire", work, 0));
    CHECK(work->number == MYO_ERROR);

    MyoiRFuncCallHandle growing = myoiRemoteCall("grow_in_arena", work, 0);
    usleep(50000);
    CHECK(myoiCheckResult(growing) == MYO_ERROR);
    OK(myoArenaReleaseOwnership(arena));
    while (myoiCheckResult(growing) != MYO_SUCCESS) usleep(1000);
    OK(myoiGetResult(growing));
    OK(myoArenaAcquire(arena));
    CHECK(node->next->value == 42 && (uintptr_t)node->next % 512 == 0);
    myoArenaAlignedFree(arena, node->next);
    OK(myoAcquireOwnership());
    OK(myoReleaseOwnership());
}

static void *take_turns(void *work) {
    count_in_turn(work);
    for (int round = 0; round < 3000; round++) myoSharedFree(memset(myoSharedMalloc(20000), 0, 8));
    return NULL;
}

void case_waiting(void) {
    start_sink(0, NULL);
    start_sink(0, NULL);
    OK(myoiLibInit(NULL, NULL));
    Work *work = new_work();
    OK(myoMutexCreate(&work->mutex));
    OK(myoBarrierCreate(5, &work->barrier));
    OK(myoSemCreate(1, &work->semaphore));

    pthread_t thread;
    MyoiRFuncCallHandle calls[3];
    for (int index = 0; index < 3; index++) calls[index] = myoiRemoteCall("take_turns", work, index);
    CHECK(pthread_create(&thread, NULL, take_turns, work) == 0);
    take_turns(work);
    CHECK(pthread_join(thread, NULL) == 0);
    for (int index = 0; index < 3; index++) OK(myoiGetResult(calls[index]));
    CHECK(work->number == 5 * 5000);
    OK(myoMutexTryLock(work->mutex));
    CHECK(myoMutexTryLock(work->mutex) == MYO_ERROR);

    OK(myoSemTryWait(work->semaphore));
    CHECK(myoSemTryWait(work->semaphore) == MYO_ERROR);
    MyoiRFuncCallHandle waiting = myoiRemoteCall("await_post", work, 0);
    CHECK(myoiCheckResult(waiting) == MYO_ERROR && myoiDeviceReservations(0) == 1);
    OK(myoSemPost(work->semaphore));
    OK(myoiGetResult(waiting));
    CHECK(myoiDeviceReservations(0) == 0 && myoiGetResult(waiting) == MYO_INVALID_ARGUMENT);
    OK(myoSemDestroy(work->semaphore));
    OK(myoBarrierDestroy(work->barrier));
}

void case_death(void) {
    COIPROCESS victim = start_sink(0, NULL);
    OK(myoiLibInit(NULL, NULL));
    Work *work = new_work();
    OK(myoMutexCreate(&work->mutex));
    OK(myoSemCreate(0, &work->semaphore));
    OK(myoBarrierCreate(2, &work->barrier));
    OK(myoArenaCreate(MYO_ARENA_OURS, 0, &work->arena));

    MyoiRFuncCallHandle dying = myoiRemoteCall("die_holding", work, 0);
    CHECK(myoSemWait(work->semaphore) == MYO_ERROR && myoBarrierWait(work->barrier) == MYO_ERROR);
    CHECK(myoMutexLock(work->mutex) == MYO_ERROR && myoArenaAcquireOwnership(work->arena) == MYO_ERROR);
    CHECK(!myoArenaMalloc(work->arena, 1) && myoiGetResult(dying) == MYO_ERROR);
    CHECK(call("whoami", work, 0) != MYO_SUCCESS);
    OK(myoArenaDestroy(work->arena));

    CHECK(COIProcessDestroy(victim, -1, 0, NULL, NULL) == COI_SUCCESS);
    start_sink(0, NULL);
    OK(call("rebuild", work, 0));
    CHECK(work->list->value == 1);
}

void case_debug_mode(void) {
    start_sink(0, NULL);
    OK(myoiLibInit(NULL, NULL));
    Work *work = new_work();
    MyoArena unchecked, checked;
    OK(myoArenaCreate(MYO_ARENA_OURS, MYO_NO_CONSISTENCY, &unchecked));
    OK(myoArenaCreate(MYO_ARENA_OURS, 0, &checked));

    work->list = memset(myoArenaMalloc(unchecked, sizeof(Node)), 0, sizeof(Node));
    OK(myoArenaRelease(unchecked));
    OK(call("touch", work, 0));
    CHECK(work->list->value == 1);

    work->list = myoArenaMalloc(checked, sizeof(Node));
    CHECK(call("touch", work, 0) == MYO_ERROR);
    OK(myoRelease());
    puts("released");
    fflush(stdout);
    CHECK(*(volatile long *)&work->number == 0);
}
