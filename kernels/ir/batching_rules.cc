#include "kernels/ir/batching_rules.h"

#include <algorithm>

namespace opserve {
namespace {

Dims Prepend(int64_t first, Dims rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Dims ShiftAxes(Dims axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

// The first two axes as one.
Dims Folded(const Dims& stacked) {
  return Prepend(stacked[0] * stacked[1], {stacked.begin() + 2, stacked.end()});
}

class Rules {
 public:
  using Result = std::optional<Value>;

  Rules(Builder& builder, const Node& node, std::span<const Batched> inputs, int64_t count)
      : b_(builder),
        node_(node),
        inputs_(inputs),
        count_(count),
        type_(Stacked(node.type, count)) {}

  Result operator()(const prim::Input&) { return std::nullopt; }
  Result operator()(const prim::Constant&) { return std::nullopt; }

  Result operator()(const prim::Result&) { return std::nullopt; }
  Result operator()(const prim::Reshape&) { return b_.Reshape(x(), type_.shape); }
  Result operator()(const prim::Broadcast&) { return b_.Broadcast(x(), type_.shape); }
  Result operator()(const prim::Transpose& transpose) {
    return b_.Transpose(x(), Prepend(0, ShiftAxes(transpose.permutation)));
  }
  Result operator()(const prim::Slice& slice) {
    return b_.Slice(x(), slice.axis + 1, slice.start, node_.type.dim(slice.axis), slice.step);
  }
  Result operator()(const prim::BitCast&) { return OnStacks(); }

  // Broadcasting shares the inputs that are not mapped.
  Result operator()(const prim::Map& map) {
    if (!CanStayFolded()) return b_.Map(map.program, node_.inputs);
    Values inputs;
    inputs.reserve(inputs_.size());
    for (const auto& [value, is_mapped] : inputs_) {
      inputs.push_back(is_mapped ? b_.Reshape(value, Folded(b_.type(value).shape)) : value);
    }
    return b_.Reshape(b_.Map(map.program, std::move(inputs)), type_.shape);
  }
  Result operator()(const prim::MatMul& product) {
    if (product.epilogue.bias && inputs_[2].is_mapped) return std::nullopt;
    Values inputs = node_.inputs;
    for (const int side : {0, 1}) inputs[side] = b_.ExpandRank(inputs[side], type_.rank());
    return b_.Add(product, std::move(inputs), type_);
  }

  Result operator()(const prim::Reduce& reduce) {
    return b_.Reduce(reduce.reduction, x(), ShiftAxes(reduce.axes));
  }

  Result operator()(const prim::Conv&) { return FoldIntoBatch({0}); }
  Result operator()(const prim::DeformConv&) { return FoldIntoBatch({0, 2}); }
  Result operator()(const prim::Pool&) { return FoldIntoBatch({0}); }

  Result operator()(const prim::Pad& pad) {
    return b_.Pad(x(), Prepend(0, pad.before), Prepend(0, pad.after), Prepend(0, pad.between));
  }

  Result operator()(const prim::Concat& concat) {
    if (concat.axis > 0 && std::ranges::all_of(inputs_, &Batched::is_mapped) && CanStayFolded()) {
      Values parts = node_.inputs;
      for (Value& part : parts) part = b_.Reshape(part, Folded(b_.type(part).shape));
      return b_.Reshape(b_.Concat(std::move(parts), concat.axis), type_.shape);
    }
    Values parts;
    parts.reserve(inputs_.size());
    for (const Batched& input : inputs_) parts.push_back(Stack(b_, input, count_));
    return b_.Concat(std::move(parts), concat.axis + 1);
  }

  Result operator()(const prim::Gather& gather) {
    const Batched indices = inputs_[1];
    if (!indices.is_mapped) return b_.Gather(x(), indices.value, gather.axis + 1);
    if (inputs_[0].is_mapped) return std::nullopt;
    const Value all = b_.Reshape(indices.value, {b_.type(indices.value).element_count()});
    Dims shape = node_.type.shape;
    shape.insert(shape.begin() + gather.axis, count_);
    return b_.MoveAxis(b_.Reshape(b_.Gather(x(), all, gather.axis), shape), gather.axis, 0);
  }

  Result operator()(const prim::Scatter&) { return std::nullopt; }
  Result operator()(const prim::CumSum& sum) {
    return b_.Add(prim::CumSum{sum.axis + 1}, {x()}, type_);
  }
  Result operator()(const prim::TopK& top) { return b_.Add(top, {x()}, type_); }
  Result operator()(const prim::Suppress&) { return FoldIntoBatch({0, 1}); }
  Result operator()(const prim::RandomBits&) { return std::nullopt; }
  Result operator()(const prim::Special&) { return OnStacks(); }
  Result operator()(const prim::LinearAlgebra& algebra) {
    if (inputs_[0].is_mapped) return OnStacks();
    // The slices of a solve's right side become more columns, so that the matrix is not copied.
    const int axis = node_.type.rank() - 1 - algebra.has_parts;
    const Value apart = b_.MoveAxis(inputs_[1].value, 0, axis);
    const TensorType wide = node_.type.WithDim(axis, count_ * node_.type.dim(axis));
    const Value solved = b_.Add(algebra, {x(), b_.Reshape(apart, wide.shape)}, wide);
    return b_.MoveAxis(b_.Reshape(solved, b_.type(apart).shape), axis, 0);
  }
  Result operator()(const prim::Complex&) { return OnStacks(); }
  Result operator()(const prim::ImaginaryPart&) { return OnStacks(); }
  Result operator()(const prim::Composite&) { return std::nullopt; }
  Result operator()(const prim::Custom&) { return std::nullopt; }

 private:
  Value x() const { return inputs_[0].value; }

  // For a primitive that takes any leading axes, if all its inputs have them.
  Result OnStacks() {
    Values stacks;
    for (const Batched& input : inputs_) stacks.push_back(Stack(b_, input, count_));
    return b_.Add(node_.primitive, std::move(stacks), type_);
  }

  // Whether an input comes from work on all slices as more images, and this node can go on like
  // that. With no reshape between them, the two fuse as they do without vmap.
  bool CanStayFolded() const {
    if (node_.type.rank() == 0) return false;
    bool follows_fold = false;
    for (const auto& [value, is_mapped] : inputs_) {
      const Node& input = b_.graph()[value];
      if (is_mapped ? input.type.dim(1) != node_.type.dim(0) : input.type.dim(0) != 1) return false;
      follows_fold |= is_mapped && Is<prim::Reshape>(input.primitive) &&
                      b_.type(input.inputs[0]).shape == Folded(input.type.shape);
    }
    return follows_fold;
  }

  // Treats the slices as more images. Only the inputs that have a batch axis may be mapped.
  Result FoldIntoBatch(std::initializer_list<size_t> with_batch_axis) {
    const int64_t images = count_ * node_.type.dim(0);
    Values inputs = node_.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (std::ranges::count(with_batch_axis, i) > 0) {
        const Value stacked = Stack(b_, inputs_[i], count_);
        inputs[i] = b_.Reshape(stacked, Folded(b_.type(stacked).shape));
      } else if (inputs_[i].is_mapped) {
        return std::nullopt;
      }
    }
    return b_.Reshape(b_.Add(node_.primitive, inputs, node_.type.WithDim(0, images)), type_.shape);
  }

  Builder& b_;
  const Node& node_;
  std::span<const Batched> inputs_;
  int64_t count_;
  TensorType type_;  // Of the stacked result.
};

}  // namespace

TensorType Stacked(TensorType slice, int64_t count) {
  return {slice.dtype, Prepend(count, std::move(slice.shape))};
}

Value Stack(Builder& builder, Batched x, int64_t count) {
  if (x.is_mapped) return x.value;
  return builder.Broadcast(x.value, Stacked(builder.type(x.value), count).shape);
}

std::optional<Value> ApplyBatchingRule(Builder& builder, const Node& node,
                                       std::span<const Batched> inputs, int64_t count) {
  return std::visit(Rules(builder, node, inputs, count), node.primitive);
}

}  // namespace opserve
