// What the C programs with twins share. A case is run with its mistake, or as `fixed_NAME` without.

#pragma once

#include <string.h>

// Runs the case if `*arguments` names it.
#define TWINS(name) \
    if (!strcmp(*arguments, #name) || !strcmp(*arguments, "fixed_" #name)) name(!strncmp(*arguments, "fixed_", 6))

// A value that is stored here has been read.
volatile int seen;
