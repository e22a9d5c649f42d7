// Runs CUDA's threads as fibers on one host thread. For tests only.
//
// To ThreadSanitizer each fiber is a thread, and only launches and barriers order them. Warp operations order
// no memory, as on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
  unsigned x, y;
};

// Those of the fiber that is running.
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

// Calls body(arguments) once for each thread. Unless `together`, a block ends before the next begins, so one
// that waits for another is reported as a deadlock.
void RunGrid(dim3 grid, dim3 block, bool together, void (*body)(const void*), const void* arguments);

void Barrier();
// Waits for all 32 lanes, and returns the value of each.
const uint32_t* Exchange(uint32_t value);
// Lets every other thread run.
void Yield();
// Filled with rubbish when the block begins.
void* SharedMemory(size_t bytes);

}  // namespace emulator
