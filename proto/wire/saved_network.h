// The file of a saved network. docs/saved-networks.md defines its format.
#pragma once

#include <absl/functional/function_ref.h>

#include <string_view>

#include "kernels/core/network_spec.h"
#include "proto/opserve/v1/network.pb.h"

namespace opserve::wire {

struct SavedNetwork {
  NetworkSpec spec;
  v1::RunOptions options;  // Only the precision and `exact` count.
};

// Fills `to` from a range that lies within the file.
using ReadAt = absl::FunctionRef<absl::Status(int64_t offset, std::span<std::byte> to)>;

// The parameters are on the host.
absl::Status WriteSavedNetwork(const NetworkSpec& spec, const v1::RunOptions& options,
                               absl::FunctionRef<absl::Status(std::string_view)> append);

// Reads the parameters to `host`, and takes their memory out of `reserved`, if that is given.
// A fault of the file is kInvalidFile.
absl::StatusOr<SavedNetwork> ReadSavedNetwork(int64_t size, ReadAt read, Device& host,
                                              Device::Reservation* reserved = nullptr);

}  // namespace opserve::wire
