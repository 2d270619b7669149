/* The `main` of a host that is made of cases: it runs the function `case_NAME` for the argument NAME. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char name[200];
    snprintf(name, sizeof name, "case_%s", argc == 2 ? argv[1] : "");
    void (*run)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, name);
    if (!run) {
        fprintf(stderr, "there is no function %s; name one case\n", name);
        return 1;
    }
    alarm(60); /* turns a hang into a failure */
    run();
    return 0;
}
