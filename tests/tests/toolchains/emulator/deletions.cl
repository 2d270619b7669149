// Correct kernels in which every barrier is needed. Each runs as one group of 256, on 4,096 words.

#define KERNEL kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define ITEM __builtin_amdgcn_workitem_id_x()

static void synchronise(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL transpose(global uint *words, uint rounds) {
    local uint tile[16][17];
    tile[ITEM / 16][ITEM % 16] = words[ITEM];
    synchronise();
    words[256 + ITEM] = tile[ITEM % 16][ITEM / 16];
}

KERNEL multiply(global uint *words, uint rounds) {
    local uint a[16][16], b[16][16];
    uint row = ITEM / 16, column = ITEM % 16, sum = 0;
#pragma nounroll
    for (uint round = 0; round < rounds; round++) {
        a[row][column] = words[256 * round + ITEM];
        b[row][column] = words[1024 + 256 * round + ITEM];
        synchronise();
        for (uint k = 0; k < 16; k++) sum += a[row][k] * b[k][column];
        synchronise();
    }
    words[2048 + ITEM] = sum;
}

KERNEL scan(global uint *words, uint rounds) {
    local uint sums[256];
    uint sum = words[ITEM];
    for (uint distance = 1; distance < 256; distance *= 4) {
        if (distance > 1) synchronise();
        sums[ITEM] = sum;
        synchronise();
        if (ITEM >= distance) sum += sums[ITEM - distance];
    }
    words[256 + ITEM] = sum;
}

KERNEL histogram(global uint *words, uint rounds) {
    local uint bins[256];
    bins[ITEM] = 0;
    synchronise();
#pragma nounroll
    for (uint round = 0; round < rounds; round++) {
        __atomic_fetch_add(&bins[words[256 * round + ITEM] % 256], 1, __ATOMIC_RELAXED);
    }
    synchronise();
    words[2048 + ITEM] = bins[255 - ITEM];
}

KERNEL reduce(global uint *words, uint rounds) {
    local uint parts[8];
    uint sum = words[ITEM] + words[256 + ITEM] * words[512 + ITEM];
    for (uint step = 16; step > 0; step /= 2) sum += __builtin_amdgcn_ds_bpermute(4 * (ITEM ^ step), sum);
    if (ITEM % 32 == 0) parts[ITEM / 32] = sum;
    synchronise();
    words[2048 + ITEM] = parts[ITEM % 8];
}

// Each address comes from a load, and the pointer may lead to either memory.
KERNEL chase(global uint *words, uint rounds) {
    local uint own[256];
    own[ITEM] = ITEM;
    uint at = words[words[rounds] % 1024];
    for (uint round = 0; round < rounds; round++) {
        generic uint *next = at & 1 ? (generic uint *)&words[at % 1024] : (generic uint *)&own[ITEM];
        at += *next + ((global ushort *)words)[(at + ITEM) % 1024];
    }
    words[2048 + ITEM] = at;
}

KERNEL rotate_cells(global uint *words, uint rounds) {
    local uint cells[256];
    cells[ITEM] = words[ITEM];
    synchronise();
    uint cell = cells[255 - ITEM];
#pragma nounroll
    for (uint round = 0; round < rounds; round++) {
        synchronise();
        cells[ITEM] = cell + 1;
        synchronise();
        cell = cells[255 - ITEM];
    }
    words[256 + ITEM] = cell;
}
