// One tile of a global sequence alignment, by Needleman and Wunsch's recurrence.
//
// Only the scores on the tiles' edges are kept: `rows` has each horizontal edge, and `columns` each
// vertical one. A work-item owns a row of the tile, and stays one step behind the one above it.

#define TILE 128
#define MATCH 2
#define MISMATCH (-1)
#define GAP (-2)

__attribute__((reqd_work_group_size(TILE, 1, 1)))
kernel void align_tile(global const uchar *down, int height, global const uchar *across, int width,
                       global int *rows, global int *columns, int tile_y, int tile_x) {
    local int latest[2][TILE];
    int y0 = tile_y * TILE, x0 = tile_x * TILE, y = get_local_id(0);
    int h = min(TILE, height - y0), w = min(TILE, width - x0);
    global int *top = rows + (long)tile_y * (width + 1) + x0, *bottom = top + width + 1;
    global int *side = columns + (long)tile_x * (height + 1) + y0, *far_side = side + height + 1;

    int left = 0, diagonal = 0, letter = 0;
    if (y < h) {
        left = side[y + 1];
        diagonal = y == 0 ? top[0] : side[y];
        letter = down[y0 + y];
    }
    for (int step = 0; step < h + w - 1; step++) {
        int x = step - y;
        if (y < h && x >= 0 && x < w) {
            int up = y == 0 ? top[x + 1] : latest[~step & 1][y - 1];
            left = max(diagonal + (letter == across[x0 + x] ? MATCH : MISMATCH), max(up, left) + GAP);
            diagonal = up;
            latest[step & 1][y] = left;
            if (y == h - 1)
                bottom[x + 1] = left;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (y < h)
        far_side[y + 1] = left;
}
