/* Has Debian's rocRAND, on Debian's HIP, make the first points of a Sobol sequence. */

#include <stddef.h>
#include <stdio.h>

enum { COUNT = 8, SOBOL32 = 501, DEVICE_TO_HOST = 2 };

int hipMalloc(unsigned **memory, size_t bytes);
int hipMemcpy(void *to, const void *from, size_t bytes, int direction);
int rocrand_create_generator(void **generator, int kind);
int rocrand_generate(void *generator, unsigned *to, size_t count);

int main(void) {
    unsigned *on_device = NULL, points[COUNT] = {0};
    void *generator = NULL;
    if (hipMalloc(&on_device, sizeof points) || rocrand_create_generator(&generator, SOBOL32) ||
        rocrand_generate(generator, on_device, COUNT) ||
        hipMemcpy(points, on_device, sizeof points, DEVICE_TO_HOST))
        return 1;
    for (int i = 0; i < COUNT; i++) printf("%g ", points[i] / 0x1p32);
    return 0;
}
