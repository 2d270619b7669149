/* Stands for another COI library, and can be told from ours by its count of devices. */

int COIEngineGetCount(int type, unsigned *count) {
    (void)type;
    *count = 99;
    return 0;
}
