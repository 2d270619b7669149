// What a stream does when calls have to wait. Every case passes on plain TCP too, which is its oracle.
// Usage: behaviour [CASE]
#include "common.h"

enum { BULK = 6 << 20, SOON_US = 20000 };

static void *send_bulk(void *fd) { return send_pattern((long)fd, BULK), NULL; }
static void *receive_bulk(void *fd) { return receive_pattern((long)fd, BULK), NULL; }
static void *put_soon(void *fd) { return usleep(SOON_US), put((long)fd), NULL; }

// The handshake runs in the middle of this, with two threads asleep on each socket.
static void four_threads_in_both_directions(void) {
    struct pair pair = pair_by(WRAPPED, WRAPPED);
    pthread_t threads[] = {start(send_bulk, pair.client), start(send_bulk, pair.server),
                           start(receive_bulk, pair.client), start(receive_bulk, pair.server)};
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    greet(pair);
}

static void bytes_sent_before_accept_come_first(void) {
    int listener = listen_at("127.0.0.1", 0), client = connect_by(WRAPPED, -1, "127.0.0.1", port_of(listener));
    pthread_t sender = start(send_bulk, client);
    usleep(SOON_US);
    int server = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    receive_pattern(server, BULK);
    pthread_join(sender, NULL);
    greet((struct pair){client, server});
}

static void forked_children_take_turns(void) {
    struct pair pair = moved_pair();
    for (int i = 0; i < 3; i++) {
        pid_t child = IN_CHILD(close(pair.server); send_pattern(pair.client, 1 << 20); close(pair.client));
        receive_pattern(pair.server, 1 << 20);
        join_process(child);
        greet(pair);
    }
    pid_t child = IN_CHILD(get(pair.client); put(pair.client));
    close(pair.client);
    put(pair.server), get(pair.server), join_process(child);
    CHECK(read(pair.server, &(char){0}, 1) == 0);
}

static void a_vfork_child_closes_only_its_own_descriptors(void) {
    struct pair pair = moved_pair();
    // cppcheck-suppress vforkCalled
    pid_t child = vfork();
    if (child == 0) close_range(3, ~0u, 0), _exit(0);
    join_process(child);
    greet(pair);
}

static void every_wait_is_woken(void) {
    struct pair pair = moved_pair();
    int fd = pair.server, level = watching(fd, EPOLLIN), edge = watching(fd, EPOLLIN | EPOLLET);
    int outer = watching(level, EPOLLIN);
    sigset_t none;
    sigemptyset(&none);
    for (int way = 0; way < 10; way++) {
        struct pollfd entries[] = {{fd, POLLIN, 0}, {-1, POLLIN, 0}};
        volatile nfds_t count = 2; // Unknown to the compiler, which so calls the fortified functions.
        struct epoll_event event;
        fd_set set;
        FD_ZERO(&set);
        FD_SET(fd, &set);
        pthread_t writer = start(put_soon, pair.client);
        switch (way) {
        case 0: CHECK(poll(entries, count, -1) == 1 && entries[0].revents == POLLIN); break;
        case 1: CHECK(ppoll(entries, count, NULL, &none) == 1); break;
        case 2: CHECK(select(fd + 1, &set, NULL, NULL, NULL) == 1 && FD_ISSET(fd, &set)); break;
        case 3: CHECK(pselect(fd + 1, &set, NULL, NULL, NULL, &none) == 1); break;
        case 4: CHECK(next_event(level, fd) == EPOLLIN); break;
        case 5: CHECK(next_event(edge, fd) == EPOLLIN && epoll_wait(edge, &event, 1, 5) == 0); break;
        case 6: CHECK(epoll_pwait(level, &event, 1, -1, &none) == 1); break;
        case 7: CHECK(await(level, POLLIN) == POLLIN); break;
        case 8: CHECK(next_event(outer, level) == EPOLLIN); break;
        default: CHECK(recv(fd, &(char){0}, count - 1, MSG_PEEK) == 1);
        }
        CHECK(recv(fd, &(char){0}, 1, MSG_DONTWAIT) == 1);
        pthread_join(writer, NULL);
    }
}

static void other_descriptors_share_a_wait(void) {
    struct pair pair = moved_pair();
    int pipe_ends[2], set = watching(pair.server, EPOLLIN);
    CHECK(pipe(pipe_ends) == 0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, pipe_ends[0], &(struct epoll_event){EPOLLIN, {.fd = pipe_ends[0]}}) == 0);
    struct pollfd entries[] = {{pair.server, POLLIN, 0}, {pipe_ends[0], POLLIN, 0}};
    pthread_t writer = start(put_soon, pipe_ends[1]);
    CHECK(poll(entries, 2, -1) == 1 && entries[1].revents == POLLIN);
    pthread_join(writer, NULL), get(pipe_ends[0]);
    for (int i = 0; i < 5000; i++) CHECK(poll(entries, 2, 0) == 0);
    put(pipe_ends[1]);
    CHECK(poll(entries, 2, 0) == 1);
    // With room for one event, neither starves.
    put(pair.client), await(pair.server, POLLIN);
    struct epoll_event events[2];
    CHECK(epoll_wait(set, &events[0], 1, 0) == 1 && epoll_wait(set, &events[1], 1, 0) == 1);
    CHECK(events[0].data.fd + events[1].data.fd == pair.server + pipe_ends[0]);
}

static void *await_one_event(void *set) {
    struct epoll_event event;
    CHECK(epoll_wait((long)set, &event, 1, -1) == 1 && event.data.u64 == 42);
    return NULL;
}

static void a_set_changes_under_its_waiter(void) {
    struct pair pair = moved_pair();
    int set = epoll_create1(0);
    put(pair.client);
    for (int action = EPOLL_CTL_ADD, i = 0; i < 2; i++, action = EPOLL_CTL_MOD) {
        pthread_t waiter = start(await_one_event, set);
        usleep(SOON_US);
        CHECK(epoll_ctl(set, action, pair.server, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u64 = 42}}) == 0);
        pthread_join(waiter, NULL);
    }
}

static void a_socket_is_watched_before_it_connects(void) {
    int listener = listen_at("127.0.0.1", 0), client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(setsockopt(client, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) == 0);
    int set = watching(client, EPOLLIN);
    connect_by(WRAPPED, client, "127.0.0.1", port_of(listener));
    await(client, POLLOUT);
    struct pair pair = greet((struct pair){client, accept(listener, NULL, NULL)});
    for (int i = 0; i < 3; i++) put(pair.server), CHECK(next_event(set, client) == EPOLLIN), get(client);
}

static void an_exclusive_entry_sleeps_and_cannot_be_changed(void) {
    int listener = listen_at("127.0.0.1", 0), client = socket(AF_INET, SOCK_STREAM, 0);
    int early = watching(client, EPOLLIN | EPOLLEXCLUSIVE);
    connect_by(WRAPPED, client, "127.0.0.1", port_of(listener));
    struct pair pair = greet((struct pair){client, accept(listener, NULL, NULL)});
    int sets[] = {early, watching(client, EPOLLIN | EPOLLEXCLUSIVE)};
    for (int i = 0; i < 2; i++) {
        struct epoll_event event = {EPOLLIN, {0}};
        FAILS(epoll_ctl(sets[i], EPOLL_CTL_MOD, client, &event), EINVAL);
        // The kernel's own view: while the set is readable there, a wait on it can only spin.
        CHECK(epoll_wait(sets[i], &event, 1, 5) == 0 && unseen(SYS_poll, (long)&(struct pollfd){sets[i], POLLIN, 0}, 1, 0) == 0);
        pthread_t writer = start(put_soon, pair.server);
        CHECK(next_event(sets[i], client) == EPOLLIN);
        pthread_join(writer, NULL), get(client), close(sets[i]);
    }
}

static void a_full_stream_becomes_writable_again(void) {
    struct pair pair = moved_pair();
    int edge = watching(pair.client, EPOLLOUT | EPOLLET);
    for (int i = 0; i < 3; i++) {
        CHECK(next_event(edge, pair.client) == EPOLLOUT);
        size_t total = fill(pair.client);
        CHECK(recv(pair.server, NULL, total, MSG_TRUNC | MSG_WAITALL) == (ssize_t)total);
    }
}

static void waits_time_out(void) {
    struct pair pair = moved_pair();
    struct timeval limit = {0, 10000};
    CHECK(setsockopt(pair.server, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    CHECK(setsockopt(pair.server, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0);
    char bytes[1 << 16] = {0};
    FAILS(read(pair.server, bytes, 1), EAGAIN);
    put(pair.client), await(pair.server, POLLIN);
    CHECK(recv(pair.server, bytes, 2, MSG_WAITALL) == 1);
    while (write(pair.server, bytes, sizeof bytes) > 0) {}
    CHECK(errno == EAGAIN);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(pair.server, &set);
    CHECK(select(pair.server + 1, &set, NULL, NULL, &limit) == 0 && limit.tv_usec == 0 && !FD_ISSET(pair.server, &set));
}

static void ignore(int signal) { (void)signal; }

static void signals_interrupt_or_restart(void) {
    struct pair pair = moved_pair();
    signal_often(SIGUSR1, &(struct sigaction){.sa_handler = ignore});
    FAILS(read(pair.server, &(char){0}, 1), EINTR);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    FAILS(poll(&(struct pollfd){pair.server, POLLIN, 0}, 1, -1), EINTR);
    pid_t child = IN_CHILD(put_soon((void *)(long)pair.client));
    CHECK(read(pair.server, &(char){0}, 1) == 1);
    join_process(child);
}

enum { DOOMED = 100 };
static struct pair doomed[DOOMED];
static volatile sig_atomic_t ended;

static void end_one_stream(int signal) {
    (void)signal;
    if (ended == DOOMED) return;
    put(doomed[ended].client);
    if (ended % 10 == 0) join_process(IN_CHILD((void)0));
    close(doomed[ended++].client);
}

static void a_handler_writes_forks_and_closes_inside_any_call(void) {
    struct pair idle = moved_pair();
    int set = watching(idle.server, EPOLLIN);
    for (int i = 0; i < DOOMED; i++) {
        doomed[i] = moved_pair();
        CHECK(epoll_ctl(set, EPOLL_CTL_ADD, doomed[i].client, &(struct epoll_event){EPOLLIN, {0}}) == 0);
    }
    signal_often(SIGUSR1, &(struct sigaction){.sa_handler = end_one_stream});
    while (ended < DOOMED / 2) CHECK(poll(&(struct pollfd){idle.server, POLLIN, 0}, 1, 0) <= 0);
    while (ended < DOOMED) close(dup(idle.server));
    signal(SIGUSR1, SIG_IGN);
    for (int i = 0; i < DOOMED; i++) get(doomed[i].server), CHECK(read(doomed[i].server, &(char){0}, 1) == 0);
    // New streams get the numbers of the closed ones.
    struct pair fresh = moved_pair();
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fresh.server, &(struct epoll_event){EPOLLIN, {.fd = fresh.server}}) == 0);
    put(fresh.client);
    CHECK(next_event(set, fresh.server) == EPOLLIN);
}

static void *read_to_the_end(void *fd) { return CHECK(read((long)fd, &(char){0}, 1) == 0), NULL; }

static void shutdown_wakes_readers_and_leaves_the_way_back(void) {
    struct pair pair = moved_pair();
    pthread_t reader = start(read_to_the_end, pair.server);
    usleep(SOON_US);
    CHECK(shutdown(pair.client, SHUT_WR) == 0);
    pthread_join(reader, NULL);
    pthread_t sender = start(send_bulk, pair.server);
    receive_pattern(pair.client, BULK);
    pthread_join(sender, NULL);
    reader = start(read_to_the_end, pair.client);
    usleep(SOON_US);
    CHECK(shutdown(pair.client, SHUT_RD) == 0);
    pthread_join(reader, NULL);
}

// Gives a stream whose other end is in a child that has sent one byte and then stopped reading.
static int to_a_doomed_child(pid_t *child) {
    struct pair pair = moved_pair();
    *child = IN_CHILD(put(pair.client); pause());
    close(pair.client);
    await(pair.server, POLLIN);
    return pair.server;
}

static void *kill_soon(void *pid) { return usleep(SOON_US), kill((long)pid, SIGKILL), NULL; }

static void a_killed_peer_ends_every_kind_of_wait(void) {
    signal(SIGPIPE, SIG_IGN);
    for (int way = 0; way < 6; way++) {
        pid_t child;
        char byte = 0;
        int fd = to_a_doomed_child(&child), set = watching(fd, EPOLLRDHUP);
        struct epoll_event event;
        if (way >= 4) fill(fd);
        pthread_t killer = start(kill_soon, child);
        switch (way) {
        case 0: CHECK(recv(fd, (char[2]){0}, 2, MSG_WAITALL | MSG_PEEK) == 1); break;
        case 1: while (poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) == 0) {} break;
        case 2: while (epoll_wait(set, &event, 1, 0) == 0) {} break;
        case 3: CHECK(next_event(set, fd) == EPOLLRDHUP); break;
        case 4: CHECK(await(fd, 0) == (POLLERR | POLLHUP)); break;
        default: while (write(fd, &byte, 1) == 1) {} CHECK(errno == ECONNRESET);
        }
        get(fd);
        if (way == 4) FAILS(read(fd, &byte, 1), ECONNRESET);
        CHECK(read(fd, &byte, 1) == 0);
        while (write(fd, &byte, 1) == 1) {}
        CHECK(errno == EPIPE);
        pthread_join(killer, NULL), waitpid(child, NULL, 0), close(set), close(fd);
    }
}

static void a_sibling_is_killed_while_it_polls(void) {
    struct pair pair = moved_pair();
    for (int i = 0; i < 5; i++) {
        pid_t child = IN_CHILD(for (;;) poll(&(struct pollfd){pair.server, POLLIN, 0}, 1, 0));
        usleep(3000), kill(child, SIGKILL), waitpid(child, NULL, 0);
        greet(pair);
    }
}

static void addresses_of_every_family(void) {
    const char *routes[][2] = {{"::1", "::1"}, {"::", "127.0.0.1"}, {"127.0.0.1", "::ffff:127.0.0.1"}, {"127.0.0.1", "0.0.0.0"}};
    for (int i = 0; i < 4; i++) {
        int listener = listen_at(routes[i][0], 0), client = connect_by(WRAPPED, -1, routes[i][1], port_of(listener));
        greet((struct pair){client, accept(listener, NULL, NULL)});
    }
}

static void the_rarer_calls(void) {
    struct pair pair = moved_pair();
    char bytes[16] = {0};
    volatile size_t five = 5;
    int file = memfd_create("file", 0);
    off_t offset = 1;
    CHECK(write(file, "abcdef", 6) == 6 && sendfile(pair.client, file, &offset, 100) == 5 && offset == 6);
    socklen_t size = sizeof(struct sockaddr);
    CHECK(recvfrom(pair.server, bytes, five, MSG_WAITALL, &(struct sockaddr){0}, &size) == 5 && size == 0);
    CHECK(strcmp(bytes, "bcdef") == 0);
    struct iovec parts[] = {{bytes, 2}, {bytes + 2, 3}};
    struct mmsghdr messages[] = {{{.msg_iov = parts, .msg_iovlen = 1}, 0}, {{.msg_iov = parts + 1, .msg_iovlen = 1}, 0}};
    CHECK(sendmmsg(pair.client, messages, 2, 0) == 2 && pwritev2(pair.client, parts, 1, -1, 0) == 2);
    CHECK(recvmmsg(pair.server, messages, 2, MSG_WAITALL, NULL) == 2 && messages[1].msg_len == 3);
    CHECK(preadv2(pair.server, parts, 1, -1, 0) == 2 && strcmp(bytes, "bcdef") == 0);
    CHECK(ioctl(pair.server, FIONBIO, &(int){1}) == 0);
    FAILS(read(pair.server, bytes, five), EAGAIN);
    CHECK(ioctl(pair.server, FIONBIO, &(int){0}) == 0);
    FILE *out = fdopen(dup3(pair.client, 200, O_CLOEXEC), "w"), *in = fdopen(pair.server, "r");
    CHECK(fputs("line\n", out) >= 0 && fclose(out) == 0 && fgets(bytes, sizeof bytes, in) && strcmp(bytes, "line\n") == 0);
    // The number is a file's from here on.
    CHECK(dup2(file, pair.client) == pair.client && pread(pair.client, bytes, 1, 0) == 1 && write(pair.client, "g", 1) == 1);
    CHECK(fgetc(in) == EOF && lseek(file, 0, SEEK_END) == 7);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(four_threads_in_both_directions), CASE(bytes_sent_before_accept_come_first),
        CASE(forked_children_take_turns), CASE(a_vfork_child_closes_only_its_own_descriptors),
        CASE(every_wait_is_woken), CASE(other_descriptors_share_a_wait), CASE(a_set_changes_under_its_waiter),
        CASE(a_socket_is_watched_before_it_connects), CASE(a_full_stream_becomes_writable_again),
        CASE(waits_time_out), CASE(signals_interrupt_or_restart), CASE(shutdown_wakes_readers_and_leaves_the_way_back),
        CASE(a_killed_peer_ends_every_kind_of_wait), CASE(a_sibling_is_killed_while_it_polls),
        CASE(an_exclusive_entry_sleeps_and_cannot_be_changed), CASE(a_handler_writes_forks_and_closes_inside_any_call),
        CASE(addresses_of_every_family), CASE(the_rarer_calls),
    };
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
