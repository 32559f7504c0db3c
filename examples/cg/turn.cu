// Turns the direction towards the residual.

__device__ void kernel(Index<2> cell, View<const double, 1> squared,
                       View<const double, 1> old_squared, View<const double, 2> residual,
                       View<double, 2> direction) {
    double keep = old_squared[0] == 0.0 ? 0.0 : squared[0] / old_squared[0];
    direction[cell] = residual[cell] + keep * direction[cell];
}
