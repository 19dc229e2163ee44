// What Network::Tune makes. docs/precision.md has the method.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "opserve/network.h"

namespace opserve::client {

// A matmul or a convolution with constant float32 weights.
struct TunedNode {
  std::string op, output;
  // "float32", "float16", "bfloat16", "int8", or "int7", which is int8 with smaller weights.
  std::string format;
};

struct Tuning {
  Network network;
  std::string backend;
  std::vector<TunedNode> nodes;
  // The largest error on the samples that chose the scales and the formats.
  int64_t tuning_samples = 0;
  double tuning_error = 0;
  // And on the others. One sample is too few to hold any out.
  int64_t held_out_samples = 0;
  double held_out_error = 0;
  // The compute times of the first sample.
  double strict_ms = 0, tuned_ms = 0;
};

}  // namespace opserve::client
