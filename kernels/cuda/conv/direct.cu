#include "kernels/cuda/conv/kernels.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"

namespace opserve::cuda {
namespace {

constexpr int kThreads = 128;

template <typename T>
__global__ void __launch_bounds__(kThreads)
    DirectConvKernel(const ConvProblem p, uint32_t count, const T* x, const T* weight,
                     const EpilogueArgs epilogue, T* y) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= count) return;
  int rest = index;
  const auto take = [&rest](int size) {
    const int position = rest % size;
    rest /= size;
    return position;
  };
  const int column = take(p.width.out), row = take(p.height.out), plane = take(p.depth.out);
  const int filter = take(p.filters), group_channels = p.channels / p.groups;
  x += rest * p.x.n + filter / (p.filters / p.groups) * group_channels * p.x.c;
  weight += filter * p.weight.n;

  Accumulator<T> sum = 0;
  for (int kd = 0; kd < p.depth.taps; ++kd) {
    const auto d = p.depth.PixelAt<int64_t>(plane, kd);
    for (int kh = 0; kh < p.height.taps; ++kh) {
      const auto h = p.height.PixelAt<int64_t>(row, kh);
      for (int kw = 0; kw < p.width.taps; ++kw) {
        const auto w = p.width.PixelAt<int64_t>(column, kw);
        // Padding is zeros that are multiplied, since a weight may be infinite.
        const bool inside = p.depth.Holds(d) && p.height.Holds(h) && p.width.Holds(w);
        const T* pixel = inside ? x + (d * p.x.d + h * p.x.h + w * p.x.w) : nullptr;
        const T* tap = weight + (kd * p.weight.d + kh * p.weight.h + kw * p.weight.w);
        for (int c = 0; c < group_channels; ++c) {
          sum += (inside ? Widen(pixel[c * p.x.c]) : 0) * Widen(tap[c * p.weight.c]);
        }
      }
    }
  }
  const int offset = rest * p.y.n + filter * p.y.c + plane * p.y.d + row * p.y.h + column * p.y.w;
  Finish(sum + BiasOf<T>(epilogue, filter), epilogue, offset, y);
}

}  // namespace

cudaError_t LaunchDirectConv(const ConvProblem& p, const ConvArgs& args, cudaStream_t stream) {
  const int count = p.batch * p.filters * p.depth.out * p.height.out * p.width.out;
  return VisitFloat(p.dtype, [&]<typename T>(std::type_identity<T>) {
    return Launch(DirectConvKernel<T>, {{BlocksFor(count, kThreads)}, {kThreads}, 0, stream}, p,
                  count, static_cast<const T*>(args.x), static_cast<const T*>(args.weight),
                  args.epilogue, static_cast<T*>(args.y));
  });
}

}  // namespace opserve::cuda
