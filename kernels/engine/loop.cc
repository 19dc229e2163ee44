#include "kernels/engine/loop.h"

#include "kernels/compiler/stage.h"
#include "kernels/engine/rows.h"
#include "kernels/ir/batching_rules.h"

namespace opserve {
namespace {

bool IsLeftOut(const Tensor& input) { return input.shape() == Dims{0}; }

template <typename T>
absl::StatusOr<T> SoleElement(std::string_view name, const Tensor& tensor, DType dtype) {
  RETURN_IF_ERROR(CheckSoleElement(name, tensor.type(), dtype));
  T element;
  RETURN_IF_ERROR(
      tensor.device().Download(tensor.data(), reinterpret_cast<std::byte*>(&element), sizeof(T)));
  return element;
}

}  // namespace

absl::StatusOr<Loop> Loop::Begin(std::vector<Tensor> inputs, size_t output_count, Device& host) {
  Loop loop(host);
  if (!IsLeftOut(inputs[0])) {
    ASSIGN_OR_RETURN(loop.trip_count_, SoleElement<int64_t>("M", inputs[0], DType::kInt64));
  }
  if (!IsLeftOut(inputs[1])) {
    ASSIGN_OR_RETURN(loop.condition_, SoleElement<bool>("cond", inputs[1], DType::kBool));
  }
  inputs.erase(inputs.begin(), inputs.begin() + 2);
  loop.scans_.resize(output_count - inputs.size());
  loop.carried_ = std::move(inputs);
  return loop;
}

absl::StatusOr<std::vector<Tensor>> Loop::BodyInputs() const {
  ASSIGN_OR_RETURN(Tensor number, Tensor::Allocate({DType::kInt64, {}}));
  ASSIGN_OR_RETURN(Tensor condition, Tensor::Allocate({DType::kBool, {}}));
  number.elements<int64_t>()[0] = iteration_;
  condition.elements<bool>()[0] = true;
  std::vector<Tensor> inputs = {std::move(number), std::move(condition)};
  inputs.insert(inputs.end(), carried_.begin(), carried_.end());
  return inputs;
}

absl::Status Loop::TakeBodyOutputs(std::vector<Tensor> outputs) {
  ASSIGN_OR_RETURN(condition_, SoleElement<bool>("the body's cond", outputs[0], DType::kBool));
  auto output = outputs.begin() + 1;
  for (Tensor& carried : carried_) {
    if (output->dtype() != carried.dtype()) {
      return Error(Reason::kDtypeMismatch,
                   "a carried value must keep its dtype, but it was {} and is now {}",
                   carried.type(), output->type());
    }
    carried = std::move(*output++);
  }
  for (std::optional<Tensor>& scan : scans_) RETURN_IF_ERROR(Stack(*output++, scan));
  ++iteration_;
  return absl::OkStatus();
}

absl::Status Loop::Stack(const Tensor& value, std::optional<Tensor>& scan) const {
  const Tensor row(Stacked(value.type(), 1), value.buffer());
  if (!scan) scan.emplace(Stacked(value.type(), 0), value.buffer());
  if (scan->type().WithDim(0, 1) != row.type()) {
    const TensorType before{scan->dtype(), {scan->shape().begin() + 1, scan->shape().end()}};
    return Error(value.dtype() == before.dtype ? Reason::kShapeMismatch : Reason::kDtypeMismatch,
                 "a scan output must keep its type, but it was {} and is now {}", before,
                 value.type());
  }
  ASSIGN_OR_RETURN(scan, AppendRows(*scan, row, iterations_left(), *host_));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Loop::Finish(std::span<const TensorType> scan_types) && {
  std::vector<Tensor> outputs = std::move(carried_);
  for (size_t i = 0; i < scans_.size(); ++i) {
    if (!scans_[i]) {
      ASSIGN_OR_RETURN(scans_[i], Tensor::Allocate(Stacked(scan_types[i], 0)));
    }
    outputs.push_back(*std::move(scans_[i]));
  }
  return outputs;
}

}  // namespace opserve
