// An OpenMP region that gives up, as each compiler lets it.

#include <stdlib.h>

int main(int count, char **arguments) {
    (void)arguments;
#pragma omp target
#ifdef __clang__
    if (count == 1) __builtin_trap(); // finds crash
#else
    if (count == 1) abort(); // finds crash
#endif
}
