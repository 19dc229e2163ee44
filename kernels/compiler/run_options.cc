#include "kernels/compiler/run_options.h"

#include <algorithm>
#include <array>

namespace opserve {
namespace {

constexpr std::array<std::string_view, 3> kPrecisions = {"strict", "force_fp16", "tf32"};

}  // namespace

std::string_view NameOf(Precision precision) { return kPrecisions[static_cast<size_t>(precision)]; }

absl::StatusOr<Precision> ParsePrecision(std::string_view name) {
  if (name.empty()) return Precision::kStrict;
  const auto* found = std::ranges::find(kPrecisions, name);
  if (found != kPrecisions.end()) return static_cast<Precision>(found - kPrecisions.begin());
  return Error(Reason::kInvalidRequest, "precision must be one of {}, got {:?}",
               fmt::join(kPrecisions, ", "), name);
}

}  // namespace opserve
