// Compile this file with no sanitizer: its own bookkeeping is shared by all fibers. For the same reason, what
// runs on a fiber calls nothing that a sanitizer intercepts, such as malloc or memcpy.
#include "tf_ops/testing/emulator/scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

// Null unless that sanitizer is linked in.
extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** bottom, size_t* size);
[[gnu::weak]] void __asan_poison_memory_region(const void* address, size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const void* address, size_t size);
}

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = 64 << 10, kSharedBytes = 48 << 10;
// Blocks take fibers of their own until this many are in use, so that races between blocks show too.
constexpr size_t kFibersBeforeReuse = 512;
constexpr unsigned kSwitchWithoutOrdering = 1;

// Where a fixed number of threads wait for each other. Successive meetings alternate between two rows, since
// the first to leave one may reach the next before the last has woken.
struct Meeting {
  unsigned arrived = 0;
  uint64_t held = 0;
  uint32_t values[2][kLanes];
};

struct Block {
  dim3 index;
  Meeting barrier, warps[kLanes];
  alignas(16) char shared[kSharedBytes];
};

struct Fiber {
  ucontext_t context;
  void* tsan_fiber = nullptr;
  const void* stack = nullptr;
  size_t stack_bytes = kStackBytes;
  Block* block = nullptr;  // null once the thread has ended
  unsigned thread = 0;
  const Meeting* awaited = nullptr;
  uint64_t awaited_number = 0;
};

Fiber host, *current = &host;
std::deque<Fiber> fibers;
void (*launched_body)(const void*);
const void* launched_arguments;
char thread_start, thread_end;  // only their addresses matter
uint64_t steps = 0;             // grows whenever any thread gets anywhere

void Acquire(void* address) {
  if (__tsan_acquire) __tsan_acquire(address);
}

void Release(void* address) {
  if (__tsan_release) __tsan_release(address);
}

// A fiber is only ever resumed by the host, which is how it learns where the host's stack is.
void FinishSwitch(void* fake_stack) {
  if (!__sanitizer_finish_switch_fiber) return;
  if (current == &host) return __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  __sanitizer_finish_switch_fiber(fake_stack, &host.stack, &host.stack_bytes);
}

void SwitchTo(Fiber& next) {
  Fiber& previous = *current;
  current = &next;
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber)
    __sanitizer_start_switch_fiber(&fake_stack, next.stack, next.stack_bytes);
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(next.tsan_fiber, kSwitchWithoutOrdering);
  swapcontext(&previous.context, &next.context);
  FinishSwitch(fake_stack);
}

void RunThreads() {
  FinishSwitch(nullptr);
  while (true) {
    Acquire(&thread_start);
    launched_body(launched_arguments);
    Release(&thread_end);
    current->block = nullptr;
    ++steps;
    SwitchTo(host);
  }
}

void AddFiber() {
  Fiber& fiber = fibers.emplace_back();
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fiber.stack = stack;
  if (__tsan_create_fiber) fiber.tsan_fiber = __tsan_create_fiber(0);
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&fiber.context, RunThreads, 0);
}

void Meet(Meeting& meeting, unsigned threads) {
  ++steps;
  current->awaited = &meeting;
  current->awaited_number = meeting.held;
  if (++meeting.arrived == threads) meeting.arrived = 0, ++meeting.held;
  SwitchTo(host);
}

void ResumeIfReady(Fiber& fiber) {
  if (!fiber.block || (fiber.awaited && fiber.awaited->held == fiber.awaited_number)) return;
  fiber.awaited = nullptr;
  threadIdx = {fiber.thread % blockDim.x, fiber.thread / blockDim.x};
  blockIdx = fiber.block->index;
  SwitchTo(fiber);
}

// Each warp runs as far ahead of the others as it can, which is the order that a missing barrier suffers
// most.
void RunToEnd(size_t begin, size_t end) {
  const auto running = [](const Fiber& fiber) { return fiber.block != nullptr; };
  while (std::any_of(fibers.begin() + begin, fibers.begin() + end, running)) {
    const uint64_t before_sweep = steps;
    for (size_t warp = begin; warp < end; warp += kLanes) {
      for (uint64_t before = steps - 1; before != steps;) {
        before = steps;
        for (size_t i = warp; i < std::min(warp + kLanes, end); ++i) ResumeIfReady(fibers[i]);
      }
    }
    if (steps == before_sweep) {
      std::fputs("Deadlock: threads wait at a barrier, a warp operation or a mailbox in vain\n", stderr);
      std::_Exit(1);
    }
  }
}

}  // namespace

void RunGrid(dim3 grid, dim3 block, bool together, void (*body)(const void*), const void* arguments) {
  gridDim = grid, blockDim = block, launched_body = body, launched_arguments = arguments;
  if (__tsan_get_current_fiber) host.tsan_fiber = __tsan_get_current_fiber();
  const size_t threads = block.x * block.y, blocks = size_t{grid.x} * grid.y;
  const size_t wave = together ? blocks : std::min(blocks, std::max<size_t>(kFibersBeforeReuse / threads, 2));
  while (fibers.size() < wave * threads) AddFiber();
  for (size_t first = 0; first < blocks; first += wave) {
    std::deque<Block> resident(std::min(wave, blocks - first));
    for (size_t i = 0; i < resident.size(); ++i) {
      resident[i].index = dim3((first + i) % grid.x, (first + i) / grid.x);
      std::memset(resident[i].shared, 0x7e, kSharedBytes);
      if (__asan_poison_memory_region) __asan_poison_memory_region(resident[i].shared, kSharedBytes);
      for (unsigned thread = 0; thread < threads; ++thread) {
        fibers[i * threads + thread].block = &resident[i];
        fibers[i * threads + thread].thread = thread;
      }
    }
    Release(&thread_start);
    const size_t used = resident.size() * threads, at_once = together ? used : threads;
    for (size_t begin = 0; begin < used; begin += at_once) RunToEnd(begin, begin + at_once);
    Acquire(&thread_end);
  }
}

void Barrier() {
  Meeting& barrier = current->block->barrier;
  void* row = barrier.values[barrier.held % 2];
  Release(row);
  Meet(barrier, blockDim.x * blockDim.y);
  Acquire(row);
}

const uint32_t* Exchange(uint32_t value) {
  Meeting& warp = current->block->warps[current->thread / kLanes];
  uint32_t* row = warp.values[warp.held % 2];
  row[current->thread % kLanes] = value;
  Meet(warp, kLanes);
  return row;
}

void Yield() { SwitchTo(host); }

void* SharedMemory(size_t bytes) {
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(current->block->shared, bytes);
  return current->block->shared;
}

}  // namespace emulator
