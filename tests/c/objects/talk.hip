// Clang turns a HIP kernel's printf into calls to the host.

extern "C" __attribute__((device)) int printf(const char *, ...);

extern "C" __attribute__((global)) void talk(const char *name, int *lengths) {
    int own = __builtin_amdgcn_workitem_id_x();
    lengths[own] = printf("%s %d has a format that is longer than one packet: %*.2f|%-3c|%#lx\n", name,
                          own, 6, own / 4.0, 'a' + own % 26, 1UL << 40);
}
