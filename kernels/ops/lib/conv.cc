#include "kernels/ops/lib/conv.h"

#include <algorithm>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops {
namespace {

using Extent = TransposedConv::Extent;

constexpr int64_t kMaxFlippedTaps = 1 << 20;

Values WithBias(std::initializer_list<Expr> operands, std::optional<Expr> bias) {
  Values inputs = ValuesOf(operands);
  if (bias) inputs.push_back(bias->value());
  return inputs;
}

// Each sum of one of `offsets` and one of `count` terms, which start at `first` and go by `step`.
Dims OuterSum(const Dims& offsets, int64_t first, int64_t step, int64_t count) {
  Dims sums;
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < count; ++i) sums.push_back(offset + first + i * step);
  }
  return sums;
}

// With stride s, output element q * s + p reads only the taps p, p + s, ...: those of its phase, p.
// So the phases are more output channels of an ordinary convolution, whose elements are then
// interleaved. An axis with dilation, or with fewer taps than phases, has one phase, and its input
// is spread out.
class PhasedConv {
 public:
  PhasedConv(const TransposedConv& conv, Expr x, Expr weight, std::optional<Expr> bias)
      : conv_(conv), x_(x), weight_(weight), bias_(bias), kernel_(SpatialSizes(weight)) {
    Dims between = {0, 0};
    for (int axis = 0; axis < rank(); ++axis) {
      const int64_t stride = conv.stride[axis];
      const int64_t phases = conv.dilation[axis] == 1 && stride <= kernel_[axis] ? stride : 1;
      const auto [start, size] = conv.extents[axis];
      phases_.push_back(phases);
      elements_.push_back({start / phases, CeilDiv(start + size, phases) - start / phases});
      between.push_back(stride / phases - 1);
    }
    x_ = x.Wrap(x.builder().Pad(x.value(), Dims(rank() + 2), Dims(rank() + 2), between));
  }

  Expr Lower() const {
    Expr y = Join({});
    if (HasPhases()) {
      Dims shape = {x_.dim(0)};
      for (int axis = 0; axis < rank(); ++axis)
        shape.push_back(elements_[axis].size * phases_[axis]);
      shape.push_back(conv_.group * weight_.dim(1));
      y = y.Reshape(std::move(shape)).MoveAxis(rank() + 1, 1);
    }
    for (int axis = 0; axis < rank(); ++axis) {
      const auto [start, size] = conv_.extents[axis];
      y = y.Slice(2 + axis, start % phases_[axis], size);
    }
    return y;
  }

 private:
  // Neighbouring phases of one axis that have equally many taps.
  struct Run {
    int64_t first, count, taps;
  };

  int rank() const { return static_cast<int>(kernel_.size()); }
  bool HasPhases() const { return Product(phases_) > 1; }

  // For the runs that are chosen on the first axes, and all phases of the others.
  Expr Join(std::vector<Run> runs) const {
    const int axis = static_cast<int>(runs.size());
    if (axis == rank()) return HasPhases() ? Interleave(Convolve(runs), runs) : Convolve(runs);
    const int64_t taps = kernel_[axis] / phases_[axis], longer = kernel_[axis] % phases_[axis];
    Exprs parts;
    runs.emplace_back();
    for (const Run run : {Run{0, longer, taps + 1}, Run{longer, phases_[axis] - longer, taps}}) {
      runs.back() = run;
      if (run.count > 0) parts.push_back(Join(runs));
    }
    return parts.size() == 1 ? parts[0] : Concat(parts, 2 + 2 * axis);
  }

  // From [C,O/group,...] to [group * phases * O/group,C/group,...], with the taps reversed.
  Expr Filters(const std::vector<Run>& runs) const {
    const int64_t inputs = weight_.dim(0) / conv_.group, outputs = weight_.dim(1);
    Dims phases = {0}, taps = {0}, shape = {0, inputs};
    for (int64_t axis = 0, step = Product(kernel_); axis < rank(); ++axis) {
      step /= kernel_[axis];
      const Run& run = runs[axis];
      const int64_t between_taps = phases_[axis] * step;
      phases = OuterSum(phases, run.first * step, step, run.count);
      taps = OuterSum(taps, (run.taps - 1) * between_taps, -between_taps, run.taps);
      shape.push_back(run.taps);
    }
    shape[0] = conv_.group * std::ssize(phases) * outputs;
    std::vector<double> picked;
    for (const int64_t phase : phases) {
      for (const int64_t tap : taps) picked.push_back(static_cast<double>(phase + tap));
    }
    return weight_.Reshape({conv_.group, inputs, outputs, Product(kernel_)})
        .Gather(Vector(x_.builder(), DType::kInt32, picked), 3)
        .Reshape({conv_.group, inputs, outputs, std::ssize(phases), std::ssize(taps)})
        .Transpose({0, 3, 2, 1, 4})
        .Reshape(std::move(shape));
  }

  // The channels are [group][phases][O/group].
  Expr Convolve(const std::vector<Run>& runs) const {
    const Expr filters = Filters(runs);
    Window window{SpatialSizes(filters), Dims(rank(), 1), conv_.dilation};
    for (int axis = 0; axis < rank(); ++axis) {
      const auto [start, size] = elements_[axis];
      window.pad_before.push_back(std::max<int64_t>(window.span(axis) - 1 - start, 0));
      window.pad_after.push_back(std::max<int64_t>(start + size - x_.dim(2 + axis), 0));
    }
    std::optional<Expr> repeated;
    if (bias_) {
      const int64_t channels = filters.dim(0), outputs = weight_.dim(1);
      repeated = bias_->Reshape({conv_.group, 1, outputs})
                     .Broadcast({conv_.group, channels / conv_.group / outputs, outputs})
                     .Reshape({channels});
    }
    Expr y = Conv(x_, filters, repeated, window, conv_.group);
    for (int axis = 0; axis < rank(); ++axis) {
      const auto [start, size] = elements_[axis];
      y = y.Slice(2 + axis, std::max<int64_t>(start - (window.span(axis) - 1), 0), size);
    }
    return y;
  }

  // To [N,elements,phases,elements,phases,...,group,O/group]. Convolutions like their channels
  // last.
  Expr Interleave(Expr y, const std::vector<Run>& runs) const {
    Dims apart = {y.dim(0), conv_.group}, order = {0};
    for (const Run& run : runs) apart.push_back(run.count);
    apart.push_back(weight_.dim(1));
    for (int axis = 0; axis < rank(); ++axis) {
      apart.push_back(elements_[axis].size);
      order.insert(order.end(), {3 + rank() + axis, 2 + axis});
    }
    order.insert(order.end(), {1, 2 + rank()});
    return y.Reshape(std::move(apart)).Transpose(std::move(order));
  }

  const TransposedConv& conv_;
  Expr x_, weight_;
  std::optional<Expr> bias_;
  Dims kernel_, phases_;
  std::vector<Extent> elements_;  // The values of q that the output needs.
};

}  // namespace

absl::Status CheckDivides(std::string_view name, int64_t groups, int64_t channels,
                          std::string_view whose) {
  if (channels == kDynamic || channels % groups == 0) return absl::OkStatus();
  return BadAttribute(name, "must divide the {} {}, got {}", channels, whose, groups);
}

absl::Status CheckChannels(Expr x, Expr weight, std::string_view name, int64_t groups) {
  RETURN_IF_ERROR(CheckDivides(name, groups, x.dim(1), "channels of x"));
  RETURN_IF_ERROR(CheckDivides(name, groups, weight.dim(0), "output channels of weight"));
  const int64_t needed = ProductOrDynamic({weight.dim(1), groups});
  if (MayEqual(x.dim(1), needed)) return absl::OkStatus();
  return BadShape("x has {} channels, but a weight of {} input channels with {}={} needs {}",
                  x.dim(1), weight.dim(1), name, groups, needed);
}

absl::Status CheckBias(std::string_view name, std::optional<Expr> bias, int64_t channels) {
  return bias ? CheckShape(name, *bias, {channels}, "the output channels") : absl::OkStatus();
}

Expr Conv(Expr x, Expr weight, std::optional<Expr> bias, const Window& window, int64_t groups) {
  const Expr y = x.Wrap(x.builder().Conv({WithHeight(window), groups, {.bias = bias.has_value()}},
                                         WithBias({WithHeight(x), WithHeight(weight)}, bias)));
  return window.rank() == 1 ? y.Squeeze({2}) : y;
}

Expr DeformConv(Expr x, Expr weight, Expr offsets, std::optional<Expr> bias, const Window& window,
                int64_t groups, int64_t offset_groups) {
  return x.Wrap(x.builder().DeformConv({window, groups, offset_groups, {.bias = bias.has_value()}},
                                       WithBias({x, weight, offsets}, bias)));
}

absl::Status TransposedConv::CheckWeight(Expr x, Expr weight, int64_t group) {
  RETURN_IF_ERROR(CheckDivides("group", group, x.dim(1), "channels of x"));
  if (!MayEqual(x.dim(1), weight.dim(0))) {
    return BadShape("x has {} channels, but weight {} needs {}", x.dim(1), weight.type(),
                    weight.dim(0));
  }
  if (ProductOrDynamic(SpatialSizes(weight)) > kMaxFlippedTaps) {
    return BadShape("the kernel of weight {} has more than {} taps", weight.type(),
                    kMaxFlippedTaps);
  }
  return absl::OkStatus();
}

Expr TransposedConv::Apply(Expr x, Expr weight, std::optional<Expr> bias) const {
  if (x.rank() > 3) return PhasedConv(*this, x, weight, bias).Lower();
  const TransposedConv planar{{1, stride[0]}, {1, dilation[0]}, group, {{0, 1}, extents[0]}};
  return planar.Apply(WithHeight(x), WithHeight(weight), bias).Squeeze({2});
}

}  // namespace opserve::ops
