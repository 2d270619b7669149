/* The argument of the region. */

#pragma once

typedef struct {
    int *values;
    int count, pid, on_host;
} Job;
