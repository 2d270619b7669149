/* Shows which HSA runtime it got. It can be a library too, as HIP is. */

#include <stdio.h>

int hsa_init(void);

int main(void) {
    printf("status: %d\n", hsa_init());
    return 0;
}
