#include "kernels/diagnosis/candidate.h"

#include "kernels/diagnosis/rounding.h"

namespace opserve::diagnosis {
namespace {

// An element is lost when it is off by this much of itself.
const Tolerance kLoss{.rtol = 0.25, .atol = Underflow(DType::kFloat32)};

Difference LossOf(const Tensor& got, const Tensor& want) {
  return Measure(got, want, {.rtol = kLoss.rtol, .atol = kLoss.atol});
}

bool Exceeds(const Difference& loss, double share) {
  return loss.count_over_tolerance > share * loss.type.element_count();
}

}  // namespace

bool Candidate::Persists(const Tensor& got, const Tensor& want) const {
  return Exceeds(LossOf(got, want), share);
}

std::shared_ptr<const Candidate> CandidateOf(int node, const std::string& name,
                                             const Judgement& output, const Trial& trial,
                                             Precision precision) {
  const bool is_narrowed = precision == Precision::kForceFp16;
  if (output.verdict != Verdict::kOk || !(is_narrowed || trial.has_plugin)) return nullptr;
  const double share = is_narrowed ? 0.1 : 0;
  const Difference loss = LossOf(output.got, output.want);
  if (!Exceeds(loss, share)) return nullptr;
  const Finding finding{
      .verdict = is_narrowed ? Verdict::kImprecise : Verdict::kWrong,
      .output = name,
      .nodes = {node},
      .kernels = trial.kernels,
      .explanation = is_narrowed ? "float16 loses its small values" : "it loses its small values",
      .difference = loss,
      .tolerance = kLoss};
  return std::make_shared<const Candidate>(finding, share);
}

}  // namespace opserve::diagnosis
