// Small networks that hold every op between them.
#pragma once

#include <vector>

#include "proto/opserve/v1/workload.pb.h"

namespace opserve::fuzzers {

// One for each output of each file in tests/workloads. They have no cases: an input holds its own
// values. Each default of an attribute is written out, so that a mutation can reach it.
std::vector<v1::Workload> SeedNetworks();

std::vector<double> ValuesOf(const v1::Workload::Tensor& tensor);

}  // namespace opserve::fuzzers
