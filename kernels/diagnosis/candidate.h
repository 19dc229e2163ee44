// An error is measured against a tensor's largest value, so a node may lose its small values and
// still be within its tolerance. That is harmless, as in a softmax, unless a later node magnifies
// the loss, as a division or a logarithm does.
#pragma once

#include <memory>
#include <string>

#include "kernels/diagnosis/trial.h"

namespace opserve::diagnosis {

struct Candidate {
  Finding finding;  // For when the loss turns out to matter.
  double share;     // Of a tensor's elements, that must be lost for it to count.

  // Whether a later value still shows the loss.
  bool Persists(const Tensor& got, const Tensor& want) const;
};

// Null unless float16 loses a tenth of the output's elements, or a plugin any.
std::shared_ptr<const Candidate> CandidateOf(int node, const std::string& name,
                                             const Judgement& output, const Trial& trial,
                                             Precision precision);

}  // namespace opserve::diagnosis
