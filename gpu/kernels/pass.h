// Walks the list, and deals each pass's tiles to its groups. `format.rs` describes the list.

struct Pass {
    // Where its views start in the list.
    uint body;
    uint kind, lane_bits;
    bool is_across, is_early;
    uint parts, chunk, len;
    // The number of rows, and the lengths of the last three of the four axes that number them.
    Quad rows;
    // Their meaning depends on the kind.
    uint counts[2];
};

// What one thread does of one tile: every `1 << lane_bits`th index of a row, from `first` to `end`.
struct Place {
    Quad row;
    uint part, lane, first, end;
    // False past the last row, and there the range is empty.
    bool is_inside;
};

// One row of a view.
struct Row {
    Address start;
    int offset, stride;
    // The register that stands for the view.
    uint home;
};

// Places in the list count in quads.
#define VIEW (VIEW_WORDS / 4)

FUNCTION Quad quad_at(uint at) {
    return quad(list[4 * at], list[4 * at + 1], list[4 * at + 2], list[4 * at + 3]);
}

FUNCTION Quad strides_of(uint view) { return quad_at(view + 1); }

FUNCTION Row row_of(uint view, Quad row) {
    Quad head = quad_at(view), strides = strides_of(view);
    Row result;
    result.start = address(head.x, head.y);
    result.offset =
        int(row.x * strides.x + row.y * strides.y + row.z * strides.z + row.w * strides.w);
    result.stride = int(head.z);
    result.home = head.w;
    return result;
}

FUNCTION Address element(Row row, uint index) {
    return advance(row.start, row.offset + int(index) * row.stride);
}

// The number of rows in a tile.
FUNCTION uint tile_rows(Pass pass) { return THREADS >> pass.lane_bits; }

// Division is slow, and most passes have few axes, so each is skipped if it can be.
FUNCTION Place locate(Pass pass, uint tile) {
    Place place;
    uint band = pass.parts == 1 ? tile : 0u;
    if (pass.parts > 1 && tile >= pass.parts) band = tile / pass.parts;
    place.part = tile - band * pass.parts;

    uint row = band * tile_rows(pass);
    if (pass.is_across) {
        row += THREAD & (tile_rows(pass) - 1);
        place.lane = (THREAD << pass.lane_bits) >> log2_of(THREADS);
    } else {
        row += THREAD >> pass.lane_bits;
        place.lane = THREAD & ((1u << pass.lane_bits) - 1);
    }
    place.is_inside = row < pass.rows.x;
    place.first = place.part * pass.chunk + place.lane;
    place.end = place.is_inside ? min((place.part + 1) * pass.chunk, pass.len) : 0u;

    place.row = quad(0u, 0u, 0u, row);
    if (row >= pass.rows.w) {
        place.row.z = row / pass.rows.w;
        place.row.w -= place.row.z * pass.rows.w;
        if (place.row.z >= pass.rows.z) {
            place.row.y = place.row.z / pass.rows.z;
            place.row.z -= place.row.y * pass.rows.z;
            place.row.x = place.row.y / pass.rows.y;
            place.row.y -= place.row.x * pass.rows.y;
        }
    }
    return place;
}

// Each kernel defines this. Every thread of a group calls it together, and it must
// `await_inputs`.
FUNCTION void run_tile(Pass pass, Place place);

// The first pass of this group, from `header` on, or else `END`.
FUNCTION uint own_pass(uint header) {
    KEEP_LOOP while (header != END) {
        Quad link = quad_at(header);
        if (GROUP - link.x < link.y) break;
        header = link.z;
    }
    return header;
}

// Every group has a pass, and a tile of each of its passes. Loops test last wherever they can:
// lavapipe runs the rest of a loop's body, masked, after every thread has left it.
RUN_LIST {
    uint header = own_pass(0u);
    KEEP_LOOP do {
        Quad link = quad_at(header), tiling = quad_at(header + 1), work = quad_at(header + 3);
        Pass pass;
        pass.body = header + HEADER_WORDS / 4;
        pass.kind = work.x;
        pass.lane_bits = work.y;
        pass.is_across = (link.w & IS_ACROSS) != 0;
        pass.is_early = (link.w & IS_EARLY) != 0;
        pass.parts = tiling.y;
        pass.chunk = tiling.z;
        pass.len = tiling.w;
        pass.rows = quad_at(header + 2);
        pass.counts[0] = work.z;
        pass.counts[1] = work.w;

        if ((link.w & WAITS) != 0) synchronize();
        uint tile = GROUP - link.x;
        KEEP_LOOP do {
            run_tile(pass, locate(pass, tile));
            tile += link.y;
        } while (tile < tiling.x);
        header = own_pass(link.z);
    } while (header != END);
}
