// Calls the runtime as clang 14 does. With -DIMAGE, this is the device's side.

#ifdef IMAGE
void kernel(int *cells, long addend) { cells[1] += addend; }
#else
#include <stdint.h>
#include <stdio.h>

struct entry {
    void *address;
    const char *name;
    uint64_t size, flags;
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

void __tgt_register_lib(struct descriptor *), __tgt_register_requires(int64_t);
void __tgt_target_data_begin(int64_t, int, void **, void **, int64_t *, int64_t *);
void __tgt_target_data_end(int64_t, int, void **, void **, int64_t *, int64_t *);
int __tgt_target(int64_t, void *, int, void **, void **, int64_t *, int64_t *);
int __tgt_target_teams_mapper(void *, int64_t, void *, int, void **, void **, int64_t *, int64_t *, void *, void *, int, int);

static _Alignas(16) char region, file[1 << 20];
static struct entry entry = {&region, "kernel", 0, 0};
static struct image image = {file, file, &entry, &entry + 1};
static struct descriptor descriptor = {1, &image, &entry, &entry + 1};

int main(void) {
    int cells[2] = {1, 2};
    void *items[] = {cells, (void *)20};
    int64_t sizes[] = {sizeof cells, 8}, kinds[] = {0x23, 0x120};
    FILE *input = fopen("image.so", "rb");
    if (!input) return 1;
    image.end = file + fread(file, 1, sizeof file, input);
    fclose(input);
    __tgt_register_lib(&descriptor);
    __tgt_register_requires(1);
    __tgt_target_data_begin(-1, 1, items, items, sizes, kinds);
    int status = __tgt_target(-1, &region, 2, items, items, sizes, kinds);
    status |= __tgt_target_teams_mapper(NULL, -1, &region, 2, items, items, sizes, kinds, NULL, NULL, 1, 1);
    printf("%d, ", cells[1]);
    __tgt_target_data_end(-1, 1, items, items, sizes, kinds);
    printf("%d\n", cells[1]);
    return status;
}
#endif
