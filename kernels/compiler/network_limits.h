// How large the description of a network may be, and what it takes in memory.
#pragma once

#include <cstdint>

#include "kernels/core/network_spec.h"

namespace opserve {

// Inputs, parameters and outputs, of the network and of all its nodes.
inline constexpr size_t kMaxNames = 1'000'000;
inline constexpr size_t kMaxNameBytes = 1 << 16;
// Numbers, lists and characters in all the attributes of one node.
inline constexpr int64_t kMaxAttributeSize = 1 << 17;
inline constexpr int kMaxAttributeDepth = 8;
inline constexpr int kMaxSubgraphDepth = 16;

absl::Status CheckNodeCount(size_t count);
absl::Status CheckNameCount(size_t count);
absl::Status CheckNameLength(std::string_view name);
absl::Status CheckAttributeSizes(const Attrs& attrs);
// All of these, for every part of it.
absl::Status CheckDescriptionSize(const NetworkSpec& spec);

// An estimate for the network that `spec` becomes, without its parameters' values and its plans.
int64_t MetadataBytes(const NetworkSpec& spec);

}  // namespace opserve
