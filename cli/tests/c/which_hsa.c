/* Shows which HSA runtime it got, and how. It can be a library too, as HIP is. */

#include <stdio.h>
#include <stdlib.h>

int hsa_init(void);

int main(void) {
    printf("status: %d, preloaded: %d\n", hsa_init(), getenv("LD_PRELOAD") != NULL);
    return 0;
}
