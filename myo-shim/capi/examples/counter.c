/* A device's side: it adds one to a number in the shared heap. */

#include <myo.h>
#include <stddef.h>

static void *add_one(void *number) {
    ++*(int *)number;
    return NULL;
}

int main(void) {
    if (myoiRemoteFuncRegister(add_one, "add_one") || myoiLibInit(NULL, NULL)) return 1;
    myoiLibFini(); /* It serves until the host destroys the process. */
}
