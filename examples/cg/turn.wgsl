// Turns the direction towards the residual.

var<storage, read> squared: array<f64>;
var<storage, read> old_squared: array<f64>;
var<storage, read> residual: array<f64>;
var<storage, read_write> direction: array<f64>;

fn kernel(cell: vec2<u32>) {
    let keep = select(squared_get(0u) / old_squared_get(0u), 0.0, old_squared_get(0u) == 0.0);
    direction_set(cell, residual_get(cell) + keep * direction_get(cell));
}
