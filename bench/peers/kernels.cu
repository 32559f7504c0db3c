// The ops of `src/gpu/chain.rs`, and the kernel of `src/gpu/queue.rs`.

struct Arrays {
    float4* x;
    const float4* y;
    // Sums take turns at these two, and each division clears the one that the next sum adds to.
    float* totals;
    unsigned turn;
    unsigned vectors;
    float gain;
};

__device__ unsigned place() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ void run_scale(Arrays a) {
    if (place() >= a.vectors) return;
    float4 x = a.x[place()];
    a.x[place()] = make_float4(x.x * a.gain, x.y * a.gain, x.z * a.gain, x.w * a.gain);
}

__device__ void run_add(Arrays a) {
    if (place() >= a.vectors) return;
    float4 x = a.x[place()], y = a.y[place()];
    a.x[place()] = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
}

__device__ float warp_sum(float term) {
    for (int distance = 16; distance > 0; distance /= 2) term += __shfl_xor_sync(~0u, term, distance);
    return term;
}

__device__ void run_sum(Arrays a) {
    __shared__ float warps[32];
    float own = 0;
#pragma unroll 4
    for (unsigned i = place(); i < a.vectors; i += gridDim.x * blockDim.x) {
        float4 x = a.x[i];
        own += x.x + x.y + x.z + x.w;
    }
    own = warp_sum(own);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    own = warp_sum(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(&a.totals[a.turn], own);
}

__device__ void run_divide(Arrays a) {
    if (place() >= a.vectors) return;
    float4 x = a.x[place()];
    float total = a.totals[a.turn];
    a.x[place()] = make_float4(x.x / total, x.y / total, x.z / total, x.w / total);
    if (place() == 0) a.totals[1 - a.turn] = 0;
}

// With programmatic dependent launch, a kernel starts early and waits for the one before it here.
__device__ void await_predecessor() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#define KERNELS(name)                                                \
    extern "C" __global__ void name(Arrays a) { run_##name(a); }     \
    extern "C" __global__ void name##_dependent(Arrays a) {          \
        await_predecessor();                                         \
        run_##name(a);                                               \
    }

KERNELS(scale)
KERNELS(add)
KERNELS(sum)
KERNELS(divide)

extern "C" __global__ void spin(unsigned* result, unsigned rounds) {
    unsigned value = 1;
    for (unsigned round = 0; round < rounds; round++) value = value * 1664525u + (value >> 7);
    *result = value;
}
