#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "hwy/cache_control.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tf_ops/common/op_device.h"

namespace pointnet2 {
namespace {

// Tasks are claimed one at a time, and the caller claims them too. It never waits for a thread that has not
// started, so a busy pool costs parallelism but no time. Such a thread finds nothing left to claim.
class TaskQueue {
 public:
  TaskQueue(int64_t count, const std::function<void(int64_t)>& task)
      : count_(count), task_(task), unfinished_(count) {}

  void Work() {
    // As on TensorFlow's own threads: a result must not depend on which thread computed it.
    const tsl::port::ScopedFlushDenormal flush;
    for (int64_t i = next_++; i < count_; i = next_++) {
      try {
        task_(i);
      } catch (const std::bad_alloc&) {
        out_of_memory_ = true;
      }
      if (--unfinished_ == 0) {
        const std::lock_guard lock(mutex_);
        finished_.notify_one();
      }
    }
  }

  void Wait() {
    // The last task usually ends sooner than a sleeping thread could be woken.
    for (int spin = 0; spin < kSpins && unfinished_ > 0; ++spin) hwy::Pause();
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return unfinished_ == 0; });
    if (out_of_memory_) throw std::bad_alloc();
  }

 private:
  static constexpr int kSpins = 4000;

  const int64_t count_;
  const std::function<void(int64_t)>& task_;
  std::atomic<int64_t> next_ = 0, unfinished_;
  std::atomic<bool> out_of_memory_ = false;
  std::mutex mutex_;
  std::condition_variable finished_;
};

// Waking one of the pool's threads can take longer than a small cloud's tasks. So one helper stays awake for
// a moment after its work, and is handed the next queue directly.
class Standby {
 public:
  // Null if no queue came, or if another helper is waiting.
  std::shared_ptr<TaskQueue> Await() {
    if (!Move(kVacant, kWaiting)) return nullptr;
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (state_ == kWaiting && std::chrono::steady_clock::now() < deadline) hwy::Pause();
    if (Move(kWaiting, kVacant)) return nullptr;
    while (state_ != kGiven) std::this_thread::yield();  // The giver may need this core.
    auto queue = std::move(queue_);
    state_ = kVacant;
    return queue;
  }

  bool Give(const std::shared_ptr<TaskQueue>& queue) {
    if (!Move(kWaiting, kClaimed)) return false;
    queue_ = queue;
    state_ = kGiven;
    return true;
  }

 private:
  static constexpr std::chrono::microseconds kPatience{150};

  enum State { kVacant, kWaiting, kClaimed, kGiven };
  bool Move(State from, State to) { return state_.compare_exchange_strong(from, to); }

  std::atomic<State> state_ = kVacant;
  std::shared_ptr<TaskQueue> queue_;
};

// Never destroyed, because a helper can outlive the program's statics.
Standby& standby = *new Standby;

}  // namespace

void OpCpu::ParallelFor(int64_t count, const std::function<void(int64_t)>& task) const {
  const auto* pool = context_->device()->tensorflow_cpu_worker_threads();
  const auto queue = std::make_shared<TaskQueue>(count, task);
  for (int64_t thread = 1; thread < std::min<int64_t>(pool->num_threads, count); ++thread) {
    if (standby.Give(queue)) continue;
    try {
      pool->workers->Schedule([queue] {
        for (auto next = queue; next; next = standby.Await()) next->Work();
      });
    } catch (const std::bad_alloc&) {
      break;  // Earlier helpers are using `task`, so the work must finish, with fewer of them.
    }
  }
  queue->Work();
  queue->Wait();
}

}  // namespace pointnet2
