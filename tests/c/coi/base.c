/* A library that another links. */

int base_value(void) { return 40; }
