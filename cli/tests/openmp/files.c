// Kernels and the host's files, streams and signals. All of it is correct, and runs in a folder of its own.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum { N = 3001 };

static int holds(const char *path, const char *text) {
    char found[100] = "";
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    size_t length = fread(found, 1, sizeof found - 1, file);
    fclose(file);
    return length == strlen(text) && strcmp(found, text) == 0;
}

static void say(int number) {
#pragma omp target
    if (number) printf("kernel %d\n", number);
}

// It must come first, so that the device starts while they are open.
static void descriptors_close(void) {
    FILE *sort = popen("sort >sorted", "w");
    int lock = open("lock", O_CREAT | O_RDWR, 0600);
    CHECK(sort && flock(lock, LOCK_EX) == 0);
    say(0);
    close(lock);
    lock = open("lock", O_RDWR);
    CHECK(flock(lock, LOCK_EX | LOCK_NB) == 0 && close(lock) == 0);
    CHECK(fputs("b\na\n", sort) >= 0 && pclose(sort) == 0 && holds("sorted", "a\nb\n"));
}

static void redirections(void) {
    int saved = dup(1), ends[2];
    char text[20] = "";
    fflush(stdout);
    for (int turn = 1; turn <= 2; turn++) {
        CHECK(freopen("log", "w", stdout) && printf("host\n"));
        say(turn);
        CHECK(printf("host\n") && fflush(stdout) == 0);
    }
    CHECK(holds("log", "host\nkernel 2\nhost\n"));

    // Even in the midst of a busy loop.
    for (int turn = 0; turn < 600; turn++) say(0);
    CHECK(pipe(ends) == 0 && dup2(ends[1], 1) == 1 && close(ends[1]) == 0);
    say(3);
    CHECK(fflush(stdout) == 0 && dup2(saved, 1) == 1 && close(saved) == 0);
    CHECK(read(ends[0], text, sizeof text) == 9 && read(ends[0], text + 9, 1) == 0 && close(ends[0]) == 0);
    CHECK(strcmp(text, "kernel 3\n") == 0);
}

static void input_and_directory(void) {
    int number = 0;
    CHECK(system("mkdir inner && echo 42 >inner/input") == 0 && chdir("inner") == 0 && freopen("input", "r", stdin));
#pragma omp target map(number)
    if (scanf("%d", &number) == 1) close(creat("made", 0600));
    CHECK(number == 42 && chdir("..") == 0 && holds("inner/made", ""));
}

// A descriptor that a kernel opens is the device's, and lasts from one kernel to the next.
static void system_calls(void) {
    double *values = malloc(N * sizeof *values), sum = 0;
    char path[] = "dump", halves[2][3];
    int file, ends[2], good = 1;
    struct stat status;
#pragma omp target map(from: values[0:N], file) map(to: path) map(good)
    {
        for (int i = 0; i < N; i++) values[i] = i;
        FILE *stream = fopen(path, "wb");
        good &= stream && fwrite(values, sizeof *values, N, stream) == N && fclose(stream) == 0;
        file = open(path, O_RDONLY);
    }
#pragma omp target map(alloc: values[0:N], status, ends) map(from: halves) map(to: path) map(good, sum)
    {
        good &= read(file, values, N * sizeof *values) == N * sizeof *values && close(file) == 0;
        for (int i = 0; i < N; i++) sum += values[i];
        good &= stat(path, &status) == 0 && status.st_size == N * sizeof *values;

        struct iovec out[] = {{path, 4}, {path, 2}}, in[] = {{halves[1], 3}, {halves[0], 3}};
        struct msghdr message = {.msg_iov = in, .msg_iovlen = 2};
        good &= socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && writev(ends[0], out, 2) == 6;
        good &= recvmsg(ends[1], &message, 0) == 6 && halves[1][0] == 'd' && system("echo >child") == 0;
    }
    CHECK(good && sum == N * (N - 1) / 2 && memcmp(halves, "pdudum", 6) == 0 && holds("child", "\n"));

    memset(values, 0, N * sizeof *values);
#pragma omp target map(values[0:N], good)
    {
        FILE *stream = fopen("dump", "rb");
        good &= stream && fread(values, sizeof *values, N, stream) == N && fclose(stream) == 0;
    }
    CHECK(good && values[1] == 1 && values[N - 1] == N - 1);
    free(values);
}

// The host's are lent to each kernel, whenever they were opened.
static void hosts_descriptors(void) {
    int file = creat("lent", 0600), ends[2], good = 1;
    char text[] = "from a kernel", got[sizeof text] = "";
    CHECK(pipe(ends) == 0 && write(file, "<", 1) == 1);
#pragma omp target map(to: text, ends) map(good)
    good = write(file, text, 4) == 4 && write(ends[1], text, sizeof text) == sizeof text;
    CHECK(good && write(file, ">", 1) == 1 && close(file) == 0 && close(ends[1]) == 0 && holds("lent", "<from>"));
#pragma omp target map(to: ends) map(got, good)
    good = read(ends[0], got, sizeof got) == sizeof got && read(ends[0], got, 1) == 0 && write(file, got, 1) < 0;
    CHECK(good && strcmp(got, text) == 0 && close(ends[0]) == 0);
}

static void contended_lock(void) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int count = 0;
#pragma omp target parallel num_threads(3) map(lock, count)
    {
        pthread_mutex_lock(&lock);
        usleep(5000);
        count++;
        pthread_mutex_unlock(&lock);
    }
    CHECK(count == 3);
}

static volatile sig_atomic_t signals;

static void count_signal(int signal) { signals++; }

// As when a batch system warns the whole job, which then writes a checkpoint.
static void checkpoint(void) {
    int status, steps = 0;
    fflush(stdout);
    if (fork() == 0) {
        CHECK(setpgid(0, 0) == 0 && signal(SIGTERM, count_signal) != SIG_ERR && signal(SIGUSR1, count_signal) != SIG_ERR);
#pragma omp target enter data map(to: steps)
        CHECK(kill(0, SIGTERM) == 0 && kill(0, SIGUSR1) == 0);
        while (signals < 2) usleep(1000);
#pragma omp target map(steps)
        steps += usleep(100000) + 7;
#pragma omp target exit data map(from: steps)
        exit(steps < 6);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char **arguments) {
    CHECK(chdir(getenv("FOLDER")) == 0);
    return run(arguments, (struct named_case[]){
        CASE(descriptors_close), CASE(redirections), CASE(input_and_directory), CASE(system_calls),
        CASE(hosts_descriptors), CASE(contended_lock), CASE(checkpoint), {0},
    });
}
