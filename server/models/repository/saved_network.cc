#include "server/models/repository/saved_network.h"

#include "proto/wire/saved_network.h"

namespace opserve::serving {

absl::Status WriteSavedNetwork(const NetworkSpec& spec, const RunOptions& options, Append append) {
  v1::RunOptions kept;
  kept.set_precision(NameOf(options.precision));
  kept.set_exact(options.exact);
  return wire::WriteSavedNetwork(spec, kept, append);
}

absl::StatusOr<SavedNetwork> ReadSavedNetwork(const ByteSource& source, Device& host,
                                              Device::Reservation* reserved) {
  const auto read = [&](int64_t offset, std::span<std::byte> to) {
    return source.Read(offset, to);
  };
  ASSIGN_OR_RETURN(wire::SavedNetwork saved,
                   wire::ReadSavedNetwork(source.size(), read, host, reserved));
  const absl::StatusOr<Precision> precision = ParsePrecision(saved.options.precision());
  if (!precision.ok()) return Error(Reason::kInvalidFile, "{}", precision.status().message());
  return SavedNetwork{std::move(saved.spec),
                      {.precision = *precision, .exact = saved.options.exact()}};
}

}  // namespace opserve::serving
