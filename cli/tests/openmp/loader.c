// Opens and closes `plugin.c`. With -DLINKED it has offload code itself, which uses a
// variable of a second copy, and a function of an ordinary library.

#include <dlfcn.h>
#include <stdio.h>

#ifdef LINKED
#pragma omp begin declare target
extern int calls;
int twice(int);
#pragma omp end declare target
#endif

int main(void) {
    for (int round = 0; round < 2; round++) {
        void *library = dlopen("./opened.so", RTLD_NOW);
        int (*launch)(void) = (int (*)(void))dlsym(library, "launch");
        printf("launch %d\n", launch());
        dlclose(library);
    }
#ifdef LINKED
    int result;
#pragma omp target map(from : result)
    result = twice(calls);
    printf("call %d\n", result);
#endif
}
