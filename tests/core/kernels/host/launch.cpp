// Runs a CUDA kernel on the host. Each thread of a block is a coroutine, which gives way at a barrier.
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() swapcontext(&threads[threadIdx.x], &scheduler)

static struct { int x; } threadIdx, blockIdx, blockDim;
static ucontext_t scheduler, threads[1024];
static char stacks[1024][1 << 14];

template <class To, class From> static To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
#define __double2hiint(value) int(same_bits<uint64_t>(value) >> 32)
#define __double2loint(value) int(same_bits<uint64_t>(value))
#define __hiloint2double(high, low) same_bits<double>(uint64_t(high) << 32 | uint32_t(low))

#include "kernel.cu"

static double* memory;
static int *numbers, finished;

static void run_thread() {
    int* n = numbers;
    sweep(memory, n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]);
    finished++;
}

// Fails if some of a block's threads end while others wait at a barrier.
extern "C" int launch(int blocks, int size, double* its_memory, int* its_numbers) {
    memory = its_memory, numbers = its_numbers, blockDim.x = size;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (int t = 0; t < size; t++) {
            getcontext(&threads[t]);
            threads[t].uc_stack.ss_sp = stacks[t], threads[t].uc_stack.ss_size = sizeof stacks[t];
            threads[t].uc_link = &scheduler;
            makecontext(&threads[t], run_thread, 0);
        }
        finished = 0;
        // The order turns round at each barrier, so that a value that depends on it comes out wrong.
        for (bool upwards = true; !finished; upwards = !upwards)
            for (int t = 0; t < size; t++) {
                threadIdx.x = upwards ? t : size - 1 - t;
                swapcontext(&scheduler, &threads[threadIdx.x]);
            }
        if (finished != size) return 1;
    }
    return 0;
}
