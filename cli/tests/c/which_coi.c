/* Shows which COI library it got. */

#include <stdio.h>

enum { COI_DEVICE_MIC = 2 };

int COIEngineGetCount(int type, unsigned *count);

int main(void) {
    unsigned count = 0;
    int status = COIEngineGetCount(COI_DEVICE_MIC, &count);
    printf("devices: %u\n", count);
    return status;
}
