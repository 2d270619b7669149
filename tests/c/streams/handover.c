// A moved stream is handed to another program, or to code that calls the kernel directly. That must
// get every byte, or an error. Every case passes on plain TCP too, which is its oracle.
// Usage: handover [CASE]
#include "common.h"

#include <aio.h>
#include <spawn.h>

enum { TOTAL = 400000, WAYS = 14, GOT_AN_ERROR = 3 };

static char self[4096];

// The program that inherits. It greets its peer, and reads the pattern to its end.
static int heir(int fd) {
    static unsigned char bytes[TOTAL + 1];
    // Its own files must not get the number.
    CHECK(open("/dev/null", O_RDWR) != fd);
    signal(SIGPIPE, SIG_IGN);
    FILE *file = fdopen(fd, "r");
    if (!file || write(fd, "x", 1) != 1) return CHECK(read(fd, bytes, 1) == -1), GOT_AN_ERROR;
    CHECK(fread(bytes, 1, sizeof bytes, file) == TOTAL && !ferror(file));
    for (size_t i = 0; i < TOTAL; i++) CHECK(bytes[i] == pattern(i));
    return 0;
}

static int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

// Runs the heir with `fd`, under that number or as its standard input, and gives its exit code.
static int bequeath(int way, int fd) {
    char number[16], command[sizeof self + 32], *none[] = {NULL};
    sprintf(number, "%d", fd), sprintf(command, "exec '%s' heir %d", self, fd);
    char *words[] = {self, "heir", number, NULL}, *as_input[] = {self, "heir", "0", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child = 0;
    volatile int status = 0;
    switch (way) {
    case 0: child = IN_CHILD(execv(self, words)); break;
    case 1: child = IN_CHILD(execve(self, words, none)); break;
    case 2: child = IN_CHILD(execl(self, self, "heir", number, "1", "2", "3", "4", NULL)); break;
    case 3: child = IN_CHILD(execle(self, self, "heir", number, "1", "2", NULL, none)); break;
    case 4: child = IN_CHILD(execlp("/absent", "absent", NULL); execvp(self, words)); break;
    case 5: child = IN_CHILD(fexecve(open(self, O_RDONLY), words, none)); break;
    case 6: child = IN_CHILD(syscall(SYS_execve, self, words, none)); break;
    case 7: child = IN_CHILD(dup2(fd, 0); closefrom(3); execvpe(self, as_input, none)); break;
    case 8:
        // cppcheck-suppress vforkCalled
        if ((child = vfork()) == 0) dup2(fd, 0), closefrom(3), execv(self, as_input), _exit(1);
        break;
    case 9:
        // cppcheck-suppress vforkCalled
        if ((child = vfork()) == 0) execv(self, words), _exit(1);
        break;
    case 10: CHECK(posix_spawn(&child, self, NULL, NULL, words, none) == 0); break;
    case 11:
        CHECK(fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && posix_spawn_file_actions_adddup2(&actions, fd, 0) == 0);
        CHECK(posix_spawnp(&child, self, &actions, NULL, as_input, environ) == 0 && fcntl(fd, F_SETFD, 0) == 0);
        break;
    case 12: status = system(command); break;
    default: status = pclose(popen(command, "r"));
    }
    if (child) status = status_of(child);
    posix_spawn_file_actions_destroy(&actions);
    CHECK(WIFEXITED(status) && fcntl(fd, F_GETFD) == 0);
    return WEXITSTATUS(status);
}

// Gives an end whose peer is in a child. That sends `early` bytes of the pattern, and the rest once
// it has been greeted.
static int to_a_sender(pid_t *child, size_t early) {
    static unsigned char bytes[TOTAL];
    for (size_t i = 0; i < TOTAL; i++) bytes[i] = pattern(i);
    struct pair pair = moved_pair();
    CHECK(write(pair.client, bytes, early) == (ssize_t)early);
    if (early == TOTAL) CHECK(shutdown(pair.client, SHUT_WR) == 0);
    *child = IN_CHILD(close(pair.server); get(pair.client);
                      CHECK(early == TOTAL || write(pair.client, bytes + early, TOTAL - early) == (ssize_t)(TOTAL - early)));
    close(pair.client);
    return pair.server;
}

static void read_it_here(int fd, pid_t sender) {
    put(fd), receive_pattern(fd, TOTAL);
    CHECK(read(fd, &(char){0}, 1) == 0);
    close(fd), join_process(sender);
}

static void an_heir_gets_every_byte(void) {
    for (int way = 0; way < WAYS; way++) {
        pid_t sender;
        int fd = to_a_sender(&sender, 0);
        CHECK(bequeath(way, fd) == 0 && read(fd, &(char){0}, 1) == 0);
        close(fd), join_process(sender);
    }
}

static void an_heir_that_would_miss_bytes_gets_an_error_and_takes_none(void) {
    static const size_t sizes[] = {1, 100000, TOTAL};
    for (int way = 0; way < WAYS; way++) {
        pid_t sender;
        int fd = to_a_sender(&sender, sizes[way % 3]), code = bequeath(way, fd);
        CHECK(code == (getenv("OFFLANE_MPI_REGION") ? GOT_AN_ERROR : 0));
        if (code == GOT_AN_ERROR) read_it_here(fd, sender);
        else close(fd), join_process(sender);
    }
}

static void a_failed_exec_leaves_the_stream_whole(void) {
    pid_t sender;
    int fd = to_a_sender(&sender, 1000);
    FAILS(execl("/absent", "absent", NULL), ENOENT);
    read_it_here(fd, sender);
}

static void the_end_of_the_stream_is_inherited_too(void) {
    struct pair pair = moved_pair();
    CHECK(shutdown(pair.client, SHUT_WR) == 0);
    join_process(IN_CHILD(dup2(pair.server, 0); dup2(pair.server, 1); close(pair.client); execlp("wc", "wc", "-c", NULL)));
    char line[3] = "";
    CHECK(recv(pair.client, line, 2, MSG_WAITALL) == 2 && strcmp(line, "0\n") == 0);
}

static void a_child_writes_while_its_parent_has_bytes_to_read(void) {
    struct pair pair = moved_pair();
    char line[4] = "";
    put(pair.client), CHECK(write(pair.server, "a", 1) == 1);
    join_process(IN_CHILD(dup2(pair.server, 1); execlp("printf", "printf", "b", NULL)));
    CHECK(write(pair.server, "c", 1) == 1 && recv(pair.client, line, 3, MSG_WAITALL) == 3 && strcmp(line, "abc") == 0);
    get(pair.server), greet(pair);
}

static void stdio_on_the_standard_streams(void) {
    for (int early = 0; early < 2; early++) {
        struct pair pair = moved_pair();
        if (early) put(pair.client);
        pid_t child = IN_CHILD(dup2(pair.server, 0); dup2(pair.server, 1); close(pair.server); close(pair.client);
                               for (int byte; (byte = getchar()) != EOF;) putchar(byte), fflush(stdout));
        close(pair.server);
        if (early) get(pair.client);
        for (int i = 0; i < 3; i++) put(pair.client), get(pair.client);
        close(pair.client), join_process(child);
    }
}

static void dprintf_keeps_its_arguments_and_its_place(void) {
    static const char expected[] = "x1 2 3 4 5 6 7.5 8.5x";
    char line[sizeof expected] = "";
    struct pair pair = moved_pair();
    put(pair.client), CHECK(dprintf(pair.client, "%d %d %d %d %d %s %.1f %.1f", 1, 2, 3, 4, 5, "6", 7.5, 8.5) == 19);
    put(pair.client);
    CHECK(recv(pair.server, line, 21, MSG_WAITALL) == 21 && strcmp(line, expected) == 0);
}

static void uses_that_need_the_kernel(void) {
    int local[2], pipe_ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, local) == 0 && pipe(pipe_ends) == 0);
    for (int way = 0; way < 5; way++) {
        struct pair pair = moved_pair();
        char bytes[2] = "";
        struct aiocb request = {.aio_fildes = pair.server, .aio_buf = bytes, .aio_nbytes = 1};
        switch (way) {
        case 0: CHECK(pass(local[0], pair.server) == 1), close(pair.server), pair.server = receive_descriptor(local[1]); break;
        case 1: CHECK(send(pair.server, "!", 1, MSG_OOB) == 1 && await(pair.client, POLLPRI) && recv(pair.client, bytes, 1, MSG_OOB) == 1); break;
        case 2: put(pipe_ends[1]), CHECK(splice(pipe_ends[0], NULL, pair.server, NULL, 1, 0) == 1), get(pair.client); break;
        case 3:
            CHECK(aio_read(&request) == 0), put(pair.client);
            CHECK(aio_suspend(&(const struct aiocb *){&request}, 1, NULL) == 0 && aio_return(&request) == 1 && bytes[0] == 'x');
            break;
        default:
            CHECK(setsockopt(pair.server, SOL_SOCKET, SO_RCVLOWAT, &(int){2}, sizeof(int)) == 0), put(pair.client);
            CHECK(poll(&(struct pollfd){pair.server, POLLIN, 0}, 1, 0) == 0);
            CHECK(setsockopt(pair.server, SOL_SOCKET, SO_RCVLOWAT, &(int){1}, sizeof(int)) == 0), get(pair.server);
        }
        close_pair(greet(pair));
    }
}

static void *send_much(void *fd) { return send_pattern((long)fd, 5 * TOTAL), shutdown((long)fd, SHUT_WR), NULL; }

static void *receive_much(void *fd) {
    receive_pattern((long)fd, 5 * TOTAL);
    return CHECK(read((long)fd, &(char){0}, 1) == 0), NULL;
}

static void *read_by_edges(void *fd) {
    unsigned char bytes[5000];
    int set = watching((long)fd, EPOLLIN | EPOLLET);
    for (size_t done = 0;;) {
        ssize_t count = recv((long)fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (count == 0) return CHECK(done == 5 * TOTAL), close(set), NULL;
        if (count < 0) CHECK(errno == EAGAIN), next_event(set, (long)fd);
        for (ssize_t i = 0; i < count; i++) CHECK(bytes[i] == pattern(done++));
    }
}

// Printing nothing returns a stream to TCP, here at any point of the handshake and of the traffic.
static void a_stream_returns_in_the_middle_of_its_traffic(void) {
    for (int round = 0; round < 16; round++) {
        struct pair pair = pair_by(WRAPPED, WRAPPED);
        for (int i = 0; i < round % GREETINGS; i++) put(pair.client), get(pair.server), put(pair.server), get(pair.client);
        pthread_t threads[] = {start(send_much, pair.client), start(send_much, pair.server),
                               start(receive_much, pair.client), start(read_by_edges, pair.server)};
        usleep(round * 1500);
        CHECK(dprintf(round & 4 ? pair.client : pair.server, "%s", "") == 0);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        close_pair(pair);
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(an_heir_gets_every_byte), CASE(an_heir_that_would_miss_bytes_gets_an_error_and_takes_none),
        CASE(a_failed_exec_leaves_the_stream_whole), CASE(the_end_of_the_stream_is_inherited_too),
        CASE(a_child_writes_while_its_parent_has_bytes_to_read), CASE(stdio_on_the_standard_streams),
        CASE(dprintf_keeps_its_arguments_and_its_place), CASE(uses_that_need_the_kernel),
        CASE(a_stream_returns_in_the_middle_of_its_traffic),
    };
    if (argc > 2) return heir(atoi(argv[2]));
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
