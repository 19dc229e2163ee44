// The file of a saved network (proto/wire/saved_network.h), in the server's terms.
#pragma once

#include <string_view>

#include "kernels/compiler/run_options.h"
#include "kernels/core/network_spec.h"
#include "server/files/byte_source.h"
#include "server/models/repository/repository.h"

namespace opserve::serving {

inline constexpr std::string_view kSavedNetworkFile = "model.opserve";

struct SavedNetwork {
  NetworkSpec spec;
  RunOptions options;  // Only the precision and `exact`.
};

// The parameters are on the host.
absl::Status WriteSavedNetwork(const NetworkSpec& spec, const RunOptions& options, Append append);

// Reads the parameters to `host`, and takes their memory out of `reserved`, if that is given.
// A fault of the file is kInvalidFile.
absl::StatusOr<SavedNetwork> ReadSavedNetwork(const ByteSource& source, Device& host,
                                              Device::Reservation* reserved = nullptr);

}  // namespace opserve::serving
