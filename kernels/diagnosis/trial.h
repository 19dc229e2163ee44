// Judges one node by itself, on the reference's inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/diagnosis/comparison.h"
#include "kernels/diagnosis/subgraph.h"

namespace opserve::diagnosis {

// On one output.
struct Judgement {
  Tensor want, got;
  Allowance allowance;
  Difference own;
  Verdict verdict = Verdict::kOk;
  std::string explanation;  // If it is guilty.
  // float16 cannot hold the right value, so its readers are not to blame for what follows.
  bool is_out_of_range = false;
};

struct Trial {
  std::vector<Judgement> outputs;
  std::vector<std::string> kernels;
  bool has_plugin = false;
};

// `reads_out_of_range` is whether a node before it has given such an input.
absl::StatusOr<Trial> Try(const Subject& subject, const Subnetwork& subnetwork,
                          const Scope& reference, bool reads_out_of_range);

}  // namespace opserve::diagnosis
