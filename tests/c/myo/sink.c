/* The device of the MYO tests. With an argument, it leaves myoiLibInit to a run function. */

#include "shared.h"

#include <signal.h>
#include <sink/COIProcess_sink.h>

static long *early, *late;
static long greetings;
static long (*own_thunk)(long);

#define REMOTE(name) static void name(Work *work __attribute__((unused)))

REMOTE(whoami) { work->number = getpid(); }

/* Frees the list, and leaves a longer one of its own with the values doubled. */
REMOTE(rebuild) {
    Node *rebuilt = NULL;
    while (work->list) {
        Node *node = work->list;
        push(&rebuilt, 2 * node->value);
        work->list = node->next;
        myoSharedFree(node);
    }
    push(&rebuilt, 1);
    work->list = rebuilt;
}

REMOTE(read_variables) { work->number = (early ? (*early)++ : -100) + (late ? *late : 0); }
REMOTE(greet) { greetings++; }
REMOTE(count_greetings) { work->number = greetings; }
REMOTE(follow_pointer) { work->number = work->function == own_thunk ? work->function(work->number) : -1; }
REMOTE(take_turns) { count_in_turn(work); }
REMOTE(await_post) { OK(myoSemWait(work->semaphore)); }
REMOTE(try_acquire) { work->number = myoArenaAcquire(work->arena); }

REMOTE(grow_in_arena) {
    OK(myoArenaAcquireOwnership(work->arena));
    work->list->next = myoArenaAlignedMalloc(work->arena, sizeof(Node), 512);
    work->list->next->value = work->list->value + 1;
    OK(myoArenaReleaseOwnership(work->arena));
}

REMOTE(touch) { work->list->value++; }

REMOTE(die_holding) {
    OK(myoMutexLock(work->mutex));
    OK(myoArenaAcquireOwnership(work->arena));
    raise(SIGKILL);
}

static long transform(long number) { return 10 * number; }
static void call_transform(Work *work) { work->number = transform(work->number); }

static MyoError register_all(void) {
#define ENTRY(name) {#name, (void *)name, NULL, NULL}
    MyoiTargetSharedFptrEntry functions[] = {
        ENTRY(rebuild),    ENTRY(read_variables), ENTRY(greet),       ENTRY(count_greetings),
        ENTRY(take_turns), ENTRY(follow_pointer), ENTRY(await_post),  ENTRY(try_acquire),
        ENTRY(touch),      ENTRY(grow_in_arena),  ENTRY(die_holding), ENTRY(body_32),
        ENTRY(body_64),    {"transform", (void *)transform, (void *)call_transform, &own_thunk},
    };
    return myoiTargetFptrTableRegister(functions, sizeof functions / sizeof *functions, 0);
}

/* As liboffloadmic does it, while the host is in its own myoiLibInit. */
void server_myoinit(void) {
    OK(myoiLibInit(NULL, (void *)register_all));
    OK(myoAcquire());
    Node *list = NULL;
    push(&list, 1);
    myoSharedFree(list);
    OK(myoRelease());
}

void server_myofini(void) { myoiLibFini(); }

/* An ordinary run function, which sees the variables too. */
void late_is_bound(void) {
    OK(myoAcquire());
    CHECK(late && *late == 30);
    OK(myoRelease());
}

int main(int argc, char **argv) {
    (void)argc, (void)argv;
    MyoiMicSharedVarEntry variables[] = {{"early", &early}, {NULL, NULL}};
    OK(myoiMicVarTableRegister(variables, 2));
    OK(myoiVarRegister(&late, "late"));
    OK(myoiRemoteFuncRegister((MyoiRemoteFuncType)(void *)whoami, "whoami"));
#ifndef ONLY_MYO
    if (argc > 1) return COIProcessWaitForShutdown();
#endif
    OK(myoiLibInit(NULL, (void *)register_all));
    myoiLibFini();
    return 0;
}
