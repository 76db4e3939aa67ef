// Runs the threads of a block as fibers, each until it ends or comes to a collective operation.

#include "warps.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <ucontext.h>

namespace stand_in {

void fail(const char* cause) {
    fprintf(stderr, "stand-in driver: %s\n", cause);
    abort();
}

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, POISON = 0xa5a5a5a5;
constexpr size_t STACK_BYTES = 4 << 20;

enum class State { Ready, Waiting, Done };

struct Fiber {
    jmp_buf resume;
    bool is_started;
    State state;
    Collective kind;
    unsigned mask, lane;
    unsigned long long value, result;
    void* site;
} fibers[MOST_THREADS];

const Module* module;
void** arguments;
jmp_buf scheduler;

Fiber& current() { return fibers[module->thread->thread.x]; }

void suspend(State state) {
    current().state = state;
    if (!_setjmp(current().resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
    for (;;) {
        module->call(arguments);
        suspend(State::Done);
    }
}

__attribute__((noinline)) void resume(unsigned thread) {
    module->thread->thread.x = thread;
    if (_setjmp(scheduler)) return;
    if (current().is_started) _longjmp(current().resume, 1);
    current().is_started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_stack.ss_sp = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

unsigned long long meet(Collective kind, unsigned mask, unsigned long long value, unsigned lane, void* site) {
    if (!module->has_collectives) fail("a collective operation in a kernel that was thought to have none");
    Fiber& fiber = current();
    fiber.kind = kind, fiber.mask = mask, fiber.value = value, fiber.lane = lane, fiber.site = site;
    suspend(State::Waiting);
    return fiber.result;
}

// The lanes of a warp that pass `test`.
template <class Test> unsigned lanes(Fiber* warp, Test test) {
    unsigned found = 0;
    for (unsigned lane = 0; lane < WARP; lane++) found |= unsigned(test(warp[lane])) << lane;
    return found;
}

// Completes one collective operation of a warp, unless all its lanes are done or at a barrier.
bool complete_one(Fiber* warp) {
    unsigned waiting = lanes(warp, [](Fiber& f) { return f.state == State::Waiting && f.kind != Collective::Barrier; });
    if (!waiting) return false;
    // Lanes that are inside a series of operations finish it before others are gathered.
    unsigned inside = waiting & lanes(warp, [](Fiber& f) { return f.kind != Collective::ActiveMask; });
    const Fiber first = warp[__builtin_ctz(inside ? inside : waiting)];
    unsigned group = waiting & lanes(warp, [&](Fiber& f) {
        return f.kind == first.kind && f.mask == first.mask && f.site == first.site;
    });
    // Lanes that have left their loop wait at a full-warp operation for those still in it.
    if (inside && group != first.mask) {
        unsigned others = waiting & ~group;
        if (!others) fail("a lane that a collective operation names never came to it");
        for (unsigned lane = 0; lane < WARP; lane++) if (group >> lane & 1) warp[lane].state = State::Ready;
        bool completed = complete_one(warp);
        for (unsigned lane = 0; lane < WARP; lane++) if (group >> lane & 1) warp[lane].state = State::Waiting;
        return completed;
    }
    unsigned votes = first.kind == Collective::Ballot ? group & lanes(warp, [](Fiber& f) { return f.value != 0; }) : 0;
    for (unsigned lane = 0; lane < WARP; lane++) {
        if (!(group >> lane & 1)) continue;
        Fiber& fiber = warp[lane];
        if (first.kind == Collective::Shuffle) {
            if (fiber.lane >= WARP || !(group >> fiber.lane & 1)) fail("a shuffle reads a lane that is not in it");
            fiber.result = warp[fiber.lane].value;
        } else if (first.kind == Collective::Match) {
            fiber.result = group & lanes(warp, [&](Fiber& f) { return f.value == fiber.value; });
        } else {
            fiber.result = first.kind == Collective::Ballot ? votes : group;
        }
        fiber.state = State::Ready;
    }
    return true;
}

void run_block(unsigned threads) {
    for (;;) {
        for (unsigned thread = 0; thread < threads; thread++) fibers[thread].state = State::Ready;
        for (unsigned first = 0; first < threads; first += WARP) {
            do {
                for (unsigned thread = first; thread < first + WARP; thread++) {
                    if (fibers[thread].state == State::Ready) resume(thread);
                }
            } while (complete_one(fibers + first));
        }
        unsigned done = 0;
        for (unsigned thread = 0; thread < threads; thread++) done += fibers[thread].state == State::Done;
        if (done == threads) return;
        if (done != 0) fail("some threads of a block ended while others wait at a barrier");
    }
}

}  // namespace

void run_grid(const Module& launched, void** given, unsigned blocks, unsigned threads, unsigned shared_bytes) {
    module = &launched, arguments = given;
    *module->thread = {{0}, {0}, {threads}, {blocks}, meet};
    unsigned* shared = module->shared();
    for (unsigned block = blocks; block-- > 0;) {
        module->thread->block.x = block;
        if (module->has_collectives) {
            for (unsigned k = 0; k < SHARED_WORDS; k++) shared[k] = POISON;
            run_block(threads);
            for (unsigned k = shared_bytes / 4; k < SHARED_WORDS; k++) {
                if (shared[k] != POISON) fail("a block wrote past its shared memory");
            }
        } else {
            for (module->thread->thread.x = threads; module->thread->thread.x-- > 0;) module->call(arguments);
        }
    }
}

}  // namespace stand_in
