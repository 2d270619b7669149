// Makes the same random calls on a connection that moves and on one that is plain TCP, and compares
// every result. Calls begin before the handshake has ended, so they also cover the move itself.
// Usage: differential FIRST_SEED SEEDS
#include "common.h"

// Both transports can hold MOST_QUEUED bytes, and are writable with them.
enum { STEPS = 120, MOST_QUEUED = 24000, LONGEST = 9000, WATCHED = POLLIN | POLLOUT | POLLRDHUP };

struct world {
    int fds[2];
    int level, edge, once;
};

struct outcome {
    long result, error, more[4];
    unsigned char bytes[LONGEST];
};

struct call {
    enum { SEND, RECEIVE, POLL, SELECT, LEVEL, EDGE, ONCE, MODIFY, DUPLICATE, TAKE_ERROR, SHUT, CLOSE, RETURN } kind;
    int side, variant, flags;
    size_t length, cut;
    bool blocks, forks;
};

static uint64_t state;
static bool may_return, has_returned;
static unsigned char source[LONGEST + 256];
static volatile sig_atomic_t broken_pipes;

static unsigned below(unsigned end) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % end;
}

static void count_broken_pipe(int signal) { broken_pipes += signal == SIGPIPE; }

static int watch(int set, int action, const struct world *world, int side, unsigned events) {
    return epoll_ctl(set, action, world->fds[side], &(struct epoll_event){events, {.u64 = side}});
}

static void watch_all(const struct world *world, int action, int side) {
    CHECK(watch(world->level, action, world, side, WATCHED) == 0);
    CHECK(watch(world->edge, action, world, side, EPOLLIN | EPOLLRDHUP | EPOLLET) == 0);
    CHECK(watch(world->once, action, world, side, EPOLLIN | EPOLLONESHOT) == 0);
}

static struct world make_world(enum way way) {
    struct pair pair = pair_by(way, way);
    struct world world = {{without_delay(pair.client), without_delay(pair.server)}, epoll_create(1), epoll_create1(0), epoll_create1(0)};
    for (int side = 0; side < 2; side++) watch_all(&world, EPOLL_CTL_ADD, side);
    return world;
}

static long transfer(int fd, const struct call *call, struct outcome *outcome) {
    unsigned char *bytes = call->kind == SEND ? source + call->cut % 256 : outcome->bytes;
    struct iovec parts[] = {{bytes, call->cut}, {NULL, 0}, {bytes + call->cut, call->length - call->cut}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    CHECK(fcntl(fd, F_SETFL, call->blocks ? 0 : O_NONBLOCK) == 0);
    switch (call->variant % 4 + 4 * (call->kind == SEND)) {
    case 0: return read(fd, outcome->bytes, call->length);
    case 1: return readv(fd, parts, 3);
    case 2: return recv(fd, outcome->bytes, call->length, call->flags);
    case 3: return recvmsg(fd, &message, call->flags);
    case 4: return write(fd, bytes, call->length);
    case 5: return writev(fd, parts, 3);
    case 6: return send(fd, bytes, call->length, call->flags);
    default: return sendmsg(fd, &message, call->flags);
    }
}

static long wait_on(int set, struct outcome *outcome) {
    struct epoll_event events[4];
    int count = epoll_wait(set, events, 4, 0);
    for (int i = 0; i < count; i++) outcome->more[events[i].data.u64] = events[i].events;
    return count;
}

static long perform(struct world *world, const struct call *call, struct outcome *outcome) {
    int *fd = &world->fds[call->side], number = 0;
    switch (call->kind) {
    case SEND:
    case RECEIVE: return transfer(*fd, call, outcome);
    case POLL: {
        struct pollfd entries[] = {{world->fds[0], call->flags, 0}, {world->fds[1], WATCHED, 0}};
        long count = call->variant % 2 ? poll(entries, 2, 0) : ppoll(entries, 2, &(struct timespec){0}, NULL);
        outcome->more[0] = entries[0].revents, outcome->more[1] = entries[1].revents;
        return count;
    }
    case SELECT: {
        fd_set sets[3];
        for (int i = 0; i < 3; i++) {
            FD_ZERO(&sets[i]);
            if (call->variant >> i & 1) FD_SET(*fd, &sets[i]);
        }
        long count = select(*fd + 1, &sets[0], &sets[1], &sets[2], &(struct timeval){0});
        for (int i = 0; i < 3; i++) outcome->more[i] = FD_ISSET(*fd, &sets[i]);
        return count;
    }
    case LEVEL: return wait_on(world->level, outcome);
    case EDGE: return wait_on(world->edge, outcome);
    case ONCE: return wait_on(world->once, outcome);
    case MODIFY:
        outcome->more[0] = watch(world->once, EPOLL_CTL_MOD, world, call->side, EPOLLIN | EPOLLONESHOT);
        return watch(world->level, call->variant % 2 ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, world, call->side, call->flags);
    case DUPLICATE:
        watch_all(world, EPOLL_CTL_DEL, call->side);
        number = call->variant % 2 ? dup(*fd) : fcntl(*fd, F_DUPFD_CLOEXEC, 100);
        close(*fd);
        *fd = number;
        watch_all(world, EPOLL_CTL_ADD, call->side);
        return 0;
    case TAKE_ERROR: return getsockopt(*fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number}) ?: number;
    // Printing nothing returns a moved stream to TCP.
    case RETURN: return dprintf(*fd, "%s", "");
    case SHUT: return shutdown(*fd, call->variant % 3);
    default:
        if (call->variant % 4 == 0) setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        number = close(*fd);
        *fd = -1;
        return number;
    }
}

static void record(struct world *world, const struct call *call, struct outcome *outcome) {
    memset(outcome, 0, sizeof *outcome);
    broken_pipes = 0;
    outcome->result = perform(world, call, outcome);
    outcome->error = outcome->result < 0 ? errno : 0;
    outcome->more[3] = broken_pipes;
    // What is dropped need not be left out of the buffer.
    if (call->kind == RECEIVE && call->flags & MSG_TRUNC) memset(outcome->bytes, 0, LONGEST);
}

static void run(struct world *world, const struct call *call, struct outcome *outcome) {
    if (call->forks) join_process(IN_CHILD(record(world, call, outcome)));
    else record(world, call, outcome);
}

// What can be seen of one end without changing it: its events, and above them the bytes that wait.
static long condition(int fd) {
    struct pollfd entry = {fd, WATCHED, 0};
    int queued = 0;
    if (fd >= 0) CHECK(poll(&entry, 1, 0) >= 0 && ioctl(fd, FIONREAD, &queued) == 0);
    return (long)queued << 16 | entry.revents;
}

// Even loopback may deliver late, so the two are given time to come to the same state.
static bool converge(const struct world worlds[2]) {
    for (int tries = 0; tries < 5000; tries++) {
        int same = 0;
        for (int side = 0; side < 2; side++) same += condition(worlds[0].fds[side]) == condition(worlds[1].fds[side]);
        if (same == 2) return true;
        usleep(1000);
    }
    return false;
}

static struct call choose(const struct world *oracle, int step) {
    static const int kinds[] = {SEND, SEND, SEND, SEND, RECEIVE, RECEIVE, RECEIVE, RECEIVE, RECEIVE, POLL,
                                SELECT, LEVEL, EDGE, EDGE, ONCE, MODIFY, DUPLICATE, TAKE_ERROR, SHUT, CLOSE};
    static const int receive_flags[] = {0, MSG_PEEK, MSG_WAITALL, MSG_DONTWAIT, MSG_TRUNC, MSG_PEEK | MSG_WAITALL};
    bool may_end = step > STEPS / 2 || below(40) == 0;
    struct call call = {.kind = kinds[below(may_end ? 20 : 18)]};
    if (may_return && below(STEPS / 2) == 0) call.kind = RETURN;
    call.side = below(2), call.variant = below(24);
    if (oracle->fds[call.side] < 0) call.side ^= 1;
    call.length = below(4) ? below(100) : below(LONGEST);
    call.cut = below(call.length + 1);
    call.flags = below(1 << 14) & WATCHED;
    call.forks = call.kind <= RECEIVE && below(60) == 0;
    if (call.kind == SEND) {
        if ((condition(oracle->fds[!call.side]) >> 16) + call.length > MOST_QUEUED) call.length = call.cut = 0;
        call.flags = below(2) ? MSG_NOSIGNAL : 0, call.blocks = below(2);
    } else if (call.kind == RECEIVE) {
        call.flags = receive_flags[below(6)];
        call.blocks = below(2) && (size_t)condition(oracle->fds[call.side]) >> 16 > call.length;
    }
    return call;
}

// TCP also reports an edge for changes of its own, such as a late acknowledgement.
// So does a stream that has returned there.
static void drop_repeated_edges(struct outcome outcomes[2], bool has_edge[2]) {
    for (int side = 0; side < 2; has_edge[side++] = false)
        for (int i = 0; i < (has_returned ? 2 : 1); i++)
            if (!has_edge[side] && outcomes[i].more[side] && !outcomes[!i].more[side]) outcomes[i].more[side] = 0, outcomes[i].result--;
}

static void compare(unsigned seed, struct outcome outcomes[2]) {
    bool has_edge[2] = {false};
    state = seed, may_return = seed % 4 == 3, has_returned = false;
    struct world worlds[] = {make_world(RAW), make_world(WRAPPED)};
    for (int step = 0; step < STEPS && (worlds[0].fds[0] >= 0 || worlds[0].fds[1] >= 0); step++) {
        struct call call = choose(&worlds[0], step);
        long before[] = {condition(worlds[0].fds[0]), condition(worlds[0].fds[1])};
        for (int i = 0; i < 2; i++) run(&worlds[i], &call, &outcomes[i]);
        has_returned |= call.kind == RETURN;
        if (call.kind == EDGE) drop_repeated_edges(outcomes, has_edge);
        bool same = memcmp(&outcomes[0], &outcomes[1], sizeof *outcomes) == 0 && converge(worlds);
        for (int side = 0; side < 2; side++) {
            long after = condition(worlds[0].fds[side]);
            has_edge[side] |= after >> 16 > before[side] >> 16 || (after & ~before[side] & (POLLIN | POLLRDHUP | POLLHUP));
        }
        if (same) continue;
        fprintf(stderr, "seed %u, step %d: kind %d, side %d, variant %d, flags %#x, length %zu\n", seed, step,
                call.kind, call.side, call.variant, call.flags, call.length);
        for (int i = 0; i < 2; i++)
            fprintf(stderr, "%s: %ld, error %ld, more %#lx %#lx %#lx %#lx; then %#lx and %#lx\n", i ? "region" : "TCP",
                    outcomes[i].result, outcomes[i].error, outcomes[i].more[0], outcomes[i].more[1],
                    outcomes[i].more[2], outcomes[i].more[3], condition(worlds[i].fds[0]), condition(worlds[i].fds[1]));
        exit(1);
    }
    for (int i = 0; i < 2; i++)
        close(worlds[i].fds[0]), close(worlds[i].fds[1]), close(worlds[i].level), close(worlds[i].edge), close(worlds[i].once);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    signal(SIGPIPE, count_broken_pipe);
    for (size_t i = 0; i < sizeof source; i++) source[i] = pattern(i);
    struct outcome *outcomes = mmap(NULL, 2 * sizeof *outcomes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int seed = atoi(argv[1]), end = seed + atoi(argv[2]); seed < end; seed++) alarm(60), compare(seed, outcomes);
}
