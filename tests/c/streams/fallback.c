// Streams that must stay on TCP, and jobs that come and go. Each case checks its own bytes.
// Usage: fallback CASE
#include "common.h"

#include <net/if.h>
#include <sched.h>

static void exchange(struct pair pair) {
    greet(pair);
    pid_t sender = IN_CHILD(send_pattern(pair.client, 1 << 20); send_pattern(pair.server, 1000));
    receive_pattern(pair.server, 1 << 20), receive_pattern(pair.client, 1000), join_process(sender);
    CHECK(shutdown(pair.client, SHUT_WR) == 0 && read(pair.server, &(char){0}, 1) == 0);
    CHECK(shutdown(pair.server, SHUT_WR) == 0 && read(pair.client, &(char){0}, 1) == 0);
    close_pair(pair);
}

static void one_stream(void) { exchange(pair_by(WRAPPED, WRAPPED)); }
static void unwrapped_client(void) { exchange(pair_by(RAW, WRAPPED)); }

static void unwrapped_server(void) {
    struct pair pair = pair_by(WRAPPED, RAW);
    int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, pair.client, &(struct epoll_event){EPOLLIN, {.u64 = 42}}) == 0);
    for (int i = 0; i < 3; i++) {
        struct epoll_event event;
        put(pair.server);
        CHECK(epoll_wait(set, &event, 1, -1) == 1 && event.data.u64 == 42);
        get(pair.client);
    }
    exchange(pair);
}

static void three_streams_at_once(void) {
    struct pair pairs[] = {moved_pair(), moved_pair(), moved_pair()};
    for (int i = 0; i < 3; i++) exchange(pairs[i]);
}

static void many_streams_in_turn(void) {
    for (int i = 0; i < 20; i++) close_pair(moved_pair());
}

static void refused_connections_leave_no_row(void) {
    struct address nobody = address_of("127.0.0.1", port_of(bound_to("127.0.0.1", 0)));
    for (int i = 0; i < 1100; i++) {
        int fd = socket(AF_INET, SOCK_STREAM | (i % 2 ? SOCK_NONBLOCK : 0), 0);
        CHECK(connect(fd, (void *)&nobody.value, nobody.size) == -1);
        close(fd);
    }
    one_stream();
}

static void enter_new_network(void) {
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    CHECK(unshare(CLONE_NEWNET) == 0 && ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &up) == 0);
}

// Two connections have the same addresses, and one wrapped end each. Those two find each other.
static void same_addresses_in_two_networks(void) {
    int listeners[2], clients[2], networks[2];
    for (int i = 0; i < 2; i++) {
        enter_new_network();
        networks[i] = open("/proc/self/ns/net", O_RDONLY);
        listeners[i] = listen_at("127.0.0.1", 7000);
        clients[i] = connect_by(i == 0 ? WRAPPED : RAW, bound_to("127.0.0.1", 7001), "127.0.0.1", 7000);
    }
    struct pair second = {clients[1], accept_by(WRAPPED, listeners[1])};
    CHECK(setns(networks[0], CLONE_NEWNET) == 0);
    struct pair first = {clients[0], accept_by(RAW, listeners[0])};
    for (int i = 0; i < GREETINGS; i++) greet(first), greet(second);
    exchange(first), exchange(second);
}

static void handed_to_another_program(void) {
    struct pair pair = pair_by(WRAPPED, WRAPPED);
    pid_t child = IN_CHILD(dup2(pair.server, 0); dup2(pair.server, 1); close(pair.client); execlp("cat", "cat", NULL));
    close(pair.server);
    for (int i = 0; i < 2 * GREETINGS; i++) put(pair.client), get(pair.client);
    close(pair.client), join_process(child);
}

static void used_in_ways_that_need_the_kernel(void) {
    int local[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, local) == 0);
    struct pair passed = pair_by(WRAPPED, WRAPPED), buffered = pair_by(WRAPPED, WRAPPED);
    CHECK(pass(local[0], passed.server) == 1);
    greet(passed);
    FILE *file = fdopen(buffered.client, "w");
    greet(buffered);
    CHECK(fputc('x', file) == 'x' && fclose(file) == 0);
    get(buffered.server);
    int listener = listen_at("127.0.0.1", 0), early = socket(AF_INET, SOCK_STREAM, 0), twin = dup(early);
    connect_by(WRAPPED, early, "127.0.0.1", port_of(listener));
    int server = accept_by(RAW, listener);
    greet((struct pair){early, server}), greet((struct pair){twin, server});
    // A socket is passed before it is connected, and then either copy is connected.
    close(receive_descriptor(local[1]));
    for (int i = 0; i < 2; i++) {
        int copies[2] = {socket(AF_INET, SOCK_STREAM, 0)};
        CHECK(pass(local[0], copies[0]) == 1);
        copies[1] = receive_descriptor(local[1]);
        connect_by(WRAPPED, copies[i], "127.0.0.1", port_of(listener));
        server = accept(listener, NULL, NULL);
        greet((struct pair){copies[i], server}), greet((struct pair){copies[!i], server});
    }
    // Likewise with a child's copy.
    int shared = socket(AF_INET, SOCK_STREAM, 0);
    pid_t child = IN_CHILD(connect_by(WRAPPED, shared, "127.0.0.1", port_of(listener));
                           for (int i = 0; i < GREETINGS; i++) put(shared), get(shared));
    server = accept(listener, NULL, NULL);
    for (int i = 0; i < GREETINGS; i++) get(server), put(server);
    join_process(child), greet((struct pair){shared, server});
}

static void too_late_for_the_kernel(void) {
    int local[2];
    struct pair pair = moved_pair();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, local) == 0);
    put(pair.server);
    FAILS(pass(local[0], pair.client), EOPNOTSUPP);
    FAILS(send(pair.client, "x", 1, MSG_OOB), EOPNOTSUPP);
    FAILS(setsockopt(pair.client, IPPROTO_TCP, TCP_INQ, &(int){1}, sizeof(int)), EOPNOTSUPP);
    get(pair.client), greet(pair);
    pair = moved_pair();
    CHECK(unseen(SYS_write, pair.client, (long)"x", 1) == 1);
    FAILS(read(pair.server, &(char){0}, 1), ECONNRESET);
}

// libfabric asks before it connects or after it accepts, and copies its bytes if it is refused.
static void zero_copy_is_refused(void) {
    struct pair pair = moved_pair();
    FAILS(setsockopt(socket(AF_INET, SOCK_STREAM, 0), SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)), EOPNOTSUPP);
    FAILS(setsockopt(pair.server, SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)), EOPNOTSUPP);
    CHECK(setsockopt(pair_by(RAW, RAW).server, SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)) == 0);
    CHECK(send(pair.server, "x", 1, MSG_ZEROCOPY) == 1);
    get(pair.client), exchange(pair);
}

// With the library of that name, or with a ring that is set up by hand, as libuv's is.
static void io_uring_is_used(void) {
    struct pair pair = moved_pair();
    if (!getenv("HAS_LIBURING")) syscall(SYS_io_uring_setup, 1, (long[16]){0});
    for (int i = 0; i < 2; i++, pair = moved_pair()) {
        char byte = 0;
        put(pair.client);
        CHECK(unseen(SYS_read, pair.server, (long)&byte, 1) == 1 && byte == 'x');
    }
}

// For a process that has an MPI.
static void helpers_are_run(void) {
    struct pair pair = moved_pair();
    // The peer has not accepted this one yet.
    int listener = listen_at("127.0.0.1", 0), early = connect_by(WRAPPED, -1, "127.0.0.1", port_of(listener));
    int fds[] = {pair.client, pair.server, early};
    for (int i = 0; i < 3; i++) CHECK(fcntl(fds[i], F_SETFL, O_NONBLOCK) == 0);
    char command[64];
    unsetenv("LD_PRELOAD");
    sprintf(command, "cat <&%d 2>/dev/null", pair.server);
    CHECK(system("true") == 0 && system(command) > 0 && pclose(popen(command, "r")) > 0);
    int status;
    CHECK(waitpid(IN_CHILD(execlp("sh", "sh", "-c", command, NULL)), &status, 0) > 0 && status > 0);
    for (int i = 0; i < 3; i++) CHECK(fcntl(fds[i], F_SETFL, 0) == 0);
    exchange(pair), exchange((struct pair){early, accept(listener, NULL, NULL)});
}

static void every_descriptor_is_closed(void) {
    int listener = listen_at("127.0.0.1", 0);
    struct pair pair = moved_pair();
    CHECK(pair.client == listener + 2 && pair.server == listener + 3);
    closefrom(3);
    // Whatever number the region's file had, it is now the program's.
    int file = memfd_create("file", 0);
    for (int fd = 100; fd < 1000; fd++) dup2(file, fd);
    one_stream();
    for (int fd = 100; fd < 1000; fd++) CHECK(close(fd) == 0);
    CHECK(lseek(file, 0, SEEK_END) == 0);
}

static void holds_two_streams(void) {
    moved_pair(), moved_pair();
    CHECK(puts("holding") > 0 && fflush(stdout) == 0);
    getchar();
    one_stream();
}

static void no_stream(void) {}

static void ends_without_exit(void) {
    struct pair pair = moved_pair();
    join_process(IN_CHILD(exit(0)));
    greet(pair);
    _exit(0);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(one_stream), CASE(unwrapped_client), CASE(unwrapped_server), CASE(three_streams_at_once),
        CASE(many_streams_in_turn), CASE(refused_connections_leave_no_row), CASE(same_addresses_in_two_networks),
        CASE(handed_to_another_program), CASE(used_in_ways_that_need_the_kernel), CASE(too_late_for_the_kernel),
        CASE(every_descriptor_is_closed), CASE(holds_two_streams), CASE(no_stream), CASE(ends_without_exit),
        CASE(zero_copy_is_refused), CASE(helpers_are_run), CASE(io_uring_is_used),
    };
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
