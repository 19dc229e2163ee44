#include "kernels/cuda/launch.h"
#include "kernels/cuda/ordered/kernels.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 256;

struct Box {
  float top, left, bottom, right, area;
};

// A corner that is NaN makes the area NaN. Products are never fused into the sums that follow, so
// an overlap right at the threshold is judged as on the CPU.
__device__ Box BoxAt(const float* corners) {
  const float y0 = corners[0], x0 = corners[1], y1 = corners[2], x1 = corners[3];
  return {fminf(y0, y1), fminf(x0, x1), fmaxf(y0, y1), fmaxf(x0, x1),
          __fmul_rn(fabsf(y1 - y0), fabsf(x1 - x0))};
}

__device__ float IntersectionOverUnion(const Box& a, const Box& b) {
  const float height = fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top);
  const float width = fminf(a.right, b.right) - fmaxf(a.left, b.left);
  const float intersection = __fmul_rn(fmaxf(height, 0), fmaxf(width, 0));
  return intersection / (a.area + b.area - intersection);
}

struct Candidate {
  Box box;
  bool is_alive;
};

// A block per row of scores takes its candidates a thread each, best first. They are tested against
// the boxes kept so far all at once, and then against each other in turn.
__global__ void __launch_bounds__(kThreads)
    SuppressKernel(const __grid_constant__ SuppressArgs args) {
  const float* boxes = args.boxes + blockIdx.x / args.classes * args.size * 4;
  const float* scores = args.scores + blockIdx.x * args.size;
  const int64_t* order = args.order + blockIdx.x * args.size;
  int64_t* kept = args.output + blockIdx.x * args.k;
  const float max_overlap = args.thresholds[0], min_score = args.thresholds[1];
  Candidate* candidates = DynamicShared<Candidate>();

  uint32_t count = 0;
  for (uint32_t first = 0; first < args.size && count < args.k; first += kThreads) {
    if (scores[order[first]] <= min_score) break;  // Not for NaN, which comes first.
    const bool exists = first + threadIdx.x < args.size;
    const int64_t position = exists ? order[first + threadIdx.x] : 0;
    const Box box = BoxAt(boxes + 4 * position);
    const auto overlaps = [&](const Box& other) {
      return IntersectionOverUnion(box, other) > max_overlap;
    };
    bool is_alive = exists && scores[position] > min_score;
    for (uint32_t i = 0; i < count && is_alive; ++i)
      is_alive = !overlaps(BoxAt(boxes + 4 * kept[i]));
    candidates[threadIdx.x] = {box, is_alive};
    __syncthreads();

    for (uint32_t turn = 0; turn < kThreads && count < args.k; ++turn) {
      if (!candidates[turn].is_alive) continue;
      if (threadIdx.x == turn) kept[count] = position;
      if (threadIdx.x > turn && overlaps(candidates[turn].box))
        candidates[threadIdx.x].is_alive = false;
      ++count;
      __syncthreads();
    }
    __syncthreads();  // Slower threads may still be passing over the last candidates.
  }
  for (uint32_t i = count + threadIdx.x; i < args.k; i += kThreads) kept[i] = -1;
}

}  // namespace

cudaError_t LaunchSuppress(const SuppressArgs& args, cudaStream_t stream) {
  return Launch(
      SuppressKernel,
      {{int64_t{args.batch} * args.classes}, {kThreads}, kThreads * sizeof(Candidate), stream},
      args);
}

}  // namespace opserve::cuda
