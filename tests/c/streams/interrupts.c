// Signals, timeouts and cancellation in calls on a moved stream. Every case passes on plain TCP too,
// which is its oracle.
// Usage: interrupts [CASE]
#include "common.h"

#include <setjmp.h>
#include <stdatomic.h>

static struct pair pairs[2];
static atomic_int handled;

static void count(int signal) { (void)signal, handled++; }

static void answer_the_fifth(int signal) {
    (void)signal;
    if (++handled == 5) put(pairs[0].client);
}

static void each_signal_restarts_or_not_by_its_own_flag(void) {
    // One handler is older than the first stream, and one newer.
    sigaction(SIGINT, &(struct sigaction){.sa_handler = count}, NULL);
    pairs[0] = moved_pair();
    timer_t timer = signal_often(SIGUSR1, &(struct sigaction){.sa_handler = answer_the_fifth, .sa_flags = SA_RESTART});
    CHECK(read(pairs[0].server, &(char){0}, 1) == 1);
    timer_delete(timer);
    signal(SIGUSR2, count);
    signal_often(SIGINT, NULL);
    FAILS(read(pairs[0].server, &(char){0}, 1), EINTR);
}

static void a_timeout_or_a_partial_result_is_not_restarted(void) {
    struct pair pair = moved_pair();
    char bytes[2];
    put(pair.client), await(pair.server, POLLIN);
    signal_often(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESTART});
    CHECK(recv(pair.server, bytes, 2, MSG_WAITALL) == 1);
    CHECK(setsockopt(pair.server, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){50, 0}, sizeof(struct timeval)) == 0);
    FAILS(read(pair.server, bytes, 1), EINTR);
}

static void note_value(int signal, siginfo_t *information, void *context) {
    handled = signal == SIGUSR1 && context && information->si_code == SI_TIMER ? information->si_value.sival_int : -1;
}

static void handlers_are_as_the_program_installed_them(void) {
    struct pair pair = moved_pair();
    struct sigaction old;
    signal(SIGUSR1, count);
    CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == count && !(old.sa_flags & SA_SIGINFO));
    CHECK(signal(SIGUSR1, SIG_IGN) == count);
    // This one runs once, and only under the mask of the wait.
    sigset_t none, one;
    sigemptyset(&none), sigemptyset(&one), sigaddset(&one, SIGUSR1), sigprocmask(SIG_BLOCK, &one, NULL);
    signal_often(SIGUSR1, &(struct sigaction){.sa_sigaction = note_value, .sa_flags = SA_SIGINFO | SA_RESETHAND});
    FAILS(ppoll(&(struct pollfd){pair.server, POLLIN, 0}, 1, NULL, &none), EINTR);
    CHECK(handled == SIGNAL_VALUE && sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
}

static sigjmp_buf escape;
static void jump(int signal) { siglongjmp(escape, signal); }

static void a_handler_jumps_out_of_any_call(void) {
    pairs[0] = moved_pair();
    if (sigsetjmp(escape, 1) == 0) signal_often(SIGUSR1, &(struct sigaction){.sa_handler = jump});
    if (++handled < 40)
        for (;;) CHECK(poll(&(struct pollfd){pairs[0].server, POLLIN, 0}, 1, handled % 2 ? 0 : -1) == 0);
    signal(SIGUSR1, SIG_IGN);
    greet(pairs[0]), greet(moved_pair());
}

static void use_every_stream(int signal) {
    int before = errno;
    (void)signal;
    for (int i = 0; i < 2; i++) put(pairs[i].client), close(dup(pairs[i].client));
    errno = before, handled++;
}

static void *keep_busy(void *index) {
    int fd = pairs[(long)index].client, set = watching(fd, EPOLLIN);
    while (handled < 200) epoll_wait(set, &(struct epoll_event){0}, 1, 0), send(fd, "", 0, 0);
    return NULL;
}

static void handlers_use_any_stream_while_other_threads_do(void) {
    pairs[0] = moved_pair(), pairs[1] = moved_pair();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_every_stream}, NULL);
    pthread_t threads[] = {start(keep_busy, 0), start(keep_busy, 1)};
    while (handled < 200) pthread_kill(threads[0], SIGUSR1), pthread_kill(threads[1], SIGUSR1), usleep(200);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2 * handled; i++) get(pairs[i % 2].server);
}

static void *trickle(void *fd) {
    while (!handled) put((long)fd), usleep(5000);
    return NULL;
}

static void *sip(void *fd) {
    while (!handled) recv((long)fd, NULL, 1 << 16, MSG_TRUNC | MSG_DONTWAIT), usleep(10000);
    return NULL;
}

// The peer would need minutes to finish either call, and never pauses for as long as the limit.
static void a_timeout_bounds_the_whole_call(void) {
    enum { SIZE = 1 << 30 };
    struct pair pair = moved_pair();
    struct timeval limit = {0, 100000};
    char *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(setsockopt(pair.server, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    CHECK(setsockopt(pair.server, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0);
    pthread_t threads[] = {start(trickle, pair.client), start(sip, pair.client)};
    CHECK(recv(pair.server, bytes, SIZE, MSG_WAITALL) < 1000);
    CHECK(recv(pair.server, NULL, SIZE, MSG_WAITALL | MSG_TRUNC) < 1000);
    CHECK(write(pair.server, bytes, SIZE) < SIZE / 8);
    handled = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

static void say_goodbye(void *fd) { put((long)fd), get((long)fd); }

static void *wait_for_good(void *way) {
    static char bytes[1 << 16];
    long fd = pairs[0].server;
    int set = watching(fd, EPOLLIN);
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(fd, &readable);
    pthread_cleanup_push(say_goodbye, (void *)fd);
    for (;;) switch ((long)way) {
        case 0: CHECK(read(fd, bytes, 1) < -1); break;
        case 1: CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) < -1); break;
        case 2: CHECK(select(fd + 1, &readable, NULL, NULL, NULL) < -1); break;
        case 3: CHECK(epoll_wait(set, &(struct epoll_event){0}, 1, -1) < -1); break;
        case 4: CHECK(write(pairs[1].server, bytes, sizeof bytes) > 0); break;
        case 5: FAILS(recv(fd, bytes, 1, MSG_DONTWAIT), EAGAIN); break;
        default: CHECK(fgetc(fdopen(fd, "r")) < -1);
        }
    pthread_cleanup_pop(0);
}

static void a_thread_is_cancelled_in_every_call(void) {
    pairs[0] = moved_pair(), pairs[1] = moved_pair();
    for (int way = 0; way < 7; way++) {
        void *result;
        pthread_t thread = start(wait_for_good, way);
        usleep(20000), pthread_cancel(thread);
        get(pairs[0].client), put(pairs[0].client);
        CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
    greet(pairs[0]);
}

static void *read_while_disabled(void *fd) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL), handled = 1;
    CHECK(recv((long)fd, (char[2]){0}, 2, MSG_WAITALL) == 2);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL), handled = 2;
    return CHECK(read((long)fd, &(char){0}, 1) < -1), NULL;
}

static void a_cancellation_waits_while_it_is_disabled(void) {
    struct pair pair = moved_pair();
    pthread_t thread = start(read_while_disabled, pair.server);
    while (!handled) usleep(1000);
    pthread_cancel(thread), put(pair.client), usleep(20000), put(pair.client);
    CHECK(pthread_join(thread, NULL) == 0 && handled == 2);
}

static void leave(int signal) { pthread_exit((void *)(long)signal); }

static void *read_for_good(void *fd) {
    handled = 1;
    return CHECK(read((long)fd, &(char){0}, 1) < -1), NULL;
}

static void a_handler_ends_its_thread(void) {
    struct pair pair = moved_pair();
    signal(SIGUSR1, leave);
    pthread_t thread = start(read_for_good, pair.server);
    while (!handled) usleep(20000);
    CHECK(pthread_kill(thread, SIGUSR1) == 0 && pthread_join(thread, NULL) == 0);
    greet(pair);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(each_signal_restarts_or_not_by_its_own_flag), CASE(a_timeout_or_a_partial_result_is_not_restarted),
        CASE(handlers_are_as_the_program_installed_them), CASE(a_handler_jumps_out_of_any_call),
        CASE(handlers_use_any_stream_while_other_threads_do), CASE(a_timeout_bounds_the_whole_call),
        CASE(a_thread_is_cancelled_in_every_call), CASE(a_cancellation_waits_while_it_is_disabled),
        CASE(a_handler_ends_its_thread),
    };
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
