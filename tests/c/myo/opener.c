/* Opens the client as liboffloadmic does, with nothing of Offlane linked, and looks up the arguments. */

#define _GNU_SOURCE
#include "shared.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    void *client = dlopen("libmyo-client.so", RTLD_NOW);
    CHECK(client);
    for (int index = 1; index < argc; index++) CHECK(dlvsym(client, argv[index], "MYO_1.0"));
    void *(*allocate)(size_t) = (void *(*)(size_t))dlvsym(client, "myoSharedMalloc", "MYO_1.0");
    puts(strcpy(allocate(16), "allocated"));
    return 0;
}
