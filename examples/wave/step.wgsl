// Moves one cell on a step: `next` holds its previous height, and is given the new one.

var<storage, read> current: array<f32>;
var<storage, read_write> next: array<f32>;
var<uniform> courant_squared: f32;

fn kernel(cell: vec2<u32>) {
    let down = vec2(1u, 0u);
    let right = vec2(0u, 1u);
    let centre = current_get(cell);
    let around = current_get(cell - down) + current_get(cell + down)
        + current_get(cell - right) + current_get(cell + right);
    next_set(cell, 2.0 * centre - next_get(cell) + courant_squared * (around - 4.0 * centre));
}
