// Scales one box into another. To build: glslangValidator --target-env vulkan1.2 -g0 scale.comp -o scale.spv
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(local_size_x = 16, local_size_y = 8) in;

layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
struct View { uint address[2], start[3], shape[3], strides[2]; };
layout(buffer_reference) readonly buffer Tail { float gain; View from, to; };
layout(push_constant) uniform Launch { Tail tail; uint start[3], shape[3]; };

Floats floats(View view) { return Floats(uvec2(view.address[0], view.address[1])); }
uint place(View view, uint y, uint x) {
    return (y - view.start[1]) * (view.strides[1] / 4) + (x - view.start[2]);
}

void main() {
    uvec3 id = gl_GlobalInvocationID;
    if (id.y >= shape[1] || id.x >= shape[2]) return;
    uint y = start[1] + id.y, x = start[2] + id.x;
    floats(tail.to).at[place(tail.to, y, x)] = tail.gain * floats(tail.from).at[place(tail.from, y, x)];
}
