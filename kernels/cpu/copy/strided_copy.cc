#include "kernels/cpu/copy/strided_copy.h"

namespace opserve::cpu {
namespace {

// A tile of the source and one of the target fit L1 together.
constexpr int64_t kTileBytes = 16 << 10;

}  // namespace

StridedCopy::StridedCopy(const Layout& from, const Layout& to)
    : element_bytes_(ByteSize(to.dtype)),
      tiling_(LoopsOver(to.shape, to.AxisOrder(), std::array{from, to}),
              kTileBytes / element_bytes_),
      copy_(TileCopyFor(element_bytes_)) {}

double StridedCopy::piece_cost() const {
  return 20 + 0.05 * static_cast<double>(tiling_.tile.count() * element_bytes_);
}

void StridedCopy::Run(const std::byte* from, std::byte* to, int64_t begin_piece,
                      int64_t end_piece) const {
  TileWalker tile(tiling_, begin_piece);
  for (int64_t i = begin_piece; i < end_piece; ++i, tile.Next()) {
    copy_(from + tile.offset(0) * element_bytes_, tile.strides(0),
          to + tile.offset(1) * element_bytes_, tile.strides(1), tile.size());
  }
}

}  // namespace opserve::cpu
