// What CUDA C++ has built in, for g++. It is included before each emitted source.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(threads, blocks)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time, on one host thread.
#define __shared__ __thread

extern "C" {
void* memcpy(void*, const void*, unsigned long) noexcept;
#define UNARY(name) double name(double) noexcept; float name##f(float) noexcept;
#define BINARY(name) double name(double, double) noexcept; float name##f(float, float) noexcept;
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(exp) UNARY(exp2)
UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(sin) UNARY(cos)
UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh)
UNARY(erf) UNARY(erfc)
UNARY(acosh) UNARY(atanh) BINARY(copysign) BINARY(atan2) BINARY(hypot) BINARY(pow) BINARY(fmod)
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
long double cbrtl(long double) noexcept;
}

// The C library's own is less accurate than CUDA's.
inline double cbrt(double x) { return cbrtl(x); }

namespace stand_in {

constexpr unsigned SHARED_WORDS = 12 << 10;

enum class Collective { ActiveMask, Shuffle, Ballot, Match, Barrier };

struct Dim { unsigned x; };

// The state of the thread that is running, which `warps.cpp` sets.
struct Thread {
    Dim thread, block, block_dim, grid_dim;
    unsigned long long (*meet)(Collective, unsigned mask, unsigned long long value, unsigned lane, void* site);
};

// What a module exports.
struct Module {
    void (*call)(void** arguments);
    const unsigned* argument_sizes;
    Thread* thread;
    unsigned* (*shared)();
    bool has_collectives;
};

}  // namespace stand_in

#ifdef STAND_IN_MODULE

__thread __align__(16) unsigned wp_shared[stand_in::SHARED_WORDS];

namespace stand_in {

static Thread running;

template <class T> T exchange(Collective kind, unsigned mask, T value, unsigned lane) {
    unsigned long long word = 0;
    memcpy(&word, &value, sizeof value);
    word = running.meet(kind, mask, word, lane, nullptr);
    memcpy(&value, &word, sizeof value);
    return value;
}

template <class F> struct Entry;
template <class... A> struct Entry<void(A...)> {
    static constexpr unsigned sizes[] = {sizeof(A)..., 0};
    template <void (*kernel)(A...), unsigned long... K> static void unpack(void** arguments) {
        kernel(*(A*)arguments[K]...);
    }
    template <void (*kernel)(A...)> static void call(void** arguments) {
        unpack<kernel, __integer_pack(sizeof...(A))...>(arguments);
    }
};

}  // namespace stand_in

#define STAND_IN_EXPORT(kernel, has_collectives)                                                \
    using StandInEntry = stand_in::Entry<decltype(kernel)>;                                     \
    extern "C" const stand_in::Module module_##kernel{StandInEntry::call<kernel>,               \
        StandInEntry::sizes, &stand_in::running, [] { return &wp_shared[0]; }, has_collectives};

#define threadIdx stand_in::running.thread
#define blockIdx stand_in::running.block
#define blockDim stand_in::running.block_dim
#define gridDim stand_in::running.grid_dim

// Lanes are together if they have come to the same call.
static __noinline__ unsigned __activemask() {
    return stand_in::running.meet(stand_in::Collective::ActiveMask, 0, 0, 0, __builtin_return_address(0));
}
template <class T> T __shfl_sync(unsigned mask, T value, unsigned lane) {
    return stand_in::exchange(stand_in::Collective::Shuffle, mask, value, lane);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}
static unsigned __ballot_sync(unsigned mask, bool vote) {
    return stand_in::running.meet(stand_in::Collective::Ballot, mask, vote, 0, nullptr);
}
static unsigned __match_any_sync(unsigned mask, unsigned long long value) {
    return stand_in::running.meet(stand_in::Collective::Match, mask, value, 0, nullptr);
}
static void __syncthreads() { stand_in::running.meet(stand_in::Collective::Barrier, 0, 0, 0, nullptr); }
static void __threadfence_system() {}

// No thread is interrupted, so these need not be atomic.
template <class T> T atomicAdd(T* address, T value) { T old = *address; *address += value; return old; }
template <class T> T atomicExch(T* address, T value) { T old = *address; *address = value; return old; }
#define ATOMIC(name, result) template <class T> T name(T* address, T b) { T a = *address; *address = result; return a; }
ATOMIC(atomicMin, b < a ? b : a) ATOMIC(atomicMax, a < b ? b : a)
ATOMIC(atomicAnd, a & b) ATOMIC(atomicOr, a | b) ATOMIC(atomicXor, a ^ b)
template <class T> T atomicCAS(T* address, T expected, T value) {
    return *address == expected ? atomicExch(address, value) : *address;
}

static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
static int __ffs(int x) { return __builtin_ffs(x); }
static int __ffsll(long long x) { return __builtin_ffsll(x); }

#endif
