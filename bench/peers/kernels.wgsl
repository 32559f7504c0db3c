// The ops of `src/gpu/chain.rs`, which defines VECTORS, PARTS and GAIN in front of this.

const GROUP = 256u;

@group(0) @binding(0) var<storage, read_write> x: array<vec4<f32>, VECTORS>;
@group(0) @binding(1) var<storage, read> y: array<vec4<f32>, VECTORS>;
@group(0) @binding(2) var<storage, read_write> parts: array<f32, PARTS>;

var<workgroup> terms: array<f32, GROUP>;

// In two rounds of sixteen, as barriers cost more than additions.
fn group_sum(thread: u32, term: f32) -> f32 {
    terms[thread] = term;
    workgroupBarrier();
    if thread < 16u {
        var column = 0.0;
        for (var row = 0u; row < GROUP; row += 16u) { column += terms[row + thread]; }
        terms[thread] = column;
    }
    workgroupBarrier();
    var total = 0.0;
    for (var column = 0u; column < 16u; column++) { total += terms[column]; }
    return total;
}

@compute @workgroup_size(GROUP)
fn scale(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < VECTORS { x[id.x] *= GAIN; }
}

@compute @workgroup_size(GROUP)
fn add(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < VECTORS { x[id.x] += y[id.x]; }
}

// WGSL has no atomic floats, so each group leaves a part, and `divide` adds those.
@compute @workgroup_size(GROUP)
fn sum(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var own = vec4(0.0);
    for (var i = group.x * GROUP + thread; i < VECTORS; i += PARTS * GROUP) { own += x[i]; }
    let part = group_sum(thread, own.x + own.y + own.z + own.w);
    if thread == 0u { parts[group.x] = part; }
}

@compute @workgroup_size(GROUP)
fn divide(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var total = parts[0];
    if PARTS > 1u { total = group_sum(thread, select(0.0, parts[thread % PARTS], thread < PARTS)); }
    if id.x < VECTORS { x[id.x] /= total; }
}
