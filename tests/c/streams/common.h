// Connections over loopback, for programs that run both on plain TCP and under `offlane mpi`.
#pragma once
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define FAILS(call, code) CHECK((call) == -1 && errno == (code))

static inline _Noreturn void fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s (errno: %s)\n", file, line, condition, strerror(errno));
    _exit(1);
}

// A system call that does not pass the C library. An error is a negative result.
static inline long unseen(long number, long first, long second, long third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

// The library does not see a connection that is made by `syscall`, which so is plain TCP.
enum way { WRAPPED, RAW };

struct address {
    struct sockaddr_storage value;
    socklen_t size;
};

struct pair {
    int client, server;
};

static inline struct address address_of(const char *ip, int port) {
    struct address address = {.size = sizeof address.value};
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (inet_pton(AF_INET, ip, &v4.sin_addr) == 1) memcpy(&address.value, &v4, sizeof v4);
    else CHECK(inet_pton(AF_INET6, ip, &v6.sin6_addr) == 1), memcpy(&address.value, &v6, sizeof v6);
    return address;
}

static inline int bound_to(const char *ip, int port) {
    struct address address = address_of(ip, port);
    int fd = socket(address.value.ss_family, SOCK_STREAM, 0);
    CHECK(bind(fd, (void *)&address.value, address.size) == 0);
    return fd;
}

static inline int listen_at(const char *ip, int port) {
    int fd = bound_to(ip, port);
    CHECK(listen(fd, 64) == 0);
    return fd;
}

static inline int port_of(int fd) {
    struct sockaddr_in6 address = {0};
    CHECK(getsockname(fd, (void *)&address, &(socklen_t){sizeof address}) == 0);
    return ntohs(address.sin6_port);
}

static inline int without_delay(int fd) {
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    return fd;
}

static inline int connect_by(enum way way, int fd, const char *ip, int port) {
    struct address to = address_of(ip, port);
    if (fd < 0) fd = socket(to.value.ss_family, SOCK_STREAM, 0);
    long result = way == RAW ? syscall(SYS_connect, fd, &to.value, to.size) : connect(fd, (void *)&to.value, to.size);
    CHECK(result == 0 || errno == EINPROGRESS);
    return fd;
}

static inline int accept_by(enum way way, int listener) {
    return way == RAW ? syscall(SYS_accept, listener, NULL, NULL) : accept(listener, NULL, NULL);
}

static inline struct pair pair_by(enum way client_way, enum way server_way) {
    int listener = listen_at("127.0.0.1", 0);
    int client = connect_by(client_way, -1, "127.0.0.1", port_of(listener));
    struct pair pair = {client, accept_by(server_way, listener)};
    close(listener);
    return pair;
}

static inline short await(int fd, short events) {
    struct pollfd entry = {fd, events, 0};
    CHECK(poll(&entry, 1, -1) == 1);
    return entry.revents;
}

static inline void put(int fd) { CHECK(write(fd, "x", 1) == 1); }

static inline void get(int fd) {
    char byte = 0;
    await(fd, POLLIN);
    CHECK(read(fd, &byte, 1) == 1 && byte == 'x');
}

// Enough talk for the two ends to agree. Each end of a stream that will move has moved after it.
enum { GREETINGS = 4 };

static inline struct pair greet(struct pair pair) {
    for (int i = 0; i < GREETINGS; i++) put(pair.client), get(pair.server), put(pair.server), get(pair.client);
    return pair;
}

static inline struct pair moved_pair(void) { return greet(pair_by(WRAPPED, WRAPPED)); }

static inline void close_pair(struct pair pair) { close(pair.client), close(pair.server); }

static inline unsigned char pattern(size_t index) { return index * 31 + (index >> 8) * 7 + (index >> 16); }

// Sends `total` bytes of the pattern, in blocking writes of many sizes.
static inline void send_pattern(int fd, size_t total) {
    unsigned char *bytes = malloc(total);
    CHECK(bytes);
    for (size_t i = 0; i < total; i++) bytes[i] = pattern(i);
    for (size_t done = 0, turn = 0; done < total; turn++) {
        size_t length = 1 + (turn * 2654435761u) % (2u << turn % 20);
        if (length > total - done) length = total - done;
        CHECK(write(fd, bytes + done, length) == (ssize_t)length);
        done += length;
    }
    free(bytes);
}

static inline void receive_pattern(int fd, size_t total) {
    unsigned char bytes[70000];
    for (size_t done = 0, turn = 0; done < total; turn++) {
        size_t length = 1 + turn * 7919 % sizeof bytes;
        ssize_t count = read(fd, bytes, length < total - done ? length : total - done);
        CHECK(count > 0);
        for (ssize_t i = 0; i < count; i++) CHECK(bytes[i] == pattern(done + i));
        done += count;
    }
}

static inline pthread_t start(void *(*work)(void *), long fd) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, (void *)fd) == 0);
    return thread;
}

static inline size_t fill(int fd) {
    static char bytes[1 << 16];
    size_t total = 0;
    for (ssize_t count; (count = send(fd, bytes, sizeof bytes, MSG_DONTWAIT)) > 0;) total += count;
    CHECK(errno == EAGAIN);
    return total;
}

static inline int watching(int fd, unsigned events) {
    int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}) == 0);
    return set;
}

static inline unsigned next_event(int set, int fd) {
    struct epoll_event event;
    CHECK(epoll_wait(set, &event, 1, -1) == 1 && event.data.fd == fd);
    return event.events;
}

static inline int pass(int over, int fd) {
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof fd)]; } control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct iovec part = {"x", 1};
    return sendmsg(over, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control}, 0);
}

static inline int receive_descriptor(int over) {
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof(int))]; } control;
    struct iovec part = {&(char){0}, 1};
    int fd;
    CHECK(recvmsg(over, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control}, 0) == 1);
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

enum { SIGNAL_VALUE = 42 };

// Installs `action` unless it is null, and has the signal sent every two milliseconds.
static inline timer_t signal_often(int signal, const struct sigaction *action) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal, .sigev_value = {SIGNAL_VALUE}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && sigaction(signal, action, NULL) == 0);
    timer_settime(timer, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, NULL);
    return timer;
}

static inline void join_process(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// Runs a statement in a forked child, and gives its pid.
#define IN_CHILD(...) ({ pid_t pid = fork(); if (pid == 0) { alarm(60); __VA_ARGS__; _exit(0); } pid; })

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name) {#name, name}

// Runs the case that is named, or lists them all.
static inline int run_case(const struct test_case *cases, size_t count, const char *name) {
    alarm(60);
    for (size_t i = 0; i < count; i++)
        if (!name) puts(cases[i].name);
        else if (strcmp(name, cases[i].name) == 0) return cases[i].run(), 0;
    return name != NULL;
}
