/* Opens each library that it is given, and prints the file that it got. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
        struct link_map *map;
        void *library = dlopen(words[i], RTLD_NOW);
        puts(library && !dlinfo(library, RTLD_DI_LINKMAP, &map) ? map->l_name : dlerror());
    }
    return 0;
}
