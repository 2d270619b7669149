/* Opens each library that it is given, and calls the `work` of those that have one. */

#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW);
        if (!library) return fprintf(stderr, "%s\n", dlerror());
        int (*work)(void) = (int (*)(void))dlsym(library, "work");
        if (work && work()) return 1;
    }
    return 0;
}
