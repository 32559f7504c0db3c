// Adds the energy of one cell's motion, and of the stretch to two of its neighbours.

var<storage, read> now: array<f32>;
var<storage, read> before: array<f32>;
var<storage, read_write> total: array<f64>;
var<uniform> courant_squared: f32;

fn stretch(cell: vec2<u32>, to: vec2<u32>) -> f64 {
    return f64(now_get(to) - now_get(cell)) * f64(before_get(to) - before_get(cell));
}

fn kernel(cell: vec2<u32>) {
    let speed = f64(now_get(cell) - before_get(cell));
    let stretches = stretch(cell, cell + vec2(1u, 0u)) + stretch(cell, cell + vec2(0u, 1u));
    total_add((speed * speed + f64(courant_squared) * stretches) / 2.0);
}
