/* With LIBRARY, a library with more thread-local storage than glibc keeps spare. Without, a program
 * that uses it, and prints its own arguments and the tunables that its children would get. */

#include <stdio.h>
#include <stdlib.h>

#ifdef LIBRARY
__thread char large[100000] = {42};
#else
extern __thread char large[];

int main(int count, char **words) {
    const char *tunables = getenv("GLIBC_TUNABLES");
    printf("%d [%s] [%s]\n", large[0], words[count - 1], tunables ? tunables : "");
    return 0;
}
#endif
