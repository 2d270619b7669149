/* What the host and the sink of the MYO tests agree on. */

#include <myo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                        \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            _exit(1);                                                           \
        }                                                                       \
    } while (0)
#define OK(call) CHECK((call) == MYO_SUCCESS)

typedef struct Node {
    struct Node *next;
    long value;
} Node;

/* The argument of every remote function, each of which uses a few fields. */
typedef struct {
    Node *list;
    long number;
    long (*function)(long);
    MyoArena arena;
    MyoMutex mutex;
    MyoSem semaphore;
    MyoBarrier barrier;
} Work;

/* A loop's closure. */
typedef struct {
    uint64_t *totals; /* iterations, the sum of the pieces' ends, and the pid that ran them */
    uint64_t grain;
    uint64_t weight;
} Tally;

static inline void tally(const Tally *closure, uint64_t low, uint64_t high) {
    CHECK(low < high && (closure->grain == 0 || high - low <= closure->grain));
    __atomic_fetch_add(&closure->totals[0], (high - low) * closure->weight, __ATOMIC_RELAXED);
    /* This telescopes to the square of the count only if the pieces tile the range. */
    __atomic_fetch_add(&closure->totals[1], high * high - low * low, __ATOMIC_RELAXED);
    __atomic_store_n(&closure->totals[2], (uint64_t)getpid(), __ATOMIC_RELAXED);
}

static inline void body_32(void *closure, uint32_t low, uint32_t high) { tally(closure, low, high); }
static inline void body_64(void *closure, uint64_t low, uint64_t high) { tally(closure, low, high); }

static inline void push(Node **list, long value) {
    Node *node = myoSharedMalloc(sizeof *node);
    CHECK(node);
    *node = (Node){*list, value};
    *list = node;
}

static inline void count_in_turn(Work *work) {
    OK(myoBarrierWait(work->barrier));
    for (int round = 0; round < 5000; round++) {
        OK(myoMutexLock(work->mutex));
        work->number++;
        OK(myoMutexUnlock(work->mutex));
    }
}
