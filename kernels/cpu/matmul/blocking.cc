#include "kernels/cpu/matmul/blocking.h"

#include <algorithm>

#include "kernels/cpu/caches.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kShortBandRows = 48, kMaxBandRows = 256, kMaxBlockColumns = 1024;
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kMaxStreamingRows = 3, kMinStreamingDepth = 128;

// The part size that cuts `total` into the fewest even parts of up to about `most`.
int64_t EvenPart(int64_t total, int64_t most, int64_t multiple) {
  return RoundUp(CeilDiv(total, CeilDiv(total, most)), multiple);
}

}  // namespace

GemmBlocking::GemmBlocking(const GemmShape& shape, bool is_right_packed, int64_t panel_width,
                           int thread_count)
    : shape(shape), chunk_depth(EvenPart(shape.depth, kMaxChunkDepth, 16)) {
  const int64_t cache = L2CacheBytes() / int64_t{sizeof(float)};
  // Each band reads all of the right matrix. Where that is cheap, short bands keep the left matrix
  // and the output in cache.
  const bool right_fits = is_right_packed && shape.depth * shape.columns <= cache / 4;
  const int64_t most_rows =
      right_fits ? kShortBandRows : std::min<int64_t>(cache / 2 / kMaxChunkDepth, kMaxBandRows);
  band_rows = EvenPart(shape.rows, most_rows, kMaxGemmRows);
  block_columns = EvenPart(shape.columns, kMaxBlockColumns, panel_width);
  if (is_right_packed && shape.rows <= kMaxStreamingRows && shape.depth >= kMinStreamingDepth) {
    const bool is_wide = shape.columns >= 4 * panel_width * kTasksPerThread * thread_count;
    panels_at_once = shape.rows == 1 && is_wide ? 4 : 2;
    block_columns = panels_at_once * panel_width;
    return;
  }
  ShareAmong(thread_count, panel_width);
}

GemmBlocking GemmBlocking::OfBytes(const GemmShape& shape, int64_t panel_width, int thread_count) {
  GemmBlocking blocking(shape);
  const int64_t cache = L2CacheBytes(), sums = cache / 4 / int64_t{sizeof(int32_t)};
  const bool right_fits = shape.depth * shape.columns <= cache / 2;
  const int64_t most_rows =
      std::clamp<int64_t>(right_fits ? sums / 4 / shape.columns : cache / 2 / shape.depth,
                          int64_t{4} * kMaxGemmRows, kMaxBandRows / 2);
  blocking.band_rows = EvenPart(shape.rows, most_rows, kMaxGemmRows);
  blocking.block_columns =
      EvenPart(shape.columns, std::clamp(sums / blocking.band_rows, panel_width, kMaxBlockColumns),
               panel_width);
  blocking.ShareAmong(thread_count, panel_width);
  return blocking;
}

void GemmBlocking::ShareAmong(int thread_count, int64_t panel_width) {
  if (thread_count == 1) return;

  // Each block reads the left matrix again, and each band the right, so the longer side is cut.
  const auto is_uneven = [&] {
    return tasks() < kTasksPerThread * thread_count ||
           (tasks() < 4 * kTasksPerThread * thread_count && tasks() % thread_count != 0);
  };
  while (is_uneven()) {
    if (block_columns > std::max(band_rows, panel_width)) {
      block_columns = RoundUp(CeilDiv(block_columns, 2), panel_width);
    } else if (band_rows > int64_t{2} * kMaxGemmRows) {
      band_rows = RoundUp(CeilDiv(band_rows, 2), kMaxGemmRows);
    } else {
      break;
    }
  }
}

}  // namespace opserve::cpu
