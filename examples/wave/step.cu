// Moves one cell on a step: `next` holds its previous height, and is given the new one.

__device__ void kernel(Index<2> cell, View<const float, 2> current, View<float, 2> next,
                       float courant_squared) {
    int y = cell[0], x = cell[1];
    float centre = current[cell];
    float around = current(y - 1, x) + current(y + 1, x) + current(y, x - 1) + current(y, x + 1);
    next[cell] = 2.0f * centre - next[cell] + courant_squared * (around - 4.0f * centre);
}
