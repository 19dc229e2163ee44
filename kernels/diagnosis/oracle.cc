#include "kernels/diagnosis/oracle.h"

#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/compiler/placement/placement.h"
#include "kernels/runtime/execution_slot.h"

namespace opserve::diagnosis {
namespace {

// From the first element to the end of the last.
int64_t ExtentOf(const Layout& layout) {
  int64_t last = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    last += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return (last + 1) * ByteSize(layout.dtype);
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Oracle::Evaluate(const Graph& graph, Values values) const {
  Counters uncounted;
  ASSIGN_OR_RETURN(const Plan plan,
                   Place(InlineComposites(Extract(graph, std::move(values)), reference_),
                         {{&reference_}}, uncounted));
  return ExecutionSlot(uncounted).Run(plan, {});
}

absl::StatusOr<Tensor> Oracle::Evaluate(const Builder& builder, Value value) const {
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, Evaluate(builder.graph(), {value}));
  return results[0];
}

Graph Oracle::GraphOf(const Primitive& primitive, std::span<const Tensor> inputs,
                      Types results) const {
  Builder builder;
  Values values;
  for (const Tensor& input : inputs) values.push_back(builder.Constant(input));
  Values outputs = builder.AddMany(primitive, std::move(values), std::move(results));
  return InlineComposites(std::move(builder).Finish(std::move(outputs)), reference_);
}

absl::StatusOr<Tensor> Oracle::Read(Device& device, const std::byte* address,
                                    const Layout& layout) const {
  const int64_t extent = ExtentOf(layout);
  ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> copy, host().Allocate(extent));
  RETURN_IF_ERROR(device.Download(address, copy->data(), extent));
  if (layout.is_row_major()) return Tensor(layout, copy);
  return Rearrange(copy->data(), layout, Layout::RowMajor(layout));
}

absl::Status Oracle::Write(const Tensor& tensor, Device& device, std::byte* address,
                           const Layout& dense) const {
  if (dense.is_row_major()) return device.Upload(tensor.data(), address, dense.byte_size());
  ASSIGN_OR_RETURN(const Tensor bytes, Rearrange(tensor.data(), Layout::RowMajor(dense), dense));
  return device.Upload(bytes.data(), address, dense.byte_size());
}

absl::StatusOr<Tensor> Oracle::Rearrange(const std::byte* source, const Layout& from,
                                         const Layout& to) const {
  const prim::Map copy{Program::Copy(from.dtype, to.dtype)};
  ASSIGN_OR_RETURN(const auto kernel, reference_.Prepare({copy, {from}, to, {false}}));
  ASSIGN_OR_RETURN(const auto stream, host().NewStream());
  ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(to, host()));
  RETURN_IF_ERROR(kernel->Run({{&source, 1}, result.data()}, *stream));
  return result;
}

}  // namespace opserve::diagnosis
