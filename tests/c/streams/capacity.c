// Writers whose readers are not reading. Every case passes on plain TCP too, which is its oracle.
// Usage: capacity [CASE]
#include "common.h"

// Several rings' worth, and well within what TCP takes on loopback.
enum { MUCH = 1500000 };

static unsigned char bytes[MUCH], copy[MUCH];

static void check_rest(int fd, size_t total) {
    receive_pattern(fd, total);
    CHECK(read(fd, &(char){0}, 1) == 0);
}

// Sends all of the pattern, and waits for room in one of several ways.
static void send_all(int fd, int way) {
    int set = watching(fd, way == 3 ? EPOLLOUT : EPOLLOUT | EPOLLET);
    if (way == 5) CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){50, 0}, sizeof(struct timeval)) == 0);
    for (size_t done = 0; done < MUCH;) {
        size_t length = way == 1 && MUCH - done > 700 ? 700 : MUCH - done;
        if (way == 2) await(fd, POLLOUT);
        if (way == 3) next_event(set, fd);
        ssize_t count = send(fd, bytes + done, length, way >= 2 && way <= 4 ? MSG_DONTWAIT : 0);
        if (count < 0) CHECK(errno == EAGAIN), next_event(set, fd);
        else done += count;
    }
    close(set);
}

static void both_ends_send_before_they_read(void) {
    for (int way = 0; way < 6; way++) {
        struct pair pair = moved_pair();
        pid_t child = IN_CHILD(send_all(pair.client, way); shutdown(pair.client, SHUT_WR); check_rest(pair.client, MUCH));
        send_all(pair.server, way), shutdown(pair.server, SHUT_WR), check_rest(pair.server, MUCH);
        join_process(child), close_pair(pair);
    }
}

static void a_write_that_may_not_block_takes_what_tcp_takes(void) {
    struct pair moved = moved_pair(), plain = greet(pair_by(RAW, RAW));
    // TCP's own capacity varies a little from one connection to the next.
    CHECK(fill(moved.client) >= fill(plain.client) * 3 / 4);
    CHECK(send(moved.server, bytes, MUCH / 2, MSG_DONTWAIT) == MUCH / 2);
}

static void ignore(int signal) { (void)signal; }

static void a_signal_does_not_cut_short_a_write_that_tcp_takes_at_once(void) {
    struct pair pair = moved_pair();
    signal_often(SIGUSR1, &(struct sigaction){.sa_handler = ignore});
    CHECK(write(pair.client, bytes, MUCH / 2) == MUCH / 2);
}

static void bytes_outlive_their_writer(void) {
    for (int way = 0; way < 3; way++) {
        struct pair pair = moved_pair();
        pid_t child = IN_CHILD(close(pair.server); get(pair.client); send_all(pair.client, 0);
                               if (way == 0) close(pair.client); if (way == 1) raise(SIGKILL));
        close(pair.client), put(pair.server);
        CHECK(waitpid(child, NULL, 0) == child);
        check_rest(pair.server, MUCH), close(pair.server);
    }
}

static void a_reader_takes_a_little_and_stops(void) {
    struct pair pair = moved_pair();
    for (size_t sent = 0, received = 0; sent < MUCH; sent += MUCH / 5, received += 70001) {
        CHECK(write(pair.client, bytes + sent, MUCH / 5) == MUCH / 5);
        CHECK(recv(pair.server, copy, 70001, MSG_WAITALL) == 70001 && memcmp(copy, bytes + received, 70001) == 0);
        // The way back is not held up.
        put(pair.server), get(pair.client);
    }
}

static void peeks_and_counts_see_past_the_ring(void) {
    enum { SIZE = 280000, FIRST = 230000 }; // The ring ends between the two.
    struct pair pair = moved_pair();
    for (int round = 0; round < 2; round++) {
        int count = 0;
        CHECK(write(pair.client, bytes, SIZE) == SIZE && recv(pair.server, copy, FIRST, MSG_WAITALL) == FIRST);
        CHECK(recv(pair.server, copy, SIZE - FIRST, MSG_PEEK | MSG_WAITALL) == SIZE - FIRST);
        CHECK(memcmp(copy, bytes + FIRST, SIZE - FIRST) == 0);
        CHECK(ioctl(pair.server, FIONREAD, &count) == 0 && count == SIZE - FIRST);
        CHECK(recv(pair.server, NULL, count, MSG_TRUNC | MSG_WAITALL) == count);
        CHECK(poll(&(struct pollfd){pair.server, POLLIN, 0}, 1, 0) == 0);
        greet(pair);
    }
}

static void *send_often(void *fd) {
    for (int i = 0; i < 8; i++) send_all((long)fd, i % 5);
    return NULL;
}

static void *receive_with_pauses(void *fd) {
    for (int i = 0; i < 8; i++) usleep(i % 3 * 15000), receive_pattern((long)fd, MUCH);
    return NULL;
}

static void both_directions_overflow_and_recover(void) {
    struct pair pair = pair_by(WRAPPED, WRAPPED);
    pthread_t threads[] = {start(send_often, pair.client), start(send_often, pair.server),
                           start(receive_with_pauses, pair.client), start(receive_with_pauses, pair.server)};
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    greet(pair);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(both_ends_send_before_they_read), CASE(a_write_that_may_not_block_takes_what_tcp_takes),
        CASE(bytes_outlive_their_writer), CASE(a_reader_takes_a_little_and_stops),
        CASE(peeks_and_counts_see_past_the_ring), CASE(both_directions_overflow_and_recover),
        CASE(a_signal_does_not_cut_short_a_write_that_tcp_takes_at_once),
    };
    for (size_t i = 0; i < MUCH; i++) bytes[i] = pattern(i);
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
