// What a kernel in CUDA C++ sees, and what its generated entries are made of.

namespace hairspring {

// The parameters of an entry, as `abi.rs` lays them out.
struct Bounds { int start[3], end[3]; };
struct Header { Bounds chunk; unsigned long long lane; };
struct Layout { long long strides[2]; Bounds bounds; };

enum class Operator { Sum, Product, Min, Max };

// The type in which arithmetic on T wraps.
template <class T> struct Wrapping { using Type = T; };
template <> struct Wrapping<int> { using Type = unsigned; };
template <> struct Wrapping<long> { using Type = unsigned long; };
template <> struct Wrapping<long long> { using Type = unsigned long long; };

template <class T> __device__ __forceinline__ T combine(Operator op, T a, T b) {
    using W = typename Wrapping<T>::Type;
    if (op == Operator::Sum) return T(W(a) + W(b));
    if (op == Operator::Product) return T(W(a) * W(b));
    return a != a || (op == Operator::Min ? a < b : a > b) ? a : b;
}

} // namespace hairspring

// A place in the index space or in a buffer. Axis 0 is the slowest.
template <int D> struct Index {
    int along[D];
    __device__ __forceinline__ int operator[](int axis) const { return along[axis]; }
    __device__ __forceinline__ int &operator[](int axis) { return along[axis]; }
};

// A box of a buffer, indexed as the whole buffer is.
template <class T, int D> class View {
  public:
    __device__ __forceinline__ View(T *zero, const hairspring::Layout &layout)
        : zero(zero), layout(layout) {}

    template <class... I> __device__ __forceinline__ T &operator()(I... along) const {
        static_assert(sizeof...(I) == D, "a view takes one index for each axis of its buffer");
        return (*this)[Index<D>{{int(along)...}}];
    }

    __device__ __forceinline__ T &operator[](Index<D> index) const {
        long long place = index[D - 1];
        for (int axis = 0; axis < D - 1; axis++)
            place += index[axis] * layout.strides[3 - D + axis];
        return zero[place];
    }

    __device__ __forceinline__ T &operator[](int index) const { return (*this)(index); }

    // The first index of the box along an axis, and one past the last.
    __device__ __forceinline__ int start(int axis) const {
        return layout.bounds.start[3 - D + axis];
    }
    __device__ __forceinline__ int end(int axis) const { return layout.bounds.end[3 - D + axis]; }

    __device__ __forceinline__ bool contains(Index<D> index) const {
        bool inside = true;
        for (int axis = 0; axis < D; axis++)
            inside &= start(axis) <= index[axis] && index[axis] < end(axis);
        return inside;
    }

  private:
    T *zero;
    hairspring::Layout layout;
};

// Contributes values to a reduction.
template <class T> class Accumulator {
  public:
    __device__ __forceinline__ Accumulator(T *partial, unsigned len, hairspring::Operator op)
        : partial(partial), len(len), op(op) {}

    __device__ __forceinline__ void add(T value) const { add_at(0, value); }

    // The index counts from the start of the box. A value beyond it is dropped.
    __device__ __forceinline__ void add_at(unsigned index, T value) const {
        if (index < len) partial[index] = hairspring::combine(op, partial[index], value);
    }

  private:
    T *partial;
    unsigned len;
    hairspring::Operator op;
};

namespace hairspring {

// The parameters of the user's function.

template <class T> struct Plain { using Type = T; };
template <class T> struct Plain<const T &> { using Type = T; };

struct Missing {};
template <int N, class... P> struct Nth { using Type = Missing; };
template <class First, class... P> struct Nth<0, First, P...> : Plain<First> {};
template <int N, class First, class... P> struct Nth<N, First, P...> : Nth<N - 1, P...> {};

template <class... P> struct Signature {
    using Function = void(P...);
    static constexpr int count = sizeof...(P);
    template <int N> using At = typename Nth<N, P...>::Type;
};
template <class... P> __device__ Signature<P...> signature(void (*)(P...));

// 'f' for floating point, 'i' and 'u' for integers, and '?' for any other type.
template <class T> constexpr char kind = '?';
template <> constexpr char kind<float> = 'f';
template <> constexpr char kind<double> = 'f';
template <> constexpr char kind<int> = 'i';
template <> constexpr char kind<long> = 'i';
template <> constexpr char kind<long long> = 'i';
template <> constexpr char kind<unsigned> = 'u';
template <> constexpr char kind<unsigned long> = 'u';
template <> constexpr char kind<unsigned long long> = 'u';

// What a parameter is: 'x' for an index, 'r' and 'w' for views, and 'a' for an accumulator.
template <char Role, int D, class T> struct Form {
    using Element = T;
    __device__ static constexpr bool is(char role, int axes, char of, size_t bytes) {
        return role == Role && axes == D && (of == '?' || of == kind<T>) && bytes == sizeof(T);
    }
};
template <class P> struct FormOf : Form<'?', 0, int> {};
template <int D> struct FormOf<Index<D>> : Form<'x', D, int> {};
template <class T, int D> struct FormOf<View<const T, D>> : Form<'r', D, T> {};
template <class T, int D> struct FormOf<View<T, D>> : Form<'w', D, T> {};
template <class T> struct FormOf<Accumulator<T>> : Form<'a', 1, T> {};

// Ways to run `body` at each index of a chunk. `tiling.rs` makes the grids.

// Waits for the kernel before this one, which may still be running.
__device__ __forceinline__ void wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <int D, class Body>
__device__ __forceinline__ void visit(Body &body, unsigned z, unsigned y, unsigned x) {
    if constexpr (D == 1) body(Index<1>{{int(x)}});
    if constexpr (D == 2) body(Index<2>{{int(y), int(x)}});
    if constexpr (D == 3) body(Index<3>{{int(z), int(y), int(x)}});
}

// A thread takes N indices: rows that follow each other, or with one axis, one in each of N runs.
template <int D, int N, class Body>
__device__ __forceinline__ void tiled(const Bounds &chunk, Body body) {
    const unsigned down = D == 1 ? 0 : 1, across = D == 1 ? blockDim.x : 0;
    const unsigned z = D < 3 ? 0 : chunk.start[0] + blockIdx.z * blockDim.z + threadIdx.z;
    const unsigned y = D < 2 ? 0 : chunk.start[1] + (blockIdx.y * blockDim.y + threadIdx.y) * N;
    const unsigned x = chunk.start[2] + blockIdx.x * blockDim.x * (D == 1 ? N : 1) + threadIdx.x;
    auto is_inside = [&](unsigned step) {
        return (D < 3 || z < unsigned(chunk.end[0]))
            && (D < 2 || y + step * down < unsigned(chunk.end[1]))
            && x + step * across < unsigned(chunk.end[2]);
    };
    if (is_inside(N - 1)) {
#pragma unroll
        for (unsigned step = 0; step < N; step++)
            visit<D>(body, z, y + step * down, x + step * across);
    } else if constexpr (N > 1) {
#pragma unroll 1
        for (unsigned step = 0; is_inside(step); step++)
            visit<D>(body, z, y + step * down, x + step * across);
    }
}

template <int D, int N, class Body>
__device__ __forceinline__ void striding(const Bounds &chunk, Body body) {
    const unsigned front = chunk.start[0] + blockIdx.z * blockDim.z + threadIdx.z;
    const unsigned top = chunk.start[1] + blockIdx.y * blockDim.y + threadIdx.y;
    const unsigned left = chunk.start[2] + blockIdx.x * blockDim.x + threadIdx.x;
    for (unsigned z = front; z < unsigned(chunk.end[0]); z += gridDim.z * blockDim.z)
        for (unsigned y = top; y < unsigned(chunk.end[1]); y += gridDim.y * blockDim.y)
#pragma unroll N
            for (unsigned x = left; x < unsigned(chunk.end[2]); x += gridDim.x * blockDim.x)
                visit<D>(body, z, y, x);
}

// Accumulation. Threads, then blocks, are combined in an order that follows from the grid alone.

__device__ __forceinline__ unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ unsigned block_rank() {
    return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}
__device__ __forceinline__ unsigned blocks() { return gridDim.x * gridDim.y * gridDim.z; }

// Launches on one lane run one at a time, so each lane has its own place for partial results.
template <class T, int Parameter, int Len> __device__ T partials[LANES][Len][BLOCKS];
__device__ unsigned arrived[LANES];

// Whether this block is the last to have published its partial results. It then sees them all.
__device__ __forceinline__ bool is_last(const Header &header) {
    if (blocks() == 1) return false;
    bool last = false;
    if (thread_rank() == 0) {
        __threadfence();
        // It wraps to zero for the next launch.
        last = atomicInc(&arrived[header.lane], blocks() - 1) == blocks() - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

template <class T, int Parameter, int Len, Operator Op, bool KeepsOld> class Accumulation {
  public:
    __device__ __forceinline__
    Accumulation(T identity, const Header &header, void *zero, const Layout &layout)
        : identity(identity), lane(header.lane),
          box(static_cast<T *>(zero) + layout.bounds.start[2]) {}

    // This thread's results. They are apart from the rest, which indexing would put in memory.
    struct Own { T values[Len]; };

    __device__ __forceinline__ Accumulator<T> begin(Own &own) const {
        for (int i = 0; i < Len; i++) own.values[i] = identity;
        return {own.values, Len, Op};
    }

    __device__ __forceinline__ void publish(const Own &own) const {
        for (int i = 0; i < Len; i++) {
            const T total = of_block(own.values[i]);
            if (thread_rank() != 0) continue;
            if (blocks() == 1) store(i, total);
            else partials<T, Parameter, Len>[lane][i][block_rank()] = total;
        }
    }

    __device__ __forceinline__ void finish() const {
        for (int i = 0; i < Len; i++) {
            const volatile T *published = partials<T, Parameter, Len>[lane][i];
            T total = identity;
            for (unsigned block = thread_rank(); block < blocks(); block += THREADS)
                total = combine<T>(Op, total, published[block]);
            total = of_block(total);
            if (thread_rank() == 0) store(i, total);
        }
    }

  private:
    __device__ __forceinline__ void store(int i, T total) const {
        box[i] = KeepsOld ? combine(Op, box[i], total) : total;
    }

    // The first thread gets the combination of all threads' values.
    __device__ __forceinline__ static T of_block(T value) {
        __shared__ T warps[THREADS / 32];
        for (int apart = 16; apart > 0; apart /= 2)
            value = combine(Op, value, __shfl_down_sync(~0u, value, apart));
        if (thread_rank() % 32 == 0) warps[thread_rank() / 32] = value;
        __syncthreads();
        if (thread_rank() == 0)
            for (int warp = 1; warp < THREADS / 32; warp++) value = combine(Op, value, warps[warp]);
        __syncthreads();
        return value;
    }

    T identity;
    unsigned lane;
    T *box;
};

} // namespace hairspring
