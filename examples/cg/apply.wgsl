// Applies the five-point Laplacian to the direction, and finds the curvature along it.

var<storage, read> direction: array<f64>;
var<storage, read_write> image: array<f64>;
var<storage, read_write> curvature: array<f64>;

fn kernel(cell: vec2<u32>) {
    let down = vec2(1u, 0u);
    let right = vec2(0u, 1u);
    let centre = direction_get(cell);
    let laplacian = 4.0 * centre - direction_get(cell - down) - direction_get(cell + down)
        - direction_get(cell - right) - direction_get(cell + right);
    image_set(cell, laplacian);
    curvature_add(centre * laplacian);
}
