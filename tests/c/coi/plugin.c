/* A library of run functions, which needs base.c. */

#include "run.h"

int base_value(void);

RUN(from_plugin) { RESULT = base_value() + ARGUMENT; }
