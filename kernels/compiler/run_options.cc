#include "kernels/compiler/run_options.h"

#include <algorithm>
#include <array>

namespace opserve {
namespace {

constexpr std::array<std::string_view, 5> kPrecisions = {"strict", "force_fp16", "tf32", "bf16",
                                                         "fp16"};

}  // namespace

std::optional<DType> OperandDTypeOf(Precision precision) {
  if (precision == Precision::kBf16) return DType::kBFloat16;
  if (precision == Precision::kFp16) return DType::kFloat16;
  return std::nullopt;
}

std::string_view NameOf(Precision precision) { return kPrecisions[static_cast<size_t>(precision)]; }

absl::StatusOr<Precision> ParsePrecision(std::string_view name) {
  if (name.empty()) return Precision::kStrict;
  const auto* found = std::ranges::find(kPrecisions, name);
  if (found != kPrecisions.end()) return static_cast<Precision>(found - kPrecisions.begin());
  return Error(Reason::kInvalidRequest, "precision must be one of {}, got {:?}",
               fmt::join(kPrecisions, ", "), name);
}

}  // namespace opserve
