#include "kernels/cuda/self_check/cases.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/ir/attention.h"
#include "kernels/ir/composites.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::cuda {
namespace {

using enum Family;

Epilogue WholeEpilogue() { return {true, true, Program::Unary(Opcode::kRelu6, DType::kFloat32)}; }

Window Square(int64_t taps, int64_t stride, int64_t pad) {
  return {{taps, taps}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
}

// The textbook's formulas in float64, on small values and rows of `size`.
Values SoftmaxOf(const Values& x, size_t size, bool is_logarithm) {
  Values y(x.size());
  for (size_t row = 0; row < x.size(); row += size) {
    double sum = 0;
    for (size_t i = row; i < row + size; ++i) sum += std::exp(x[i]);
    for (size_t i = row; i < row + size; ++i) {
      y[i] = is_logarithm ? x[i] - std::log(sum) : std::exp(x[i]) / sum;
    }
  }
  return y;
}

// The means and the inverse deviations follow the result.
Values LayerNormOf(const Values& x, const Values& scale, const Values& bias, double epsilon) {
  const size_t size = scale.size(), rows = x.size() / size;
  Values results(x.size() + 2 * rows);
  for (size_t row = 0; row < rows; ++row) {
    const double* values = &x[row * size];
    double mean = 0, variance = 0;
    for (size_t i = 0; i < size; ++i) mean += values[i] / size;
    for (size_t i = 0; i < size; ++i) variance += std::pow(values[i] - mean, 2) / size;
    const double inverse = 1 / std::sqrt(variance + epsilon);
    for (size_t i = 0; i < size; ++i) {
      results[row * size + i] = (values[i] - mean) * inverse * scale[i] + bias[i];
    }
    results[x.size() + row] = mean;
    results[x.size() + rows + row] = inverse;
  }
  return results;
}

Values RmsNormOf(Values x, const Values& scale, double epsilon) {
  const size_t size = scale.size();
  for (size_t row = 0; row < x.size(); row += size) {
    double mean_square = 0;
    for (size_t i = 0; i < size; ++i) mean_square += x[row + i] * x[row + i] / size;
    for (size_t i = 0; i < size; ++i) x[row + i] *= scale[i] / std::sqrt(mean_square + epsilon);
  }
  return x;
}

// Of row-major matrices with that many terms. The products are added to `sums`.
Values ProductOf(const Values& a, const Values& b, size_t terms, Values sums) {
  const size_t columns = b.size() / terms;
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t term = 0; term < terms; ++term)
      sums[i] += a[i / columns * terms + term] * b[term * columns + i % columns];
  }
  return sums;
}

// Calls `visit(pixel of y, tap, pixel of x)` for each tap of a 2-D window that falls inside x.
void ForEachTap(const Window& window, const Layout& x, const Layout& y, const auto& visit) {
  for (int64_t pixel = 0; pixel < y.dim(2) * y.dim(3); ++pixel) {
    for (int64_t tap = 0; tap < Product(window.size); ++tap) {
      const int64_t row =
          pixel / y.dim(3) * window.stride[0] + tap / window.size[1] - window.pad_before[0];
      const int64_t column =
          pixel % y.dim(3) * window.stride[1] + tap % window.size[1] - window.pad_before[1];
      if (row < 0 || row >= x.dim(2) || column < 0 || column >= x.dim(3)) continue;
      visit(pixel, tap, row * x.dim(3) + column);
    }
  }
}

// Of x or else of the weight, in one group. `other` holds the other of the two.
Values ConvGradientOf(bool is_of_x, const Window& window, const Layout& x, const Layout& y,
                      const Values& dy, const Values& other) {
  const int64_t channels = x.dim(1), filters = y.dim(1), taps = Product(window.size);
  Values sums(is_of_x ? x.element_count() : filters * channels * taps);
  ForEachTap(window, x, y, [&](int64_t out, int64_t tap, int64_t in) {
    for (int64_t plane = 0; plane < y.dim(0) * filters; ++plane) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t in_x = (plane / filters * channels + channel) * x.dim(2) * x.dim(3) + in;
        const int64_t in_weight = (plane % filters * channels + channel) * taps + tap;
        sums[is_of_x ? in_x : in_weight] +=
            dy[plane * y.dim(2) * y.dim(3) + out] * other[is_of_x ? in_weight : in_x];
      }
    }
  });
  return sums;
}

// Of one image.
Values MaxPoolGradientOf(const Window& window, const Layout& x, const Layout& y, const Values& dy,
                         const Values& input) {
  Dims winners(dy.size(), -1);
  ForEachTap(window, x, y, [&](int64_t out, int64_t, int64_t in) {
    for (int64_t channel = 0; channel < x.dim(1); ++channel) {
      int64_t& winner = winners[channel * y.dim(2) * y.dim(3) + out];
      const int64_t rival = channel * x.dim(2) * x.dim(3) + in;
      if (winner < 0 || input[rival] > input[winner]) winner = rival;
    }
  });
  Values dx(input.size());
  for (size_t i = 0; i < dy.size(); ++i) dx[winners[i]] += dy[i];
  return dx;
}

// The cases of one float dtype.
class Writer {
 public:
  Writer(DType dtype, std::vector<Case>& cases) : dtype_(dtype), cases_(cases) {}

  void AddCopies() {
    const prim::Map copy{Program::Copy(dtype_, dtype_)};
    Add(kCopy, copy, {{{dtype_, {5, 67}}, {70, 1}}}, Plain({5, 67}));
    Add(kCopy, prim::Concat{1}, {Plain({3, 16}), Plain({3, 5})}, Plain({3, 21}));
    Add(kTranspose, copy, {ChannelsLast({2, 35, 5, 7})}, Plain({2, 35, 5, 7}));
    Add(kPad, prim::Pad{{1, 2}, {0, 3}, {1, 0}}, {Plain({3, 19})}, Plain({6, 24}));
    Add(kGather, prim::Gather{0}, {Plain({7, 19}), Indices({4})}, Plain({4, 19})).inputs[1] = {
        6, -2, 0, 6};
  }

  void AddPrograms() {
    using enum Opcode;
    // mask ? tanh(x * y) + x : 0, where x has to wait in a slot.
    const Program masked{{{kInput, dtype_, 0},
                          {kInput, dtype_, 1},
                          {kMul, dtype_, 0, 1},
                          {kTanh, dtype_, 2},
                          {kAdd, dtype_, 3, 0},
                          {kInput, DType::kBool, 2},
                          {kCast, dtype_, 5},
                          {kConstant, dtype_},
                          {kSelect, dtype_, 6, 4, 7}}};
    const Layout mask = Layout::RowMajor({DType::kBool, {9, 131}});
    for (const Family family : {kFloatMap, kGeneralMap}) {
      Add(family, prim::Map{masked}, {Plain({9, 131}), Plain({1, 131}), mask}, Plain({9, 131}));
    }
    // Every other generated kernel is checked when it is compiled.
    if (dtype_ == DType::kFloat16) {
      Add(kGenerated, prim::Map{masked},
          {Plain({8, 131}), Plain({1, 131}), Layout::RowMajor(mask.WithDim(0, 8))},
          Plain({8, 131}));
    }
    const Program squares{{{kInput, DType::kInt64}, {kMul, DType::kInt64}, {kCast, dtype_, 1}}};
    Add(kGeneralMap, prim::Map{squares}, {Indices({67})}, Plain({67}));

    const Program magnitude{{{kInput, dtype_}, {kAbs, dtype_}}};
    for (const Family family : {kFloatReduce, kGeneralReduce}) {
      const auto add = [&](prim::Reduction reduction, int axis, const Dims& domain) {
        const Layout x = Plain(domain);
        Add(family, prim::Reduce{reduction, {axis}, domain, magnitude}, {x},
            Layout::RowMajor(x.WithDim(axis, 1)));
      };
      add(prim::Reduction::kMean, 1, {5, 67});
      add(prim::Reduction::kMax, 0, {13, 37});
      add(prim::Reduction::kSum, 1, {1, 8301});  // In two stages.
    }
  }

  void AddPools() {
    using enum prim::Pooling;
    Add(kHalvingPool, prim::Pool{kMax, Square(3, 2, 1)}, {Plain({1, 3, 9, 16})},
        Plain({1, 3, 5, 8}));
    Add(kHalvingPool, prim::Pool{kMax, Square(2, 2, 0)}, {Plain({1, 3, 6, 16})},
        Plain({1, 3, 3, 8}));
    Add(kPool, prim::Pool{kAverage, Square(3, 1, 1)}, {Plain({1, 3, 5, 7})}, Plain({1, 3, 5, 7}));
    Add(kPool, prim::Pool{kMax, Square(3, 2, 1)}, {ChannelsLast({1, 16, 5, 7})},
        ChannelsLast({1, 16, 3, 4}));
  }

  void AddOrdered() {
    Add(kSort, prim::TopK{.largest = true}, {Plain({2, 75})}, Indices({2, 9}));
    Add(kScatter, prim::Scatter{prim::Reduction::kSum},
        {Plain({6, 19}), Indices({5}), Plain({5, 19})}, Plain({6, 19}))
        .inputs[1] = {5, 0, 5, 2, 5};
    Add(kCumSum, prim::CumSum{1}, {Plain({2, 75})}, Plain({2, 75}));
    if (dtype_ != DType::kFloat32) return;
    Add(kSuppress, prim::Suppress{}, {Plain({1, 40, 4}), Plain({1, 2, 40}), Plain({2})},
        Indices({1, 2, 12}))
        .inputs[2] = {0.25, 0};
  }

  // With several rows to a warp, with vectors, and with a block to a row.
  void AddRows() {
    constexpr double kEpsilon = 1e-5;
    for (const int64_t size : {5, 72, 301}) {
      const Layout x = Plain({3, size}), vector = Plain({size});
      const bool is_logarithm = size > 5;
      const std::string name(is_logarithm ? composites::kLogSoftmax : composites::kSoftmax);
      Case& softmax = Add(kRows, prim::Composite{name, {-1}}, {x}, x);
      softmax.expected = SoftmaxOf(softmax.inputs[0], size, is_logarithm);

      Case& norm = Add(kRows, prim::Composite{std::string(composites::kLayerNorm), {-1, kEpsilon}},
                       {x, vector, vector}, x);
      norm.request.extra_outputs.assign(2, Layout::RowMajor({DType::kFloat32, {3, 1}}));
      norm.expected = LayerNormOf(norm.inputs[0], norm.inputs[1], norm.inputs[2], kEpsilon);
      Case& rms = Add(kRows, prim::Composite{std::string(composites::kRmsNorm), {-1, kEpsilon}},
                      {x, vector}, x);
      rms.expected = RmsNormOf(rms.inputs[0], rms.inputs[1], kEpsilon);
    }
  }

  // With a mask that is added.
  void AddAttention() {
    constexpr int64_t kQueries = 21, kKeys = 75, kDepth = 24, kWidth = 19;
    using enum Opcode;
    const Program add{{{kInput, dtype_, 0}, {kInput, dtype_, 1}, {kAdd, dtype_, 0, 1}}};
    const composites::Attention attention{.of_scores = {{{kQueries, kKeys}, add}},
                                          .weights_shape = {kQueries, kKeys}};
    Case& added =
        Add(kAttention, attention.ToComposite({}),
            {Plain({kQueries, kDepth}), Layout::InOrder({dtype_, {kDepth, kKeys}}, {1, 0}),
             Plain({kKeys, kWidth}), Plain({kQueries, kKeys})},
            Plain({kQueries, kWidth}));
    const Values scores = ProductOf(added.inputs[0], added.inputs[1], kDepth, added.inputs[3]);
    added.expected = ProductOf(SoftmaxOf(scores, kKeys, /*is_logarithm=*/false), added.inputs[2],
                               kKeys, Values(kQueries * kWidth));
    AlsoInTf32();
  }

  // Those that only 16-bit floats have, and one of int8.
  void AddNarrowProducts() {
    const Layout a = Plain({13, 48}), b = Layout::InOrder({dtype_, {48, 24}}, {1, 0}),
                 y = Plain({13, 24}), bias = Plain({24});
    const Epilogue gelu{.bias = true, .activation = Program::Unary(Opcode::kGelu, DType::kFloat32)};
    Add(kCublasGelu, prim::MatMul{gelu}, {a, b, bias}, y).inputs[0][0] = NAN;
    const auto as = [](DType dtype, Layout layout) {
      layout.dtype = dtype;
      return layout;
    };
    Add(kCublasNarrow, prim::MatMul{{.bias = true}}, {a, b, as(DType::kFloat32, bias)},
        as(DType::kFloat32, y));
    Add(kCublasNarrow, prim::MatMul{}, {as(DType::kInt8, a), as(DType::kInt8, b)},
        as(DType::kInt32, y));
  }

  // 16-bit layers are computed in float32. The GRU takes two passes a step.
  void AddRecurrences() {
    if (dtype_ != DType::kFloat32) return;
    using Cell = Recurrence::Cell;
    using enum Recurrence::Input;
    constexpr int64_t kUnits = 13;
    for (const Cell cell : {Cell::kGru, Cell::kLstm}) {
      Recurrence recurrence{
          .cell = cell,
          .direction = Recurrence::Direction::kBidirectional,
          .inputs = 1U << kProducts | 1U << kWeights | 1U << kHidden | 1U << kLengths};
      for (auto& activations : recurrence.activations) {
        activations[0].kind = GateActivation::Kind::kSigmoid;
      }
      const int64_t columns = recurrence.gates() * kUnits;
      const Layout state = Plain({2, 2, kUnits});
      Case& added = Add(kRecurrent, composites::ToComposite(recurrence),
                        {Plain({3, 2, 2, columns}), Plain({2, columns, kUnits}), state,
                         Layout::RowMajor({DType::kInt32, {2}})},
                        Plain({3, 2, 2, kUnits}));
      added.inputs.back() = {3, 2};
      added.request.extra_outputs.assign(cell == Cell::kLstm ? 2 : 1, state);
    }
  }

  void AddRandom() {
    if (dtype_ != DType::kFloat32) return;
    const auto words = [](int64_t count) { return Layout::RowMajor({DType::kUint32, {count}}); };
    // The counter carries into its third word.
    Add(kRandom, prim::RandomBits{}, {words(prim::RandomBits::kKeyWords)}, words(1031))
        .inputs[0] = {7, 9, UINT32_MAX - 5, UINT32_MAX, 3, 0};
  }

  void AddSpecial() {
    if (dtype_ != DType::kFloat32) return;
    const Layout x = Layout::RowMajor({DType::kFloat64, {3}});
    const Values operands[] = {{0.75, 4, 31}, {1.5, 6, 29}, {0.25, 0.5, 0.625}};
    for (size_t i = 0; i < kSpecialFunctionNames.size(); ++i) {
      const auto function = static_cast<SpecialFunction>(i);
      const int count = OperandCount(function);
      Add(kSpecial, prim::Special{function}, std::vector(count, x), x)
          .inputs.assign(operands, operands + count);
    }
  }

  void AddConvolutions() {
    const bool is_half = dtype_ == DType::kFloat16;
    AddConv(kFewChannelConv, Plain({1, 3, 9, 13}), is_half ? 2 : 9);
    if (is_half) AddConv(kTensorCoreConv, Plain({1, 3, 9, 13}), 19);
    AddConv(kDepthwiseConv, Plain({1, 3, 9, 13}), 3, /*groups=*/3);
    AddConv(kDepthwiseConv, ChannelsLast({1, 8, 9, 5}), 8, /*groups=*/8);
    AddConv(kCudnn, Plain({2, 16, 7, 5}), 16);
    AddConv(kCudnn, Plain({2, 16, 7, 5}), 16, /*groups=*/1, Epilogue{});
    // Most of a ResNet's layers.
    Add(kCudnn, prim::Conv{Square(1, 2, 0), 1, {.bias = true}},
        {Plain({2, 32, 7, 5}), Plain({16, 32, 1, 1}), Plain({16})}, Plain({2, 16, 4, 3}));
    AlsoInTf32();
    AddConv(kDirectConv, Plain({1, 6, 7, 5}), 4, /*groups=*/2);
    for (const int64_t channels : {3, 4}) {
      Add(kDeformConv, prim::DeformConv{Square(3, 1, 1)},
          {Plain({1, channels, 7, 5}), Plain({5, channels, 3, 3}), Plain({1, 27, 7, 5})},
          Plain({1, 5, 7, 5}));
    }
  }

  void AddGradients() {
    const Layout x = Plain({1, 16, 7, 5}), weight = Plain({8, 16, 3, 3});
    composites::Backward backward{.window = Square(3, 2, 1), .input_sizes = {7, 5}};
    for (const bool is_of_x : {true, false}) {
      const Layout y = Plain({1, 8, 4, 3});
      backward.name = is_of_x ? composites::kConvBackwardData : composites::kConvBackwardFilter;
      Case& conv =
          Add(kCudnn, backward.ToComposite(), {y, is_of_x ? weight : x}, is_of_x ? x : weight);
      conv.expected =
          ConvGradientOf(is_of_x, backward.window, x, y, conv.inputs[0], conv.inputs[1]);
    }
    const Layout y = Plain({1, 16, 4, 3});
    backward.name = composites::kPoolBackward;
    Case& pool = Add(kPool, backward.ToComposite(), {y, x}, x);
    pool.expected = MaxPoolGradientOf(backward.window, x, y, pool.inputs[0], pool.inputs[1]);
  }

  void AddProducts() {
    const Layout y = Plain({3, 13, 24}), by_rows = Layout::InOrder(y, {1, 0, 2});
    const Layout keys = Layout::InOrder({dtype_, {3, 40, 24}}, {2, 0, 1});
    for (const Family family : {kCublas, kTiledMatMul}) {
      // A layer, a layer before attention, and attention's scores.
      Add(family, prim::MatMul{WholeEpilogue()},
          {Plain({3, 13, 40}), Plain({1, 40, 24}), Plain({24}), y}, y);
      Add(family, prim::MatMul{{.bias = true}},
          {Plain({3, 13, 40}), Plain({1, 40, 24}), Plain({24})}, by_rows);
      if (family == kCublas) AlsoInTf32();
      Add(family, prim::MatMul{}, {Plain({3, 13, 40}), keys}, y);
    }
  }

 private:
  Layout Plain(Dims shape) const { return Layout::RowMajor({dtype_, std::move(shape)}); }
  Layout ChannelsLast(Dims shape) const { return Layout::ChannelsLast({dtype_, std::move(shape)}); }
  static Layout Indices(Dims shape) { return Layout::RowMajor({DType::kInt64, std::move(shape)}); }

  void AddConv(Family family, const Layout& x, int64_t filters, int64_t groups = 1,
               const Epilogue& epilogue = WholeEpilogue()) {
    const Layout y = Layout::RowMajor(x.WithDim(1, filters));
    std::vector inputs = {x, Plain({filters, x.dim(1) / groups, 3, 3})};
    if (epilogue.bias) inputs.push_back(Plain({filters}));
    if (epilogue.residual) inputs.push_back(y);
    Add(family, prim::Conv{Square(3, 1, 1), groups, epilogue}, inputs, y);
  }

  // Repeats the last case.
  void AlsoInTf32() {
    if (dtype_ == DType::kFloat32)
      cases_.emplace_back(Case(cases_.back())).request.allow_tf32 = true;
  }

  Case& Add(Family family, Primitive primitive, const std::vector<Layout>& inputs, Layout output) {
    Case& added =
        cases_.emplace_back(family, KernelRequest{std::move(primitive), inputs, std::move(output),
                                                  std::vector<bool>(inputs.size())});
    for (const Layout& input : inputs) added.inputs.push_back(DrawValues(input, random_));
    return added;
  }

  const DType dtype_;
  std::vector<Case>& cases_;
  std::mt19937 random_;
};

}  // namespace

std::vector<Case> SelfCheckCases() {
  std::vector<Case> cases;
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    Writer writer(dtype, cases);
    writer.AddCopies();
    writer.AddPrograms();
    writer.AddPools();
    writer.AddOrdered();
    writer.AddRows();
    writer.AddRecurrences();
    writer.AddRandom();
    writer.AddSpecial();
    writer.AddConvolutions();
    writer.AddGradients();
    writer.AddProducts();
    writer.AddAttention();
    if (dtype == DType::kFloat16) writer.AddNarrowProducts();
  }
  std::ranges::stable_sort(cases, {}, &Case::family);
  return cases;
}

}  // namespace opserve::cuda
