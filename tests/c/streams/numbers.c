// A moved stream's number is closed or replaced, and used again. What is written to it must reach
// the new file, and never the old peer. Every case passes on plain TCP too, which is its oracle.
// Usage: numbers [CASE]
#include "common.h"

#include <dirent.h>
#include <pty.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <utmp.h>

static const char text[8] = "a result";

static void check_peer_got_nothing(int peer) {
    CHECK(read(peer, &(char){0}, 1) == 0);
    close(peer);
}

// Whatever `fd` is, the C library's calls on it must do what the kernel's do.
static void check_is_the_kernels(int fd) {
    CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
    long expected = unseen(SYS_write, fd, (long)text, sizeof text), got = write(fd, text, sizeof text);
    CHECK(expected < 0 ? got == -1 && errno == -expected : got == expected);
    if (expected < 0 || lseek(fd, 0, SEEK_CUR) <= 0) return;
    CHECK(lseek(fd, 0, SEEK_CUR) == 2 * sizeof text);
}

static void every_way_to_close(void) {
    int file = memfd_create("file", 0);
    for (int way = 0; way < 13; way++) {
        struct pair pair = moved_pair();
        int fd = pair.server; // The highest descriptor.
        CHECK(ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0);
        switch (way) {
        case 0: CHECK(syscall(SYS_close, fd) == 0); break;
        case 1: CHECK(syscall(SYS_close_range, fd, fd, 0) == 0); break;
        case 2: CHECK(close_range(fd, fd, 0) == 0); break;
        case 3: CHECK(fclose(fdopen(fd, "r+")) == 0); break;
        case 4: CHECK(syscall(SYS_dup2, file, fd) == fd); break;
        case 5: CHECK(syscall(SYS_dup3, file, fd, O_CLOEXEC) == fd); break;
        case 6: CHECK(dup3(file, fd, 0) == fd); break;
        case 7: CHECK(fileno(freopen("/dev/null", "w", fdopen(fd, "w"))) == fd); break;
        case 8: close(fd), fd = syscall(SYS_dup, pair.client), close(fd), fd = pair.server; break;
        case 9: {
            // A raw duplicate keeps the stream, and a raw close of it is the last.
            int copy = syscall(SYS_fcntl, fd, F_DUPFD, 100);
            close(fd), greet((struct pair){pair.client, copy}), syscall(SYS_close, copy);
            break;
        }
        default: {
            FILE *early = way == 10 ? fopen("/dev/null", "w") : way == 11 ? tmpfile() : popen("true", "w");
            int number = fileno(early);
            CHECK(dup2(fd, number) == number && close(fd) == 0 && fputc('x', early) == 'x');
            CHECK(way == 12 ? pclose(early) == 0 : fclose(early) == 0);
            get(pair.client), fd = number;
        }
        }
        // From here on the library has no other chance to notice.
        if (unseen(SYS_fcntl, fd, F_GETFD, 0) < 0) CHECK(unseen(SYS_dup2, file, fd, 0) == fd);
        check_is_the_kernels(fd), check_peer_got_nothing(pair.client), close(fd);
    }
}

static void a_file_is_opened_before_the_connection(void) {
    int listener = listen_at("127.0.0.1", 0), client = socket(AF_INET, SOCK_STREAM, 0);
    FILE *early = fdopen(client, "r+");
    connect_by(WRAPPED, client, "127.0.0.1", port_of(listener));
    struct pair pair = greet((struct pair){client, accept(listener, NULL, NULL)});
    put(pair.server);
    CHECK(fgetc(early) == 'x' && fflush(early) == 0 && fputc('x', early) == 'x' && fclose(early) == 0);
    get(pair.server);
    CHECK(memfd_create("file", 0) == client);
    check_is_the_kernels(client), check_peer_got_nothing(pair.server);
    moved_pair();
}

static int hand_out(int way, int local) {
    char name[32] = "/tmp/offlane-XXXXXX";
    int ends[2] = {-1, -1};
    sigset_t none;
    sigemptyset(&none);
    volatile int flags = O_RDONLY; // Unknown to the compiler, which so calls the fortified functions.
    switch (way) {
    case 0: return open("/tmp", O_TMPFILE | O_WRONLY, 0600);
    case 1: return openat(AT_FDCWD, "/tmp", O_TMPFILE | O_WRONLY, 0600);
    case 2: return open("/dev/null", flags);
    case 3: return creat("/dev/full", 0600);
    case 4: return ends[0] = mkstemp(name), unlink(name), ends[0];
    case 5: return fileno(tmpfile());
    case 6: return fileno(fopen("/dev/full", "w"));
    case 7: return dirfd(opendir("/"));
    case 8: return memfd_create("file", 0);
    case 9: return syscall(SYS_memfd_create, "file", 0);
    case 10: return CHECK(pipe(ends) == 0), close(ends[1]), ends[0];
    case 11: return CHECK(syscall(SYS_pipe2, ends, 0) == 0), close(ends[1]), ends[0];
    case 12: return CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0), close(ends[1]), shutdown(ends[0], SHUT_WR), ends[0];
    case 13: return eventfd(0, 0);
    case 14: return timerfd_create(CLOCK_MONOTONIC, 0);
    case 15: return signalfd(-1, &none, 0);
    case 16: return inotify_init1(0);
    case 17: return epoll_create1(0);
    case 18: return socket(AF_INET, SOCK_DGRAM, 0);
    case 19: return fileno(popen("true", "r"));
    case 20: return sprintf(name, "/offlane-%d", getpid()), ends[0] = shm_open(name, O_CREAT | O_RDWR, 0600), shm_unlink(name), ends[0];
    case 21: return receive_descriptor(local);
    case 22: return fcntl(local, F_DUPFD, 0);
    default: return -1;
    }
}

static void every_way_to_get_a_number(void) {
    int local[2];
    signal(SIGPIPE, SIG_IGN);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, local) == 0 && pass(local[0], memfd_create("file", 0)) == 1);
    for (int way = 0; way < 23; way++) {
        struct pair pair = moved_pair();
        while (dup(local[0]) < pair.server) {}
        CHECK(unseen(SYS_close, pair.server, 0, 0) == 0 && hand_out(way, local[1]) == pair.server);
        check_is_the_kernels(pair.server), check_peer_got_nothing(pair.client);
    }
}

static void a_stale_number_is_closed_without_touching_its_new_file(void) {
    int local[2];
    struct pair pair = moved_pair();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, local) == 0 && unseen(SYS_dup2, local[0], pair.server, 0) == pair.server);
    put(local[1]), close(pair.server), get(local[0]), check_peer_got_nothing(pair.client);
}

static void the_standard_streams_are_replaced_inside_the_c_library(void) {
    int master, slave;
    struct pair pair = moved_pair();
    // Unread bytes keep the stream from being plain TCP.
    put(pair.client), await(pair.server, POLLIN);
    CHECK(openpty(&master, &slave, NULL, NULL, NULL) == 0);
    join_process(IN_CHILD(dup2(pair.server, 1); CHECK(login_tty(dup(slave)) == 0); put(1)));
    get(master), get(pair.server);
    FAILS(recv(pair.client, &(char){0}, 1, MSG_DONTWAIT), EAGAIN);
}

static int answer_and_replace(void *fds) {
    int fd = ((int *)fds)[0];
    get(fd), put(fd), dup2(((int *)fds)[1], fd), put(fd), _exit(0);
}

static void children_that_are_not_forked_by_fork(void) {
    for (volatile int way = 0; way < 4; way++) {
        static _Alignas(16) char stack[1 << 18];
        int file = memfd_create("file", 0);
        struct pair pair = moved_pair();
        int fds[] = {pair.client, file};
        if (way == 0) {
            // cppcheck-suppress vforkCalled
            pid_t child = vfork();
            if (child == 0) dup2(file, pair.client), put(pair.client), _exit(0);
            join_process(child), greet(pair);
        } else {
            pid_t child = way == 1   ? _Fork()
                          : way == 2 ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)
                                     : clone(answer_and_replace, stack + sizeof stack, SIGCHLD, fds);
            if (child == 0) answer_and_replace(fds);
            close(pair.client), put(pair.server), get(pair.server), join_process(child);
            check_peer_got_nothing(pair.server);
        }
        CHECK(lseek(file, 0, SEEK_END) == 1);
    }
}

static void bytes_pass_through_syscall(void) {
    struct pair pair = moved_pair();
    char byte = 0;
    put(pair.client);
    CHECK(syscall(SYS_poll, &(struct pollfd){pair.server, POLLIN, 0}, 1, -1) == 1);
    CHECK(syscall(SYS_read, pair.server, &byte, 1) == 1 && syscall(SYS_write, pair.server, &byte, 1) == 1);
    CHECK(syscall(SYS_shutdown, pair.server, SHUT_WR) == 0);
    get(pair.client), put(pair.client), get(pair.server), check_peer_got_nothing(pair.client);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(every_way_to_close), CASE(a_file_is_opened_before_the_connection), CASE(every_way_to_get_a_number),
        CASE(a_stale_number_is_closed_without_touching_its_new_file), CASE(children_that_are_not_forked_by_fork),
        CASE(the_standard_streams_are_replaced_inside_the_c_library), CASE(bytes_pass_through_syscall),
    };
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
