/* Stands for another HSA runtime, and can be told from ours by its status. */

int hsa_init(void) { return 99; }
