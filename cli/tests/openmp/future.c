// Calls the runtime as a compiler of the future might, or one for another machine.

#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct entry {
    uint64_t zero;
    uint16_t version, language;
    uint32_t flags;
    void *address;
    const char *name;
    uint64_t size, data;
    void *auxiliary;
};

struct image {
    void *start, *end;
    struct entry *first, *last;
};

struct descriptor {
    int32_t count;
    struct image *images;
    struct entry *first, *last;
};

void __tgt_register_lib(struct descriptor *);
int __tgt_target_kernel(void *site, int64_t device, int teams, int threads, void *region, void *block);

static char region;
static struct entry entry = {.version = 1, .language = 1, .address = &region, .name = "kernel"};
static Elf64_Ehdr header = {.e_ident = ELFMAG "\2\1\1", .e_machine = EM_CUDA};
static struct image image = {&header, &header + 1, &entry, &entry + 1};
static struct descriptor descriptor = {1, &image, &entry, &entry + 1};

int main(int count, char **arguments) {
    uint32_t block[32] = {3};
    if (strcmp(arguments[1], "entries") == 0) entry.version = 2;
    if (strcmp(arguments[1], "arguments") == 0) block[0] = 4;
    if (strcmp(arguments[1], "amd") == 0) header.e_machine = EM_AMDGPU;
    __tgt_register_lib(&descriptor);
    if (__tgt_target_kernel(NULL, -1, -1, 0, &region, block) != 0) puts("on the host");
}
