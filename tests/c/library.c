/* Functions for the tests to load into a device. VERSION tells two builds apart. */

#include <stdint.h>
#include <string.h>

#ifndef VERSION
#define VERSION 1
#endif

/* Adds the first byte of the data to every byte of every buffer, and replies with their number. */
void add(uint32_t count, void **buffers, const uint64_t *lengths, const void *data,
         uint16_t data_length, void *reply, uint16_t reply_length) {
    uint64_t total = 0;
    for (uint32_t buffer = 0; buffer < count && data_length > 0; buffer++) {
        for (uint64_t index = 0; index < lengths[buffer]; index++) {
            ((uint8_t *)buffers[buffer])[index] += *(const uint8_t *)data;
        }
        total += lengths[buffer];
    }
    if (reply_length == sizeof total) {
        memcpy(reply, &total, sizeof total);
    }
}

uint64_t version(void) { return VERSION; }

uint64_t digits(const uint8_t *a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f,
                uint64_t g, uint64_t h, uint64_t i) {
    const uint64_t rest[] = {b, c, d, e, f, g, h, i};
    uint64_t number = *a;
    for (size_t index = 0; index < sizeof rest / sizeof *rest; index++) {
        number = 10 * number + rest[index];
    }
    return number;
}

static char greeting[] = "hello from C";

char *greeting_address(void) { return greeting; }

void poke(volatile uint8_t *bytes, uint64_t index) {
    bytes[index] = 1; /* the faulting line */
}
