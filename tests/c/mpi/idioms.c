// Old habits of socket programs. Every case passes on plain TCP too, which is its oracle.
// Usage: idioms [CASE]
#include "../streams/common.h"

// The count is the limit on descriptors, and the set ends where its page does.
static void select_up_to_the_limit(void) {
    struct pair pair = moved_pair();
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + 4096, 4096, PROT_NONE) == 0);
    fd_set *set = (fd_set *)(pages + 4096) - 1;
    FD_SET(pair.server, set);
    put(pair.client);
    CHECK(select(1 << 20, set, NULL, NULL, NULL) == 1 && FD_ISSET(pair.server, set));
}

static void a_file_knows_its_descriptor(void) {
    struct pair pair = moved_pair();
    FILE *file = fdopen(pair.client, "w");
    CHECK(fileno(file) == pair.client && fputc('x', file) == 'x' && fclose(file) == 0);
    get(pair.server);
    CHECK(read(pair.server, &(char){0}, 1) == 0);
}

static void a_mark_is_inherited_from_the_listener(void) {
    int listener = listen_at("127.0.0.1", 0);
    CHECK(setsockopt(listener, SOL_SOCKET, SO_RCVLOWAT, &(int){2}, sizeof(int)) == 0);
    int client = without_delay(connect_by(WRAPPED, -1, "127.0.0.1", port_of(listener)));
    int server = without_delay(accept(listener, NULL, NULL));
    for (int i = 0; i < GREETINGS; i++) {
        put(server), get(client), put(client);
        CHECK(poll(&(struct pollfd){server, POLLIN, 0}, 1, 0) == 0);
        put(client);
        CHECK(recv(server, (char[2]){0}, 2, MSG_WAITALL) == 2);
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(select_up_to_the_limit), CASE(a_file_knows_its_descriptor), CASE(a_mark_is_inherited_from_the_listener),
    };
    return run_case(cases, sizeof cases / sizeof *cases, argc > 1 ? argv[1] : NULL);
}
