#include "kernels/cpu/matmul/byte_panels.h"

#include <algorithm>

namespace opserve::cpu {
namespace {

constexpr int64_t kQuad = BytePanels::kQuad, kStepQuads = BytePanels::kStepQuads;

// Times any uint8, weights of one sign that add up to this much stay within int16.
constexpr int kMaxTotal = INT16_MAX / UINT8_MAX;

uint8_t HeadroomOf(const int8_t* step, int64_t width) {
  uint8_t tight_quads = 0;
  bool fits_whole = true;
  for (int64_t pair = 0; pair < width * kQuad; pair += 2) {
    int above = 0, below = 0;
    for (int64_t quad = 0; quad < kStepQuads; ++quad) {
      const int8_t* const weights = step + quad * width * kQuad + pair;
      tight_quads |= (std::abs(weights[0] + weights[1]) > kMaxTotal ? 1 : 0) << quad;
      above += std::max<int>(weights[0], 0) + std::max<int>(weights[1], 0);
      below -= std::min<int>(weights[0], 0) + std::min<int>(weights[1], 0);
    }
    fits_whole &= std::max(above, below) <= kMaxTotal;
  }
  return fits_whole ? BytePanels::kWholeStep : tight_quads;
}

// Subtracts 128 from the uint8 weights, but not from the rows of padding.
void MakeSigned(const BytePanels& panels, int64_t depth, std::byte* packed) {
  for (int64_t column = 0; column < panels.columns; column += panels.width) {
    std::byte* weight = packed + panels.WeightsAt(column);
    for (int64_t k = 0; k < depth; k += kQuad) {
      for (int64_t i = 0; i < panels.width * kQuad; ++i, ++weight) {
        if (k + i % kQuad < depth) *weight ^= std::byte{0x80};
      }
    }
  }
}

void Summarize(const BytePanels& panels, std::byte* packed) {
  for (int64_t column = 0; column < panels.columns; column += panels.width) {
    const auto* weight = reinterpret_cast<const int8_t*>(packed + panels.WeightsAt(column));
    auto* const sums = reinterpret_cast<int32_t*>(packed + panels.SumsAt(column));
    auto* headroom = reinterpret_cast<uint8_t*>(packed + panels.HeadroomsAt(column));
    std::fill_n(sums, panels.width, 0);
    for (int64_t k = 0; k < panels.depth; k += kQuad) {
      if (k % BytePanels::kStepDepth == 0) *headroom++ = HeadroomOf(weight, panels.width);
      for (int64_t i = 0; i < panels.width; ++i, weight += kQuad) {
        sums[i] += weight[0] + weight[1] + weight[2] + weight[3];
      }
    }
  }
}

}  // namespace

Packing BytePanelPacking(const RightMatrix& right) {
  const BytePanels panels(right);
  Packing packing = GroupedPanelPacking(right, right.dtype, kQuad, panels.depth);
  packing.bytes = panels.HeadroomsAt(panels.columns);
  const bool is_unsigned = right.dtype == DType::kUint8;
  packing.pack = [=, pack = packing.pack](const std::byte* source, std::byte* packed,
                                          Stream& stream) -> absl::Status {
    RETURN_IF_ERROR(pack(source, packed, stream));
    if (is_unsigned) MakeSigned(panels, right.depth(), packed);
    Summarize(panels, packed);
    return absl::OkStatus();
  };
  if (is_unsigned) packing.unpack = nullptr;
  return packing;
}

}  // namespace opserve::cpu
