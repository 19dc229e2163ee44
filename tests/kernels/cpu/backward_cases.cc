#include "tests/kernels/cpu/backward_cases.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/lib/backward.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using ops::Expr;
using ops::ImageType;
using prim::Pooling;

struct Tap {
  int64_t in_window, in_image;  // Row-major.
};

// For each output pixel, its taps that fall inside the image.
std::vector<std::vector<Tap>> TapsOf(const Window& window, const Dims& image, const Dims& outputs) {
  std::vector<std::vector<Tap>> windows = {{{0, 0}}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    std::vector<std::vector<Tap>> longer;
    for (const std::vector<Tap>& outer : windows) {
      for (int64_t output = 0; output < outputs[axis]; ++output) {
        std::vector<Tap>& taps = longer.emplace_back();
        for (const Tap& tap : outer) {
          for (int64_t t = 0; t < window.size[axis]; ++t) {
            const int64_t at =
                output * window.stride[axis] + t * window.dilation[axis] - window.pad_before[axis];
            if (at < 0 || at >= image[axis]) continue;
            taps.push_back(
                {tap.in_window * window.size[axis] + t, tap.in_image * image[axis] + at});
          }
        }
      }
    }
    windows = std::move(longer);
  }
  return windows;
}

double DivisorOf(const prim::Pool& pool, const Dims& image, const Dims& outputs, int64_t pixel,
                 size_t inside) {
  if (pool.pooling == Pooling::kSumOverDivisor) return static_cast<double>(pool.divisor);
  if (pool.pooling == Pooling::kAverage) return static_cast<double>(inside);
  const Window& w = pool.window;
  int64_t count = 1;
  for (int axis = w.rank() - 1; axis >= 0; pixel /= outputs[axis--]) {
    const int64_t padded = w.pad_before[axis] + image[axis] + w.pad_after[axis];
    count *= std::min(w.size[axis], padded - pixel % outputs[axis] * w.stride[axis]);
  }
  return static_cast<double>(count);
}

Tensor PoolGradient(const prim::Pool& pool, const Tensor& dy, const Tensor& x) {
  const Dims image = ops::SpatialSizes(x.type()), outputs = ops::SpatialSizes(dy.type());
  const auto windows = TapsOf(pool.window, image, outputs);
  const std::vector<double> values = x.ToValues(), gradients = dy.ToValues();
  std::vector<double> dx(values.size());
  for (int64_t i = 0; i < std::ssize(gradients); ++i) {
    const int64_t pixel = i % std::ssize(windows), first = i / std::ssize(windows) * Product(image);
    int64_t best = first + windows[pixel][0].in_image;
    for (const Tap& tap : windows[pixel]) {
      const int64_t at = first + tap.in_image;
      if (!std::isnan(values[best]) && (values[at] > values[best] || std::isnan(values[at])))
        best = at;
      if (pool.pooling == Pooling::kMax) continue;
      dx[at] += gradients[i] / DivisorOf(pool, image, outputs, pixel, windows[pixel].size());
    }
    if (pool.pooling == Pooling::kMax) dx[best] += gradients[i];
  }
  return TensorOf(x.type(), dx);
}

// Few distinct values, so that most windows have a tie.
Tensor TiedTensor(RandomCases& random, const TensorType& type) {
  const bool is_hollow = random.OneIn(4);
  std::vector<double> values(type.element_count());
  for (double& value : values) {
    value = static_cast<double>(random.Between(-2, 1));
    if (random.OneIn(30)) value = NAN;
    if (is_hollow && !random.OneIn(5)) value = -INFINITY;
  }
  return TensorOf(type, values);
}

}  // namespace

ConvGradientCase ConvGradientCase::Draw(RandomCases& random, int rank) {
  ConvGradientCase conv{.dtype = random.OneOf(kFloatDTypes),
                        .batch = random.Between(1, 3),
                        .groups = random.OneIn(3) ? random.Between(2, 3) : 1,
                        .in_channels = random.OneOf(Dims{1, 3, 8, 11}),
                        .out_channels = random.OneOf(Dims{1, 2, 8, 13})};
  Window& window = conv.window;
  for (int axis = 0; axis < rank; ++axis) {
    window.size.push_back(random.Between(1, rank == 3 ? 3 : 4));
    window.stride.push_back(random.OneOf(Dims{1, 1, 2, 2, 3, 5}));
    window.dilation.push_back(random.OneIn(4) ? random.Between(2, 3) : 1);
    const int64_t span = window.span(axis), most = random.OneIn(6) ? span + 2 : span - 1;
    window.pad_before.push_back(random.Between(0, most));
    window.pad_after.push_back(random.Between(0, most));
    const int64_t least = span - window.pad_before[axis] - window.pad_after[axis];
    conv.image.push_back(std::max<int64_t>(least, 1) + random.Between(0, 18 / rank - 2));
  }
  return conv;
}

ConvGradientCase ConvGradientCase::Ordinary(int64_t batch, int64_t in_channels,
                                            int64_t out_channels, Dims image) {
  return {.batch = batch,
          .in_channels = in_channels,
          .out_channels = out_channels,
          .image = std::move(image),
          .window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}};
}

TensorType ConvGradientCase::x_type() const {
  return ImageType(dtype, batch, groups * in_channels, image);
}

TensorType ConvGradientCase::weight_type() const {
  return ImageType(dtype, groups * out_channels, in_channels, window.size);
}

TensorType ConvGradientCase::dy_type() const {
  Dims sizes;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded = window.pad_before[axis] + image[axis] + window.pad_after[axis];
    sizes.push_back((padded - window.span(axis)) / window.stride[axis] + 1);
  }
  return ImageType(dtype, batch, groups * out_channels, sizes);
}

Tensor ConvGradientCase::Expected(Of of, const Tensor& dy, const Tensor& other) const {
  const auto windows = TapsOf(window, image, ops::SpatialSizes(dy.type()));
  const std::vector<double> gradients = dy.ToValues(), factors = other.ToValues();
  const TensorType type = of == Of::kData ? x_type() : weight_type();
  std::vector<double> sums(type.element_count());
  const int64_t filters = groups * out_channels;
  for (int64_t plane = 0; plane < batch * filters; ++plane) {
    const int64_t filter = plane % filters, group = plane / out_channels;
    for (int64_t channel = 0; channel < in_channels; ++channel) {
      const int64_t in_x = (group * in_channels + channel) * Product(image);
      const int64_t in_weight = (filter * in_channels + channel) * Product(window.size);
      const double* gradient = &gradients[plane * windows.size()];
      for (const std::vector<Tap>& taps : windows) {
        for (const Tap& tap : taps) {
          const int64_t x = in_x + tap.in_image, weight = in_weight + tap.in_window;
          sums[of == Of::kData ? x : weight] += *gradient * factors[of == Of::kData ? weight : x];
        }
        ++gradient;
      }
    }
  }
  return TensorOf(type, sums);
}

absl::StatusOr<GraphRun> ConvGradientCase::Run(const Backend& backend, Of of, const Tensor& dy,
                                               const Tensor& other) const {
  TestGraph graph;
  graph.allow_winograd = allow_winograd;
  const Expr first(graph, graph.Feed(dy)), second(graph, graph.Feed(other));
  const Expr gradient = of == Of::kData
                            ? ops::ConvBackwardData(first, second, image, window, groups)
                            : ops::ConvBackwardFilter(first, second, window, groups);
  return RunGraph(backend, graph, {gradient.value()});
}

::testing::AssertionResult ConvGradientCase::Matches(const Backend& backend, Of of,
                                                     std::string_view kernel) const {
  const Tensor dy = RandomTensor(dy_type(), 1);
  const Tensor other = RandomTensor(of == Of::kData ? weight_type() : x_type(), 2);
  const std::string what = fmt::format("{} of {} on {}", of == Of::kData ? "dx" : "dw",
                                       Describe(prim::Conv{window, groups}), x_type());
  const absl::StatusOr<GraphRun> run = Run(backend, of, dy, other);
  if (!run.ok()) return ::testing::AssertionFailure() << what << ": " << run.status();
  const std::string ran = fmt::format(" ({}; kernels: {})", what, fmt::join(run->kernels, "; "));
  const auto is_wanted = [&](const std::string& name) { return name.find(kernel) != name.npos; };
  if (!kernel.empty() && std::ranges::none_of(run->kernels, is_wanted)) {
    return ::testing::AssertionFailure() << "no kernel is named " << kernel << ran;
  }
  const int64_t terms = of == Of::kData ? out_channels * Product(window.size)
                                        : dy.type().WithDim(1, 1).element_count();
  return TensorsMatch(run->outputs[0], Expected(of, dy, other), ToleranceFor(dtype, terms)) << ran;
}

void CheckConvGradients(const Backend& backend, int count) {
  RandomCases random;
  for (int i = 0; i < count; ++i) {
    const auto conv =
        ConvGradientCase::Draw(random, static_cast<int>(random.OneOf(Dims{1, 2, 2, 3})));
    EXPECT_TRUE(conv.Matches(backend, ConvGradientCase::Of::kData));
    EXPECT_TRUE(conv.Matches(backend, ConvGradientCase::Of::kFilter));
  }
}

void CheckPoolGradients(const Backend& backend, int count) {
  RandomCases random;
  for (int i = 0; i < count; ++i) {
    prim::Pool pool{i % 2 == 0 ? Pooling::kMax : static_cast<Pooling>(random.Between(1, 3)),
                    {},
                    random.Between(1, 7)};
    Window& window = pool.window;
    Dims image, outputs;
    const int64_t rank = random.Between(1, 3);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = random.Between(1, 12 / rank), stride = random.Between(1, 4);
      const int64_t before = random.Between(0, size - 1), after = random.Between(0, size - 1);
      image.push_back(std::max<int64_t>(size - before - after, 1) + random.Between(0, 18 / rank));
      const int64_t spare = before + image[axis] + after - size;
      const bool overhangs = spare % stride != 0 && random.OneIn(2) &&
                             CeilDiv(spare, stride) * stride < before + image[axis];
      outputs.push_back(spare / stride + 1 + overhangs);
      window.size.push_back(size);
      window.stride.push_back(stride);
      window.dilation.push_back(1);
      window.pad_before.push_back(before);
      window.pad_after.push_back(after);
    }
    const DType dtype = random.OneOf(kFloatDTypes);
    const int64_t batch = random.Between(1, 2);
    const int64_t channels = random.OneOf(rank == 3 ? Dims{1, 9} : Dims{1, 3, 16, 21, 67});
    const Tensor x = TiedTensor(random, ImageType(dtype, batch, channels, image));
    const Tensor dy = RandomTensor(ImageType(dtype, batch, channels, outputs), i);

    TestGraph graph;
    const Expr first(graph, graph.Feed(dy)), second(graph, graph.Feed(x));
    ASSERT_OK_AND_ASSIGN(
        const GraphRun run,
        RunGraph(backend, graph, {ops::PoolBackward(first, second, pool).value()}));
    EXPECT_TRUE(TensorsMatch(run.outputs[0], PoolGradient(pool, dy, x),
                             ToleranceFor(dtype, Product(window.size))))
        << Describe(pool) << " on " << fmt::to_string(x.type());
  }
}

}  // namespace opserve::testing
