#include "kernels/engine/slices.h"

#include <algorithm>

#include "kernels/compiler/passes/vmap.h"
#include "kernels/ir/batching_rules.h"

namespace opserve {
namespace {

enum class Direction { kToSlice, kToWhole };

// Between `slice` and index `index` on `axis` of `whole`. Both are on the host.
void CopySlice(const Tensor& whole, int axis, int64_t index, const Tensor& slice, Direction to) {
  if (slice.type().element_count() == 0) return;
  const int64_t rows = Product(absl::MakeSpan(whole.shape()).first(axis));
  const int64_t bytes = slice.type().byte_size() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* outside = whole.data() + (row * whole.shape()[axis] + index) * bytes;
    std::byte* inside = slice.data() + row * bytes;
    if (to == Direction::kToSlice) std::swap(outside, inside);
    std::copy_n(inside, bytes, outside);
  }
}

struct StackedOutput {
  TensorType slice;
  int axis;
  Tensor whole;
};

absl::StatusOr<std::vector<StackedOutput>> StacksFor(const std::vector<Tensor>& outputs,
                                                     const Vmap& vmap, int64_t count,
                                                     Device& host) {
  std::vector<StackedOutput> stacks;
  for (const Tensor& output : outputs) {
    ASSIGN_OR_RETURN(const int axis, OutputAxis(vmap.out_axes, stacks.size(), outputs.size(),
                                                Stacked(output.type(), count)));
    TensorType type = output.type();
    type.shape.insert(type.shape.begin() + axis, count);
    ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(std::move(type), host));
    stacks.push_back({output.type(), axis, std::move(whole)});
  }
  return stacks;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> RunSliceBySlice(const Vmap& vmap, std::vector<Tensor> inputs,
                                                    Device& host, RunSlice run) {
  Types types(inputs.size());
  std::ranges::transform(inputs, types.begin(), &Tensor::type);
  ASSIGN_OR_RETURN(const Slicing slicing, Slicing::Of(vmap, types));
  if (slicing.count == 0 || slicing.count > kMaxUnrolledNodes) {
    return Error(slicing.count == 0 ? Reason::kInvalidVmap : Reason::kLimitExceeded,
                 "vmap: control flow runs once per slice, so it needs from 1 to the fixed limit of "
                 "{} slices, got {}",
                 kMaxUnrolledNodes, slicing.count);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!slicing.in_axes[i]) continue;
    ASSIGN_OR_RETURN(inputs[i], inputs[i].To(host));
  }

  std::vector<StackedOutput> stacks;
  for (int64_t index = 0; index < slicing.count; ++index) {
    std::vector<Tensor> slices = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!slicing.in_axes[i]) continue;
      ASSIGN_OR_RETURN(slices[i], Tensor::Allocate(slicing.slice_types[i], host));
      CopySlice(inputs[i], *slicing.in_axes[i], index, slices[i], Direction::kToSlice);
    }
    const absl::StatusOr<std::vector<Tensor>> outputs = run(std::move(slices));
    if (!outputs.ok()) {
      return WithContext(outputs.status(), fmt::format("in slice {} of the vmap", index));
    }
    if (index == 0) {
      ASSIGN_OR_RETURN(stacks, StacksFor(*outputs, vmap, slicing.count, host));
    }
    for (size_t i = 0; i < stacks.size(); ++i) {
      ASSIGN_OR_RETURN(const Tensor output, (*outputs)[i].To(host));
      if (output.type() != stacks[i].slice) {
        return Error(Reason::kInvalidVmap,
                     "vmap: output {} must have one shape in all slices, but it is {} in slice 0 "
                     "and {} in slice {}",
                     i, stacks[i].slice, output.type(), index);
      }
      CopySlice(stacks[i].whole, stacks[i].axis, index, output, Direction::kToWhole);
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(stacks.size());
  for (StackedOutput& stack : stacks) outputs.push_back(std::move(stack.whole));
  return outputs;
}

}  // namespace opserve
