// Steps along the direction, and finds the new residual's squared length.

__device__ void kernel(Index<2> cell, View<const double, 1> old_squared,
                       View<const double, 1> curvature, View<const double, 2> direction,
                       View<const double, 2> image, View<double, 2> x, View<double, 2> residual,
                       Accumulator<double> squared) {
    double stride = curvature[0] == 0.0 ? 0.0 : old_squared[0] / curvature[0];
    double left = residual[cell] - stride * image[cell];
    x[cell] += stride * direction[cell];
    residual[cell] = left;
    squared.add(left * left);
}
