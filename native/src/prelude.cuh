// The prelude of wp's kernels. It needs no header. Compile with --std=c++17 --fmad=false.

#pragma nv_diag_suppress 177, 550  // Generated code has unused variables.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define WP_INLINE __device__ __forceinline__

// The block's private copies of small arrays.
extern __shared__ __align__(16) u32 wp_shared[];

namespace wp {

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// Arithmetic that is defined for all operands.

template <class To, class From> WP_INLINE To bitcast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> WP_INLINE u64 bits(T value) {
    u64 word = 0;
    memcpy(&word, &value, sizeof value);
    return word;
}

template <class T> WP_INLINE T divide(T a, T b) {
    if (T(-1) < T(0) && b == T(-1)) return T(0ull - u64(a));
    return b == 0 ? a : T(a / b);
}

template <class To, class From> WP_INLINE To saturate(From x, To least, To greatest) {
    if (x != x) return 0;
    return x <= From(least) ? least : x >= From(greatest) ? greatest : To(x);
}

// `n / d` for `n` below 2^31, given the multiplier and the shift for `d` in one word.
WP_INLINE u32 quotient(u32 n, u64 divider) {
    return (__umulhi(n, u32(divider)) + n) >> u32(divider >> 32);
}

// Faults.

struct FaultRecord {
    u32 lock, is_set, launch, kernel;
    u64 check, thread, details[32], indices[8];
};

struct Origin {
    FaultRecord* record;
    u64* prints;
    u32 launch, kernel;
};

// `words` are the thread's index along each of `RANK` axes, and then the details.
template <u32 RANK, class... Word>
__device__ __noinline__ void fault(Origin origin, u32 check, u64 thread, Word... words) {
    volatile FaultRecord* record = origin.record;
    auto is_beaten = [&] {
        if (!record->is_set) return false;
        __threadfence_system();
        return record->launch != origin.launch || record->thread <= thread;
    };
    while (!is_beaten()) {
        if (atomicCAS(&origin.record->lock, 0u, 1u) != 0) continue;
        __threadfence_system();
        if (!is_beaten()) {
            record->launch = origin.launch;
            record->kernel = origin.kernel;
            record->check = check;
            record->thread = thread;
            u32 k = 0;
            (((k < RANK ? record->indices[k] : record->details[k - RANK]) = words, k++), ...);
            __threadfence_system();
            record->is_set = 1;
        }
        __threadfence_system();
        atomicExch(&origin.record->lock, 0u);
    }
}

template <class... Word> WP_INLINE void print(Origin origin, u64 number, Word... words) {
    constexpr u64 ROOM = 1 << 17, SIZE = 1 + sizeof...(Word);
    u64 at = atomicAdd(origin.prints, SIZE);
    // The host finds a print that did not fit by its size, and stops there.
    if (at < ROOM) origin.prints[++at] = u64(origin.kernel) << 32 | number;
    if (at + SIZE - 1 <= ROOM) ((origin.prints[++at] = words), ...);
}

// Halves, for adds to shared elements. Everything else about them is in the generated code.

struct f16 { u16 bits; };
struct bf16 { u16 bits; };

WP_INLINE bf16 plus(bf16 old, f32 term) {
    f32 sum = bitcast<f32>(u32(old.bits) << 16) + term;
    u32 word = bitcast<u32>(sum);
    return {u16(sum != sum ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16)};
}

WP_INLINE f16 plus(f16 old, f32 term) {
#ifdef __CUDA_ARCH__
    asm("{ .reg .f32 wide; cvt.f32.f16 wide, %0; add.rn.f32 wide, wide, %1; cvt.rn.f16.f32 %0, wide; }"
        : "+h"(old.bits) : "f"(term));
    return old;
#else
    return bitcast<f16>(_Float16(f32(bitcast<_Float16>(old)) + term));
#endif
}

// Updates that other threads may make too.

// Replaces a value by `change` of it, through the word that holds it. Returns the old value.
template <class T, class Change> WP_INLINE T update(T* address, Change change) {
    if constexpr (sizeof(T) == 8) {
        u64 seen = *(volatile u64*)address, expected;
        do {
            expected = seen;
            u64 changed = bits(change(bitcast<T>(expected)));
            if (changed != expected) seen = atomicCAS((u64*)address, expected, changed);
        } while (seen != expected);
        return bitcast<T>(seen);
    } else {
        u32 offset = u64(address) & 3, shift = 8 * offset;
        u32 mask = (ALL_LANES >> (32 - 8 * sizeof(T))) << shift;
        u32* word = (u32*)((u8*)address - offset);
        u32 seen = *(volatile u32*)word, expected;
        do {
            expected = seen;
            u32 changed = u32(bits(change(bitcast<T>(expected >> shift)))) << shift;
            changed |= expected & ~mask;
            if (changed != expected) seen = atomicCAS(word, expected, changed);
        } while (seen != expected);
        return bitcast<T>(seen >> shift);
    }
}

// Signed integers are added as the unsigned ones of their size, so that they wrap.
template <class T> WP_INLINE T add(T* address, T value) {
    if constexpr (sizeof(T) >= 4) return atomicAdd(address, value);
    else return update(address, [&](T old) { return T(old + value); });
}

WP_INLINE void add(f16* address, f32 term) { update(address, [&](f16 old) { return plus(old, term); }); }
WP_INLINE void add(bf16* address, f32 term) { update(address, [&](bf16 old) { return plus(old, term); }); }

// What changes no number when it is added. For floats that is -0.0, as -0.0 + 0.0 is 0.0.
template <class T> WP_INLINE T empty_sum() { return T(-0.0); }
template <class T> WP_INLINE bool is_empty_sum(T sum) { return bits(sum) == bits(empty_sum<T>()); }

template <class T> WP_INLINE T warp_sum(T value) {
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
        value += T(__shfl_xor_sync(ALL_LANES, +value, distance));
    }
    return value;
}

template <class T> WP_INLINE void take(u32 active, u32 partner, bool is_wanted, T& sum) {
    T term = __shfl_sync(active, +sum, partner);
    if (is_wanted) sum += term;
}

// Sums the values of the lanes that are about to add to the same element, in the lowest of them.
// Returns whether this lane is left with something to add.
template <class Index, class... T> WP_INLINE bool combine(Index element, T&... values) {
    constexpr u32 WORTHWHILE_REPEATS = 4;
    u32 active = __activemask(), lane = threadIdx.x % WARP;
    u32 below = (1u << lane) - 1, above = ~below << 1;
    u32 next = active & above ? __ffs(active & above) - 1 : lane;
    bool is_alike = __shfl_sync(active, element, next) == element;
    u32 repeats = __ballot_sync(active, is_alike && next != lane);
    if (repeats == ALL_LANES >> 1) {
        ((values = warp_sum(values)), ...);
        return lane == 0;
    }
    if (__popc(repeats) < WORTHWHILE_REPEATS) return true;

    // In each round the lanes of even rank take the sum of their next peer, which then drops out.
    u32 peers = __match_any_sync(active, element);
    u32 rank = __popc(peers & below), waiting = peers & above;
    while (__ballot_sync(active, waiting != 0)) {
        u32 partner = waiting ? __ffs(waiting) - 1 : lane;
        (take(active, partner, waiting != 0, values), ...);
        waiting &= __ballot_sync(active, rank % 2 == 0);
        rank /= 2;
    }
    return (peers & below) == 0;
}

// Adds the sum over the block, which must all call this. An empty sum touches nothing.
template <class Leaf, class T> WP_INLINE void add_total(Leaf* address, T value) {
    __shared__ T partial[WARP];
    value = warp_sum(value);
    if (threadIdx.x % WARP == 0) partial[threadIdx.x / WARP] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (u32 warp = 1; warp < blockDim.x / WARP; warp++) value += partial[warp];
        if (!is_empty_sum(value)) add(address, value);
    }
    __syncthreads();
}

// The journal: a count of the words that have been claimed, where each thread's entry starts, and
// the entries. An entry that is full moves to twice the room. One that finds none is dropped, but
// is still counted, so that the host can run the launch again with enough.
struct Journal {
    u64* words;
    u64 capacity, threads;

    __device__ void write(u64 thread, u64 position, u64 value) const {
        constexpr u64 SMALLEST = 4;
        u64 start = words[1 + thread];
        if (position == 0 || (position >= SMALLEST && (position & (position - 1)) == 0)) {
            u64 room = position == 0 ? SMALLEST : 2 * position, old = start;
            start = 1 + threads + atomicAdd(words, room);
            if (start + room > capacity) start = 0;
            for (u64 k = 0; start != 0 && k < position; k++) words[start + k] = words[old + k];
            words[1 + thread] = start;
        }
        if (start != 0) words[start + position] = value;
    }

    __device__ u64 read(u64 thread, u64 position) const {
        u64 at = words[1 + thread] + position;
        return at < capacity ? words[at] : 0;
    }
};

}  // namespace wp
