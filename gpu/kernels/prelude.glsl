// What the shared source takes from GLSL. `prelude.cu` defines the same names.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model

// SignedZeroInfNanPreserve: without it a driver may assume that every number is finite.
spirv_execution_mode(capabilities = [4466], 4461, REAL_BITS);

layout(local_size_x_id = 0) in;

#define FUNCTION
#define SHARED shared
#define UNROLL [[unroll]]
#define KEEP_LOOP [[dont_unroll]]
#define EXACT precise

#define THREAD gl_LocalInvocationID.x
#define THREADS gl_WorkGroupSize.x
#define GROUP gl_WorkGroupID.x

#define Address uint64_t
#define Quad uvec4
#define quad uvec4

#if REAL_WORDS == 1
#define real float
real from_words(uint low, uint high) { return uintBitsToFloat(low); }
#else
#define real double
real from_words(uint low, uint high) { return packDouble2x32(uvec2(low, high)); }
#endif

#define LITERAL(digits, with_suffix) real(with_suffix)
#define INFINITE from_words(REAL_WORDS == 1 ? 0x7F800000u : 0u, 0x7FF00000u)

#define Values real[WIDTH]

Address address(uint low, uint high) { return packUint2x32(uvec2(low, high)); }
uint log2_of(uint power) { return findMSB(power); }

void synchronize() {
    const int storage = gl_StorageSemanticsBuffer | gl_StorageSemanticsShared;
    const int reach = gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible;
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, storage,
        gl_SemanticsAcquireRelease | reach);
}

// A pipeline barrier has done it.
void await_inputs() {}

// Passes hand data on only at barriers, so no access need be coherent by itself.
// glslang would ignore the qualifier on the block.
layout(buffer_reference, buffer_reference_align = 4 * REAL_WORDS) buffer Element {
    nonprivate real value;
};

Address advance(Address start, int offset) {
    return start + Address(int64_t(offset) * (4 * REAL_WORDS));
}
real load(Address from) { return Element(from).value; }
#define load_early load
void store(Address to, real value) { Element(to).value = value; }

layout(buffer_reference, buffer_reference_align = 16) readonly buffer List {
    Quad quads[];
};

layout(push_constant) uniform Arguments {
    List source;
    uint bytes;
};

shared uint list[LIST_WORDS + 4];

void run_list();
#define RUN_LIST void run_list()

void main() {
    for (uint index = THREAD; index < bytes / 16; index += THREADS) {
        Quad words = source.quads[index];
        UNROLL for (uint word = 0; word < 4; word++) list[4 * index + word] = words[word];
    }
    synchronize();
    run_list();
}
