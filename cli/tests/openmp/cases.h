// What the programs share. Each is a list of cases, and runs those that its arguments name.

#pragma once

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CASE(name) {#name, name}
#define PRESENT(address) omp_target_is_present(address, omp_get_default_device())

struct named_case {
    const char *name;
    void (*body)(void);
};

static inline void check(int holds, const char *text, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s is false\n", line, text);
    exit(1);
}

// Prints the name of each case once it has passed. `cases` ends with an empty one.
static inline int run(char **arguments, const struct named_case *cases) {
    while (*++arguments) {
        const struct named_case *found = cases;
        while (found->name && strcmp(found->name, *arguments) != 0) found++;
        CHECK(found->name != NULL);
        found->body();
        printf("%s\n", *arguments);
    }
    return 0;
}
