// Products of many rows and columns. A row of the pass is a square of the product, which a group
// sums in order of depth, a slab at a time. Each thread has 8 rows by 4 columns of it in registers.

#define SLAB (16 / REAL_WORDS)
// The elements of each factor's slab that one thread fetches.
#define SHARE (SLAB * SQUARE / TILED_THREADS)
// Padded, so that threads which write down a slab use different banks.
#define PITCH (SQUARE + 4)

SHARED real slabs[2][SLAB * PITCH];

// A thread's share of a factor's slabs: it starts at `(k, line)`, and moves by the steps.
// A line is a row of the left factor, or a column of the right.
struct Share {
    Row row;
    int pitch;
    uint lines, k, k_step, line, line_step;
};

FUNCTION Share share_of(Row row, int pitch, uint lines) {
    // Neighbouring threads go the way in which the elements lie closer.
    bool is_down = abs(row.stride) < abs(pitch);
    Share share;
    share.row = row;
    share.pitch = pitch;
    share.lines = lines;
    share.k = is_down ? THREAD % SLAB : THREAD / SQUARE;
    share.k_step = is_down ? 0 : TILED_THREADS / SQUARE;
    share.line = is_down ? THREAD / SLAB : THREAD % SQUARE;
    share.line_step = is_down ? TILED_THREADS / SLAB : 0;
    return share;
}

// Fetches the slabs that start at depth `from`, with zeros beyond the factors' edges.
#define FETCH_SLABS(from)                                                                   \
    UNROLL for (uint side = 0; side < 2; side++) {                                          \
        Share share = shares[side];                                                         \
        int offset = share.row.offset + int(from + share.k) * share.row.stride              \
            + int(share.line) * share.pitch;                                                \
        int step = int(share.k_step) * share.row.stride + int(share.line_step) * share.pitch; \
        UNROLL for (uint n = 0; n < SHARE; n++) {                                           \
            fetched[side][n] = real(0);                                                     \
            if (from + share.k + n * share.k_step < place.end                               \
                && share.line + n * share.line_step < share.lines) {                        \
                fetched[side][n] = load(advance(share.row.start, offset + int(n) * step));  \
            }                                                                               \
        }                                                                                   \
    }

FUNCTION void run_tile(Pass pass, Place place) {
    place.row.z *= SQUARE;
    place.row.w *= SQUARE;
    uint rows = pass.counts[0] - place.row.z, columns = pass.counts[1] - place.row.w;
    uint left = pass.body, right = left + VIEW, to = right + VIEW;
    Share shares[2];
    shares[0] = share_of(row_of(left, place.row), int(strides_of(left).z), rows);
    shares[1] = share_of(row_of(right, place.row), int(strides_of(right).w), columns);
    uint top = THREAD / (SQUARE / 4) * 8, edge = THREAD % (SQUARE / 4) * 4;

    EXACT real totals[8][4];
    UNROLL for (uint n = 0; n < 32; n++) totals[n / 4][n % 4] = real(0);
    real fetched[2][SHARE];
    uint first = place.part * pass.chunk;
    await_inputs();
    FETCH_SLABS(first)
    KEEP_LOOP for (uint depth = first; depth < place.end; depth += SLAB) {
        UNROLL for (uint side = 0; side < 2; side++) {
            Share share = shares[side];
            uint start = share.k * PITCH + share.line;
            uint step = share.k_step * PITCH + share.line_step;
            UNROLL for (uint n = 0; n < SHARE; n++) {
                slabs[side][start + n * step] = fetched[side][n];
            }
        }
        synchronize();
        // The next slabs arrive while these are multiplied.
        FETCH_SLABS(depth + SLAB)
        UNROLL for (uint k = 0; k < SLAB; k++) {
            real lefts[8], rights[4];
            UNROLL for (uint i = 0; i < 8; i++) lefts[i] = slabs[0][k * PITCH + top + i];
            UNROLL for (uint j = 0; j < 4; j++) rights[j] = slabs[1][k * PITCH + edge + j];
            UNROLL for (uint n = 0; n < 32; n++) {
                totals[n / 4][n % 4] = fma(lefts[n / 4], rights[n % 4], totals[n / 4][n % 4]);
            }
        }
        synchronize();
    }

    Row square = row_of(to, place.row);
    Quad strides = strides_of(to);
    square.offset += int(place.part) * square.stride;
    UNROLL for (uint n = 0; n < 32; n++) {
        uint i = top + n / 4, j = edge + n % 4;
        int offset = square.offset + int(i * strides.z + j * strides.w);
        if (i < rows && j < columns) store(advance(square.start, offset), totals[n / 4][n % 4]);
    }
}
