// Maps, reductions and thin products. A thread interprets `WIDTH` indices at a time.

// How many views are read before any is waited for.
#define LOADS_AT_ONCE (WIDTH == 1 ? 12 / REAL_WORDS : 3)

SHARED real partials[MOST_THREADS];

FUNCTION real combine(uint kind, real x, real y) {
    return kind == MIN ? op_minimum(x, y) : kind == MAX ? op_maximum(x, y) : op_add(x, y);
}

// Combines the totals of a row's lanes, eight at a time, and gives the result to its first lane.
FUNCTION real combine_lanes(Pass pass, uint lane, real total) {
    uint spacing = pass.is_across ? tile_rows(pass) : 1u;
    KEEP_LOOP for (uint lanes = 1u << pass.lane_bits; lanes > 1;) {
        uint left = max(lanes >> 3, 1u);
        if (lane < lanes) partials[THREAD] = total;
        synchronize();
        if (lane < left) {
            UNROLL for (uint other = 1; other < 8; other++) {
                real partial = partials[min(THREAD + other * left * spacing, THREADS - 1)];
                total = other * left < lanes ? combine(pass.kind, total, partial) : total;
            }
        }
        lanes = left;
    }
    synchronize();
    return total;
}

#define FOR_EACH_VALUE UNROLL for (int v = 0; v < WIDTH; v++)

#define FETCH(values, operand)                                  \
    if (operand == IMMEDIATE) {                                 \
        FOR_EACH_VALUE values[v] = immediate;                   \
    } else if (operand != LAST) {                               \
        values = registers[operand];                            \
    }

// The cases of `ELEMENTWISE_CASES` leave their results in `x`. A cheap one is unrolled. A costly one
// is compiled once, and the values are rotated past it, since an index would put them in memory.
#define CHEAP(result) FOR_EACH_VALUE x[v] = result;
#define COSTLY(result)                                          \
    KEEP_LOOP for (int turn = 0; turn < WIDTH; turn++) {        \
        const int v = 0;                                        \
        real next = result;                                     \
        UNROLL for (int to = 0; to < WIDTH - 1; to++) {         \
            x[to] = x[to + 1];                                  \
            y[to] = y[to + 1];                                  \
            z[to] = z[to + 1];                                  \
        }                                                       \
        x[WIDTH - 1] = next;                                    \
    }

FUNCTION void run_steps(Pass pass, Place place) {
    uint loads = pass.body, stores = loads + (pass.counts[0] & 0xFFFF) * VIEW_WORDS;
    uint code = stores + (pass.counts[0] >> 16) * VIEW_WORDS;
    uint code_end = code + pass.counts[1] * (1 + REAL_WORDS), lanes = 1u << pass.lane_bits;

    real total = pass.kind == MIN ? INFINITE : pass.kind == MAX ? -INFINITE : real(0);
    Values registers[REGISTERS];
    KEEP_LOOP for (uint index = place.first; index < place.end; index += WIDTH * lanes) {
        KEEP_LOOP for (uint batch = loads; batch < stores; batch += LOADS_AT_ONCE * VIEW_WORDS) {
            Values loaded[LOADS_AT_ONCE];
            UNROLL for (uint load = 0; load < LOADS_AT_ONCE; load++) {
                uint view = batch + load * VIEW_WORDS;
                if (view >= stores) break;
                Row row = row_of(view, place.row);
                // Past the end, it repeats an element of its own: another's may be being written.
                FOR_EACH_VALUE {
                    loaded[load][v] = load_at(row, index + v * lanes < place.end ? index + v * lanes : index);
                }
            }
            UNROLL for (uint load = 0; load < LOADS_AT_ONCE; load++) {
                uint view = batch + load * VIEW_WORDS;
                if (view >= stores) break;
                registers[list[view + 3]] = loaded[load];
            }
        }

        Values x;
        FOR_EACH_VALUE x[v] = real(0);
        uint word = list[code];
        KEEP_LOOP for (uint at = code; at < code_end; at += 1 + REAL_WORDS) {
            real immediate = from_words(list[at + 1], list[at + REAL_WORDS]);
            uint op = word & OPERAND_MASK, target = word >> 4 * OPERAND_BITS;
            uint first = word >> OPERAND_BITS & OPERAND_MASK;
            uint second = word >> 2 * OPERAND_BITS & OPERAND_MASK;
            uint third = word >> 3 * OPERAND_BITS & OPERAND_MASK;
            word = list[(at + 1 + REAL_WORDS) % LIST_WORDS];

            Values y = x, z = x;
            FETCH(y, second)
            FETCH(x, first)
            switch (op) {
                ELEMENTWISE_CASES
                default: break;
            }
            if (target != LAST) registers[target] = x;
        }

        if (pass.kind == MAP) {
            KEEP_LOOP for (uint view = stores; view < code; view += VIEW_WORDS) {
                Row row = row_of(view, place.row);
                Values values = registers[list[view + 3]];
                FOR_EACH_VALUE {
                    if (index + v * lanes < place.end) store_at(row, index + v * lanes, values[v]);
                }
            }
        } else {
            FOR_EACH_VALUE {
                if (index + v * lanes < place.end) total = combine(pass.kind, total, x[v]);
            }
        }
    }
    if (pass.kind == MAP) return;
    total = combine_lanes(pass, place.lane, total);
    if (place.lane == 0 && place.is_inside) store_at(row_of(stores, place.row), place.part, total);
}

// Adds a thread's terms to `totals`, for `ROWS` rows of the left factor, loading `TERMS` at once.
#define MULTIPLY(ROWS, TERMS)                                                                   \
    KEEP_LOOP for (uint index = place.first; index < place.end; index += TERMS * lanes) {       \
        real lefts[TERMS][ROWS], rights[TERMS];                                                 \
        UNROLL for (uint term = 0; term < TERMS; term++) {                                      \
            uint k = min(index + term * lanes, place.end - 1);                                  \
            rights[term] = load_at(right, k);                                                   \
            UNROLL for (uint i = 0; i < ROWS; i++) {                                            \
                int offset = left.offset + int(min(i, rows - 1)) * left_pitch;                  \
                lefts[term][i] = load(left.start, offset + int(k) * left.stride);               \
            }                                                                                   \
        }                                                                                       \
        UNROLL for (uint term = 0; term < TERMS; term++) {                                      \
            UNROLL for (uint i = 0; i < ROWS; i++) {                                            \
                EXACT real total = fma(lefts[term][i], rights[term], totals[i]);                \
                totals[i] = index + term * lanes < place.end ? total : totals[i];               \
            }                                                                                   \
        }                                                                                       \
    }

// A row of the pass is one column of the product, for one row of it or for a strip of them.
FUNCTION void run_product(Pass pass, Place place) {
    uint lanes = 1u << pass.lane_bits, height = pass.kind == PRODUCT ? 1u : STRIP;
    place.row.z *= height;
    uint rows = min(pass.counts[0] - place.row.z, height);
    Row left = row_of(pass.body, place.row), right = row_of(pass.body + VIEW_WORDS, place.row);
    int left_pitch = int(list[pass.body + 6]);

    real totals[STRIP];
    UNROLL for (uint i = 0; i < STRIP; i++) totals[i] = real(0);
    if (pass.kind == PRODUCT) {
        MULTIPLY(1, 16 / REAL_WORDS)
    } else {
        MULTIPLY(STRIP, 4 / REAL_WORDS)
    }

    KEEP_LOOP for (uint i = 0; i < height; i++) {
        real total = combine_lanes(pass, place.lane, totals[0]);
        if (place.lane == 0 && place.is_inside && i < rows) {
            store_at(row_of(pass.body + 2 * VIEW_WORDS, place.row), place.part, total);
        }
        place.row.z++;
        UNROLL for (uint to = 0; to < STRIP - 1; to++) totals[to] = totals[to + 1];
    }
}

FUNCTION void run_tile(Pass pass, Place place) {
    if (pass.kind < PRODUCT) {
        run_steps(pass, place);
    } else {
        run_product(pass, place);
    }
}
