// Runs CUDA source on the CPU. A warp's 32 lanes are fibres that take turns at each shuffle.
#include <math.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <utility>

#define __device__ static inline
#define __global__

struct alignas(16) float4 { float x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, blockDim;

namespace emulator {

static void *resume_at[33][5];  // the last belongs to the launcher
static unsigned first_thread, meetings, ended, posted[2][32];
static std::function<void()> kernel;

__attribute__((noinline, noipa)) static void jump(int to) { __builtin_longjmp(resume_at[to], 1); }

__attribute__((noinline, noipa)) static void pass(int from, int to) {
    threadIdx.x = first_thread + to;
    if (!__builtin_setjmp(resume_at[from])) jump(to);
}

// Let the other lanes come this far. After the last of them, the launcher starts the next turn.
static inline void meet() { pass(threadIdx.x % 32, threadIdx.x % 32 + 1); }

static void run_lane(int lane) {
    for (pass(lane, 32);; meet()) kernel(), ended++;
}

__attribute__((constructor)) static void make_fibres() {
    static ucontext_t contexts[32];
    static char stacks[32][1 << 16];
    for (static int lane; lane < 32; lane++) {
        getcontext(contexts + lane);
        contexts[lane].uc_stack.ss_sp = stacks[lane];
        contexts[lane].uc_stack.ss_size = sizeof stacks[lane];
        makecontext(contexts + lane, (void (*)())run_lane, 1, lane);
        if (!__builtin_setjmp(resume_at[32])) setcontext(contexts + lane);
    }
}

template <class Value> static inline Value exchange(Value value, int source) {
    unsigned *values = posted[meetings & 1];
    memcpy(values + threadIdx.x % 32, &value, 4);
    meet();
    memcpy(&value, values + source, 4);
    return value;
}

template <class... Types, size_t... N>
static void call(void (*function)(Types...), void **arguments, std::index_sequence<N...>) {
    function(*(Types *)arguments[N]...);
}

// Returns what went wrong, if anything did.
template <class... Types>
static const char *launch(
    void (*function)(Types...), int blocks, int threads, void **arguments, const size_t *sizes
) {
    const size_t wanted[] = {sizeof(Types)..., 0};
    for (size_t n = 0; n <= sizeof...(Types); n++)
        if (sizes[n] != wanted[n]) return "the arguments do not fit the kernel";
    kernel = [=] { call(function, arguments, std::index_sequence_for<Types...>()); };
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (first_thread = 0; first_thread < threads; first_thread += 32) {
            for (ended = 0; !ended; meetings++) pass(32, 0);
            if (ended < 32) return "some lanes left while others waited for them";
        }
    return nullptr;
}

}  // namespace emulator

static inline float __int_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

static inline void __syncwarp() { emulator::meet(); }

template <class Value> static inline Value __shfl_sync(unsigned, Value value, int lane, int width) {
    return emulator::exchange(value, threadIdx.x % 32 / width * width + lane % width);
}

template <class Value> static inline Value __shfl_xor_sync(unsigned, Value value, int gap, int = 32) {
    return emulator::exchange(value, threadIdx.x % 32 ^ gap);
}
