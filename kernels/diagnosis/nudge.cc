#include "kernels/diagnosis/nudge.h"

#include <cmath>

namespace opserve::diagnosis {
namespace {

// Whole numbers stay, since they may be masks or counts. Says whether the tensor has 16-bit floats.
absl::StatusOr<bool> Nudge(Tensor& tensor, Device& host) {
  if (!IsFloat16Bit(tensor.dtype())) return false;
  ASSIGN_OR_RETURN(const Tensor original, tensor.To(host));
  ASSIGN_OR_RETURN(tensor, Tensor::Allocate(original.type(), host));
  const uint16_t* from = original.elements<uint16_t>().data();
  uint16_t* to = tensor.elements<uint16_t>().data();
  for (const double value : original.ToValues()) {
    const bool moves = std::isfinite(value) && value != std::trunc(value);
    *to++ = *from++ ^ static_cast<uint16_t>(moves);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> NudgedOutputs(const Subject& subject,
                                                  const RunOptions& options) {
  Device& host = subject.engine.reference().device();
  NetworkSpec spec = subject.network.spec();
  std::vector<Tensor> inputs = subject.inputs;
  bool has_moved = false;
  const auto nudge = [&](Tensor& tensor) -> absl::Status {
    ASSIGN_OR_RETURN(const bool is_narrow, Nudge(tensor, host));
    has_moved |= is_narrow;
    return absl::OkStatus();
  };
  for (Tensor& input : inputs) RETURN_IF_ERROR(nudge(input));
  for (NamedTensor& parameter : spec.parameters) RETURN_IF_ERROR(nudge(parameter.tensor));
  if (!has_moved) return std::vector<Tensor>();

  ASSIGN_OR_RETURN(const auto network, Network::Create(std::move(spec)));
  absl::StatusOr<RunResult> run =
      subject.engine.Run(*network, std::move(inputs), options, {subject.request_context});
  if (absl::IsInvalidArgument(run.status())) return std::vector<Tensor>();
  RETURN_IF_ERROR(run.status());
  return std::move(run->outputs);
}

}  // namespace opserve::diagnosis
