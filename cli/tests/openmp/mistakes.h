// Each case of a program that includes this has one mistake, which -DFIX mends.
//
// The line that is to be blamed ends with `KIND VARIABLE: ADVICE`, after two slashes and a `!`.

#pragma once

#include "cases.h"

#ifdef FIX
#define EITHER(wrong, right) right
#else
#define EITHER(wrong, right) wrong
#endif

// Whether the mistake is mended, in a way that the optimiser cannot see through.
static volatile int fixed = EITHER(0, 1);

enum { N = 64, LARGE = 1 << 20 };

static inline int *filled(int count, int value) {
    int *values = (int *)malloc(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = value;
    return values;
}

// A result, which only the mended program need get right.
#define RESULT(condition) CHECK(!fixed || (condition))

// After a kernel's last call, which would otherwise be a jump and have no line.
#define KEEP_FRAME __asm__ volatile("" ::: "memory")
