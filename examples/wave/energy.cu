// Adds the energy of one cell's motion, and of the stretch to two of its neighbours.

__device__ void kernel(Index<2> cell, View<const float, 2> now, View<const float, 2> before,
                       Accumulator<double> total, float courant_squared) {
    auto stretch = [&](int y, int x) {
        return double(now(y, x) - now[cell]) * double(before(y, x) - before[cell]);
    };
    double speed = now[cell] - before[cell];
    double stretches = stretch(cell[0] + 1, cell[1]) + stretch(cell[0], cell[1] + 1);
    total.add((speed * speed + courant_squared * stretches) / 2.0);
}
