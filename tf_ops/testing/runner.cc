// Runs kernels with no TensorFlow, on a GPU or on the emulator. benchmarks/cuda/runner.py drives it.
//
// Standard input holds requests: a line with the fields of Request, then the bytes of each input. The answer
// to each is the median time in milliseconds as a float, then the bytes of each output.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "tf_ops/testing/textbook.h"

namespace pointnet2 {
namespace {

[[noreturn]] void Die(const std::string& message) {
  std::cerr << "error: " << message << std::endl;
  std::_Exit(1);
}

void Check(cudaError_t error) {
  if (error != cudaSuccess) Die(cudaGetErrorString(error));
}

struct Request {
  std::string name, op, mode;
  int repeats;         // timed runs
  size_t offset;       // bytes by which every array is misaligned
  size_t answer_tail;  // the most bytes to send back, from the end of each output
  float radius;
  int32_t batch, points, width, rows, k;
  size_t input_bytes[4], output_bytes[2];
};

bool Read(Request& request) {
  std::cin >> request.name >> request.op >> request.mode >> request.repeats >> request.offset >>
      request.answer_tail >> request.radius >> request.batch >> request.points >> request.width >>
      request.rows >> request.k;
  for (size_t& bytes : request.input_bytes) std::cin >> bytes;
  for (size_t& bytes : request.output_bytes) std::cin >> bytes;
  return std::cin.get() == '\n';
}

// An allocation of its own, of exactly its size, so that sanitizers see any overrun. Null if empty.
class Array {
 public:
  explicit Array(size_t bytes, size_t offset = 0) : bytes_(bytes), offset_(bytes ? offset : 0) {
    void* memory = nullptr;
    if (bytes) Check(cudaMalloc(&memory, offset + bytes));
    memory_.reset(static_cast<char*>(memory));
  }

  size_t bytes() const { return bytes_; }
  template <typename T = char>
  T* data() const {
    return reinterpret_cast<T*>(memory_.get() + offset_);
  }

 private:
  struct Free {
    void operator()(char* memory) const { Check(cudaFree(memory)); }
  };
  size_t bytes_, offset_;
  std::unique_ptr<char, Free> memory_;
};

class RunnerGpu final : public Gpu {
 public:
  RunnerGpu(cudaStream_t stream, const std::string& mode) : stream_(stream), mode_(mode) {}
  void* stream() const override { return stream_; }
  bool deterministic() const override { return mode_ == "deterministic" || mode_ == "starved"; }
  void Fail(const char* message) const override { Die(message); }

  void* Scratch(int64_t bytes) const override {
    if (mode_ == "starved") return nullptr;
    if (next_scratch_ == scratch_.size()) scratch_.emplace_back(bytes);
    return scratch_[next_scratch_++].data();
  }
  // A repeat asks for the same sizes, and gets the same memory, as it would from TensorFlow's pool.
  void Rewind() { next_scratch_ = 0; }

 private:
  cudaStream_t stream_;
  std::string mode_;
  mutable std::vector<Array> scratch_;
  mutable size_t next_scratch_ = 0;
};

using Arrays = std::vector<Array>;

template <typename Device>
void Dispatch(const Device& device, const Request& request, const Arrays& in, const Arrays& out) {
  const std::string& op = request.op;
  const Clouds clouds{in[0].data<float>(), in[1].data<int32_t>(), request.batch, request.points,
                      request.width};
  const Search search{clouds, in[2].data<float>(), request.rows, request.k, out[0].data<int32_t>()};
  if (op == "sample") return Run(device, FarthestPointSample{clouds, request.rows, out[0].data<int32_t>()});
  if (op == "ball") return Run(device, BallQuery{search, request.radius, out[1].data<int32_t>()});
  if (op == "nearest") return Run(device, NearestNeighbors{search, out[1].data<float>()});

  const Stencil stencil{in[0].data<int32_t>(), in[1].data<float>(), request.batch, request.rows, request.k,
                        request.points,        request.width};
  const float *points = in[2].data<float>(), *grad = in[3].data<float>();
  float* result = out[0].data<float>();
  if (op == "gather") return Run(device, Interpolate{stencil, points, result});
  if (op == "scatter") return Run(device, InterpolatePointsGrad{stencil, grad, result});
  if (op == "dot") return Run(device, InterpolateWeightGrad{stencil, points, grad, result});
  Die("no op is called " + op);
}

void RunOnce(RunnerGpu& gpu, const Request& request, const Arrays& in, const Arrays& out) {
  gpu.Rewind();
  if (request.op == "copy") {
    return Check(cudaMemcpyAsync(out[0].data(), out[1].data(), out[0].bytes(), cudaMemcpyDefault,
                                 static_cast<cudaStream_t>(gpu.stream())));
  }
  if (request.mode == "textbook") return Dispatch(Textbook{gpu}, request, in, out);
  Dispatch(gpu, request, in, out);
}

template <typename Work>
float MedianMilliseconds(cudaStream_t stream, int repeats, Work work) {
  if (repeats == 0) return 0;
  int cache_bytes;
  Check(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, 0));
  // Writing this empties the cache, and keeps the device busy while the host enqueues the work.
  const Array eraser(4 * size_t(cache_bytes));
  cudaEvent_t start, end;
  Check(cudaEventCreate(&start));
  Check(cudaEventCreate(&end));
  std::vector<float> times(repeats);
  for (float& time : times) {
    Check(cudaMemsetAsync(eraser.data(), 1, eraser.bytes(), stream));
    Check(cudaEventRecord(start, stream));
    work();
    Check(cudaEventRecord(end, stream));
    Check(cudaStreamSynchronize(stream));
    Check(cudaEventElapsedTime(&time, start, end));
  }
  Check(cudaEventDestroy(start));
  Check(cudaEventDestroy(end));
  std::sort(times.begin(), times.end());
  return times[repeats / 2];
}

void Copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (bytes) Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  Check(cudaStreamSynchronize(stream));
}

void Serve(const Request& request, cudaStream_t stream) {
  std::cerr << "case " << request.name << std::endl;  // so that a sanitizer's report follows its cause
  Arrays in, out;
  std::vector<char> host;
  for (const size_t bytes : request.input_bytes) {
    host.resize(bytes);
    if (!std::cin.read(host.data(), bytes)) Die("the input ends early");
    Copy(in.emplace_back(bytes, request.offset).data(), host.data(), bytes, stream);
  }
  for (const size_t bytes : request.output_bytes) {
    // What is left unwritten reads as NaN or -1.
    const Array& array = out.emplace_back(bytes, request.offset);
    if (bytes) Check(cudaMemsetAsync(array.data(), 0xff, bytes, stream));
  }
  RunnerGpu gpu(stream, request.mode);
  const auto work = [&] { RunOnce(gpu, request, in, out); };
  work();
  const float milliseconds = MedianMilliseconds(stream, request.repeats, work);
  std::cout.write(reinterpret_cast<const char*>(&milliseconds), sizeof(milliseconds));
  for (const Array& array : out) {
    host.resize(std::min(array.bytes(), request.answer_tail));
    Copy(host.data(), array.data() + (array.bytes() - host.size()), host.size(), stream);
    std::cout.write(host.data(), host.size());
  }
}

}  // namespace
}  // namespace pointnet2

int main() {
  cudaStream_t stream;
  pointnet2::Check(cudaStreamCreate(&stream));
  for (pointnet2::Request request; pointnet2::Read(request);) pointnet2::Serve(request, stream);
}
