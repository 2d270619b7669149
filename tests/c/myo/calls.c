/* Cases: initialisation, the tables, remote calls, and the compiler's entry points. */

#include "host.h"

static long *early;
static long (*transform_thunk)(long);
static void *body_thunk;

static MyoiHostSharedFptrEntry functions[] = {
    {"transform", (void *)transform, &transform_thunk},
    {"body_32", (void *)body_32, &body_thunk},
    {"body_64", (void *)body_64, NULL},
    {NULL, NULL, NULL},
};

void case_tables(void) {
    *(early = myoSharedMalloc(sizeof *early)) = 5;
    MyoiSharedVarEntry variables[] = {{"early", early}};
    OK(myoiHostVarTablePropagate(variables, 1));
    OK(myoiHostFptrTableRegister(functions, 1, 0));
    COIPROCESS sink = start_sink(0, NULL);
    CHECK(!myoiRemoteCall("whoami", NULL, 0));
    OK(myoiLibInit(NULL, NULL));
    CHECK(answer("read_variables", 0) == 5 && *early == 6);

    long *late = myoSharedMalloc(sizeof *late), outside;
    *late = 30;
    OK(myoiVarRegister(&late, "late"));
    COIEVENT checked = run_function(sink, "late_is_bound");
    CHECK(COIEventWait(1, &checked, -1, 1, NULL, NULL) == COI_SUCCESS);
    start_sink(0, NULL);
    CHECK(answer("read_variables", 1) == 36);
    CHECK(myoiVarRegister(&late, "early") == MYO_ALREADY_EXISTS);
    variables[0] = (MyoiSharedVarEntry){"outside", &outside};
    CHECK(myoiHostVarTablePropagate(variables, 1) == MYO_INVALID_ARGUMENT);
    CHECK(myoiHostVarTablePropagate(NULL, 1) == MYO_INVALID_ARGUMENT);

    /* One pointer leads to the host's function here, and to the sink's there. */
    Work *work = new_work();
    *work = (Work){.number = 4, .function = transform_thunk};
    CHECK(work->function(4) == 5);
    OK(call("follow_pointer", work, 1));
    OK(myoiRemoteThunkCall((void *)transform_thunk, work, -1));
    CHECK(work->number == 400);

    CHECK(call("no_such_function", work, 0) == MYO_INVALID_ARGUMENT);
    CHECK(myoiRemoteThunkCall((void *)transform, work, 0) == MYO_INVALID_ARGUMENT);
    myoiLibFini();
    CHECK(myoiRemoteThunkCall((void *)transform_thunk, work, 0) == MYO_ALREADY_FINALIZED);
    CHECK(myoiLibInit(NULL, NULL) == MYO_ALREADY_FINALIZED);
}

static int host_steps;
static MyoError first_step(void) { return ++host_steps == 1 ? MYO_SUCCESS : MYO_ERROR; }
static void second_step(void) { host_steps *= 10; }

/* The order in which liboffloadmic starts and ends MYO, with its later list of parameters. */
void case_start_up(void) {
    COIPROCESS sinks[3];
    COIEVENT events[3];
    for (int index = 0; index < 3; index++) {
        sinks[index] = start_sink(2 - index, "later");
        events[index] = run_function(sinks[index], "server_myoinit");
    }
    union {
        MyoiUserParams entry;
        const void *pointer;
    } parameters[] = {
        {{MYOI_USERPARAMS_DEVID, 1}},
        {{MYOI_USERPARAMS_DEVID, 3}},
        {{MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC, MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC_ALL_NODES}},
        {.pointer = "greet"},
        {{MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC, 3}},
        {.pointer = "greet"},
        {{MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC, MYOI_USERPARAMS_POST_MYO_LIB_INIT_FUNC_HOST_NODE}},
        {.pointer = (void *)second_step},
        {{MYOI_USERPARAMS_LAST_MSG, 0}},
    };
    OK(myoiLibInit(parameters, (void *)first_step));
    CHECK(COIEventWait(3, events, -1, 1, NULL, NULL) == COI_SUCCESS && host_steps == 10);
    CHECK(answer("count_greetings", 0) == 1 && answer("count_greetings", 1) == 2);

    long pids[] = {answer("whoami", 0), answer("whoami", 1)};
    CHECK(pids[0] != pids[1] && pids[0] != getpid());
    CHECK(answer("whoami", -1) == pids[0] && answer("whoami", -2) == pids[0]);
    CHECK(answer("whoami", 2) == pids[0] && answer("whoami", 7) == pids[1]);
    CHECK(!myoiRemoteCall("whoami", NULL, -3));
    start_sink(2, NULL);
    CHECK(answer("count_greetings", 2) == 2);

    for (int index = 0; index < 3; index++) events[index] = run_function(sinks[index], "server_myofini");
    myoiLibFini();
    CHECK(COIEventWait(3, events, -1, 1, NULL, NULL) == COI_SUCCESS);
    for (int index = 0; index < 3; index++) stop_sink(sinks[index]);
}

static void allocate_early(void);
static void initialise_early(void) { *early = transform_thunk(6); }
static MyoiSharedVarEntry allocators[] = {{"early", (void *)allocate_early}, {NULL, NULL}};
static void allocate_early(void) { allocators[0].sharedAddr = early = _Offload_shared_malloc(sizeof *early); }

static void register_tables(void) {
    MyoiInitTableEntry initialisers[] = {{initialise_early}, {NULL}};
    OK(__offload_myoRegisterTables(initialisers, allocators + 1, functions + 3));
    CHECK(!early);
    OK(__offload_myoRegisterTables(initialisers, allocators, functions));
    CHECK(*early == 7);
}

static void copy_doubled(void *to, void *from) {
    *(Tally *)to = *(Tally *)from;
    ((Tally *)to)->weight *= 2;
}

/* Runs both kinds of loop. `copied` is whether they should get a copy of the closure. */
static void check_loops(int device, long pid, int copied) {
    uint64_t *totals = _Offload_shared_malloc(3 * sizeof *totals);
    const uint64_t counts[] = {0, 1, 1000, UINT32_MAX, 1ull << 40};
    for (int index = 0; index < 5; index++) {
        uint64_t count = counts[index];
        Tally closure = {totals, count / 100, 3};
        if (count <= UINT32_MAX) {
            memset(totals, 0, 3 * sizeof *totals);
            OK(__intel_cilk_for_32_offload(sizeof closure, NULL, device, body_thunk, &closure, count, closure.grain));
            CHECK(totals[0] == 3 * count && totals[1] == count * count);
        }
        memset(totals, 0, 3 * sizeof *totals);
        OK(__intel_cilk_for_64_offload(sizeof closure, copy_doubled, device, (void *)body_64, &closure, count,
                                       closure.grain));
        CHECK(totals[0] == (copied ? 6 : 3) * count && totals[1] == count * count);
        CHECK(totals[2] == (count ? (uint64_t)pid : 0));
    }
}

void case_offload(void) {
    register_tables();
    start_sink(0, NULL);
    start_sink(1, NULL);
    const int numbers[] = {-2, -1, 0, 1, 5}, indexes[] = {0, 0, 0, 1, 1};
    Work *work = new_work();
    for (int turn = 0; turn < 5; turn++) {
        int index = __offload_myoIsAvailable(numbers[turn]);
        CHECK(index == indexes[turn] && myoiDeviceReservations(index) == 1);
        work->number = turn;
        OK(__offload_myoiRemoteIThunkCall((void *)transform_thunk, work, index));
        CHECK(work->number == 10 * turn && myoiDeviceReservations(index) == 0);
    }
    CHECK(__offload_myoIsAvailable(-3) == MYO_OFFLOAD_FAILED && answer("read_variables", 1) == 7);
    check_loops(3, answer("whoami", 1), 1);
    CHECK(myoiDeviceReservations(1) == 0);
    CHECK(__intel_cilk_for_32_offload(0, NULL, 0, (void *)copy_doubled, NULL, 1, 1) == MYO_INVALID_ARGUMENT);
    __offload_myoFini();
    CHECK(__offload_myoIsAvailable(-2) == MYO_OFFLOAD_HOST);
}

void case_no_device(void) {
    register_tables();
    CHECK(__offload_myoIsAvailable(-2) == MYO_OFFLOAD_HOST);
    const int numbers[] = {-3, -1, 0, 4};
    for (int turn = 0; turn < 4; turn++) {
        CHECK(__offload_myoIsAvailable(numbers[turn]) == MYO_OFFLOAD_FAILED);
        CHECK(__intel_cilk_for_32_offload(0, NULL, numbers[turn], body_thunk, NULL, 1, 1) == MYO_OUT_OF_RANGE);
    }
    check_loops(-2, getpid(), 0);
    __offload_myoFini();
}
