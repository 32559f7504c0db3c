// Steps along the direction, and finds the new residual's squared length.

var<storage, read> old_squared: array<f64>;
var<storage, read> curvature: array<f64>;
var<storage, read> direction: array<f64>;
var<storage, read> image: array<f64>;
var<storage, read_write> x: array<f64>;
var<storage, read_write> residual: array<f64>;
var<storage, read_write> squared: array<f64>;

fn kernel(cell: vec2<u32>) {
    let stride = select(old_squared_get(0u) / curvature_get(0u), 0.0, curvature_get(0u) == 0.0);
    let left = residual_get(cell) - stride * image_get(cell);
    x_set(cell, x_get(cell) + stride * direction_get(cell));
    residual_set(cell, left);
    squared_add(left * left);
}
