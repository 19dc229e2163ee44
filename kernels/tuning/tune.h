// Picks a precision for each product of a network, by its measured time and error.
//
// It times every layer in every format, and measures how far each alone moves the outputs. That
// orders the moves back from the fastest choice, and a bisection on the samples finds how many are
// needed. docs/precision.md has the method.
#pragma once

#include "kernels/tuning/candidates.h"

namespace opserve::tuning {

struct Request {
  const Network& network;
  std::vector<Sample> samples;  // At least one, on the host.
  double max_error;
  Runner runner;
  Allocate allocate;
  // An error ends the tuning.
  std::function<absl::Status(std::string_view stage, int64_t done, int64_t total)> report;
};

// tuning.proto says what the fields mean.
struct Tuning {
  struct Node {
    int node;  // Of the original.
    Format format;
  };

  std::shared_ptr<const Network> network;
  std::vector<Node> nodes;
  int64_t tuning_samples = 0, held_out_samples = 0;
  double tuning_error = 0, held_out_error = 0;
  double strict_ms = 0, tuned_ms = 0;
};

absl::StatusOr<Tuning> Tune(const Request& request);

}  // namespace opserve::tuning
