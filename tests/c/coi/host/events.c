/* Waits, callbacks, user events and notifications. */

#include "case.h"

CASE(waits_are_for_all_or_for_any) {
    Sink sink = start();
    COIEVENT go = user_event(), events[] = {user_event(), queue(sink, "nothing", NULL, 0, 0, &go), user_event()};
    uint32_t count = 9, indexes[3];
    EQUAL(COIEventWait(0, events, 0, 1, NULL, NULL), COI_OUT_OF_RANGE);
    EQUAL(COIEventWait(1, events, -2, 1, NULL, NULL), COI_OUT_OF_RANGE);
    EQUAL(COIEventWait(1, NULL, 0, 1, NULL, NULL), COI_INVALID_POINTER);
    EQUAL(COIEventWait(3, events, 0, 0, NULL, NULL), COI_ARGUMENT_MISMATCH);
    EQUAL(COIEventWait(3, events, MOMENT, 0, &count, indexes), COI_TIME_OUT_REACHED);
    EQUAL(count, 0);
    OK(COIEventSignalUserEvent(go));
    OK(COIEventWait(3, events, -1, 0, &count, indexes));
    CHECK(count == 1 && indexes[0] == 1);
    OK(COIEventSignalUserEvent(events[2]));
    EQUAL(COIEventWait(3, events, MOMENT, 1, &count, indexes), COI_TIME_OUT_REACHED);
    CHECK(count == 2 && indexes[0] == 1 && indexes[1] == 2);
    OK(COIEventSignalUserEvent(events[0]));
    OK(COIEventWait(3, events, 0, 1, &count, indexes));
    EQUAL(count, 3);
}

static void *await_cancellation(void *event) {
    EQUAL(await(*(COIEVENT *)event, -1), COI_EVENT_CANCELED);
    return NULL;
}

CASE(unregistering_cancels_waits_and_lets_work_go) {
    Sink sink = start();
    COIEVENT event = user_event(), done = queue(sink, "nothing", NULL, 0, 0, &event);
    pthread_t thread = blocked(await_cancellation, &event);
    OK(COIEventUnregisterUserEvent(event));
    pthread_join(thread, NULL);
    await_cancellation(&event);
    OK(await(done, -1));
    EQUAL(COIEventUnregisterUserEvent(event), COI_INVALID_HANDLE);
    EQUAL(COIEventSignalUserEvent(event), COI_INVALID_HANDLE);
    EQUAL(COIEventSignalUserEvent(done), COI_INVALID_HANDLE);
}

static void signal_from(Sink sink, COIEVENT event) {
    int64_t status = -1;
    OK(COIPipelineRunFunction(sink.pipeline, find(sink, "signal_event"), 0, NULL, NULL, 0, NULL, &event, sizeof event, &status, 8, NULL));
    OK(status);
}

CASE(a_sink_signals_a_user_event) {
    Sink one = start(), other = start();
    COIEVENT event = user_event(), done = queue(other, "nothing", NULL, 0, 0, &event);
    EQUAL(await(done, 0), COI_TIME_OUT_REACHED);
    signal_from(one, event);
    OK(await(done, -1));
    OK(await(event, 0));
}

typedef struct {
    _Atomic int calls;
    int64_t result, seen;
    COIRESULT status;
    pthread_t thread;
} Record;

static void record(COIEVENT event, COIRESULT status, const void *data) {
    Record *to = (Record *)data;
    EQUAL(await(event, -1), status);
    usleep(1000 * MOMENT);
    to->seen = to->result;
    to->status = status;
    to->thread = pthread_self();
    to->calls++;
}

CASE(the_latest_callback_runs_once_before_waits_return) {
    Sink sink = start();
    for (int all = 0; all < 2; all++) {
        COIEVENT go = user_event(), events[2] = {COI_EVENT_INITIALIZER, user_event()};
        Record replaced = {0}, latest = {0}, late = {0};
        int64_t argument = 4;
        uint32_t count, indexes[2];
        OK(COIPipelineRunFunction(sink.pipeline, find(sink, "twice"), 0, NULL, NULL, 1, &go, &argument, 8, &latest.result, 8, events));
        EQUAL(COIEventRegisterCallback(events[0], record, &latest, 1), COI_ARGUMENT_MISMATCH);
        EQUAL(COIEventRegisterCallback(events[0], NULL, NULL, 0), COI_INVALID_HANDLE);
        OK(COIEventRegisterCallback(events[0], record, &replaced, 0));
        OK(COIEventRegisterCallback(events[0], record, &latest, 0));
        OK(COIEventSignalUserEvent(go));
        OK(COIEventWait(all ? 1 : 2, events, -1, all, &count, indexes));
        CHECK(latest.calls == 1 && latest.seen == 8 && latest.status == COI_SUCCESS);
        OK(COIEventRegisterCallback(events[0], record, &late, 0));
        CHECK(late.calls == 1 && pthread_equal(late.thread, pthread_self()));
        CHECK(replaced.calls == 0 && latest.calls == 1);
    }
}

CASE(a_callback_hears_of_a_crash) {
    Sink sink = start();
    Record heard = {0};
    COIEVENT go = user_event(), done = queue(sink, "crash", NULL, 0, 16, &go);
    OK(COIEventRegisterCallback(done, record, &heard, 0));
    OK(COIEventSignalUserEvent(go));
    EQUAL(await(done, -1), COI_PROCESS_DIED);
    CHECK(heard.calls == 1 && heard.status == COI_PROCESS_DIED);
}

static char history[100];
static COIEVENT last_event;

/* Writes down the kind as a digit, and then the data as a letter. */
static void note(COI_NOTIFICATIONS kind, COIPROCESS process, COIEVENT event, const void *data) {
    CHECK(process);
    sprintf(history + strlen(history), "%d%c", kind, *(const char *)data);
    last_event = event;
}

static void heard(const char *expected, const COIEVENT *event) {
    if (strcmp(history, expected)) fprintf(stderr, "heard %s, not %s\n", history, expected);
    CHECK(!strcmp(history, expected) && (!event || !memcmp(event, &last_event, sizeof *event)));
    history[0] = 0;
}

CASE(notifications_follow_each_stage) {
    Sink sink = start();
    COIBUFFER buffer = words(sink);
    COIMAPINSTANCE mapping;
    void *data;
    EQUAL(COIUnregisterNotificationCallback(sink.process, note), COI_DOES_NOT_EXIST);
    OK(COIRegisterNotificationCallback(sink.process, note, "a"));
    EQUAL(COIRegisterNotificationCallback(sink.process, note, "a"), COI_ALREADY_EXISTS);
    EQUAL(call(sink, "twice", NULL, 2), 4);
    heard("0a1a2a", NULL);
    OK(try_call(start(), NULL));
    heard("", NULL);

    /* The second is ready at once, but starts only after the first. */
    COIEVENT go = user_event();
    queue(sink, "nothing", NULL, 0, 0, &go);
    COINotificationCallbackSetContext("b");
    COIEVENT second = queue(sink, "nothing", NULL, 0, 0, NULL);
    heard("0b", &second);
    OK(COIEventSignalUserEvent(go));
    OK(await(second, -1));
    heard("0a1a2a1b2b", &second);

    put(buffer, 0, 1);
    OK(COIBufferMap(buffer, 0, 0, COI_MAP_READ_ONLY, 0, NULL, &second, &mapping, &data));
    OK(await(second, -1));
    OK(COIBufferUnmap(mapping, 0, NULL, NULL));
    heard("3b4b3b4b", &second);

    COINotificationCallbackSetContext("c");
    COIEVENT event = user_event();
    Sink other = start();
    OK(COIUnregisterNotificationCallback(sink.process, note));
    OK(COIPipelineRunFunction(other.pipeline, find(other, "signal_event"), 0, NULL, NULL, 1, (COIEVENT[]){go = user_event()}, &event, sizeof event, &data, 8, &second));
    OK(COIRegisterNotificationCallback(other.process, note, "d"));
    OK(COIEventSignalUserEvent(go));
    OK(await(event, -1));
    OK(await(second, -1));
    OK(try_call(sink, NULL));
    heard("5c", &event);
}
