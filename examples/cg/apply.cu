// Applies the five-point Laplacian to the direction, and finds the curvature along it.

__device__ void kernel(Index<2> cell, View<const double, 2> direction, View<double, 2> image,
                       Accumulator<double> curvature) {
    int y = cell[0], x = cell[1];
    double centre = direction[cell];
    double laplacian = 4.0 * centre - direction(y - 1, x) - direction(y + 1, x) -
                       direction(y, x - 1) - direction(y, x + 1);
    image[cell] = laplacian;
    curvature.add(centre * laplacian);
}
