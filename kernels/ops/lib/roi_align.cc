#include "kernels/ops/lib/roi_align.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "kernels/ops/lib/operands.h"
#include "kernels/ops/lib/sampling.h"

namespace opserve::ops {
namespace {

using prim::Reduction;

struct Pooler : RoiPooling {
  // Along axis 2 or 3 of x. Each is [boxes,1,1,1].
  struct Bins {
    Expr start, size, sample_count;
  };

  Bins BinsOn(int axis, Expr rois) const {
    const auto edge = [&](int column) {
      return rois.Slice(1, column, 1).Widen().AlongAxis(0, 4) * spatial_scale - shift;
    };
    const Expr start = edge(3 - axis), extent = edge(5 - axis) - start;
    const Expr size = (least_extent == 0 ? extent : Max(extent, least_extent)) /
                      (axis == 2 ? output_height : output_width);
    if (sampling_ratio > 0) return {start, size, start.Scalar(sampling_ratio)};
    return {start, size, rounds_samples_down ? Max(size.Apply(Opcode::kFloor), 1) : Ceil(size)};
  }

  // Along the height and the width of a bin.
  using Samples = std::array<int64_t, 2>;

  // Boxes that are pooled together take equally many samples, so they are grouped by the powers of
  // two that cover their needs.
  absl::StatusOr<std::map<Samples, Dims>> GroupBoxes(Lowering& lowering, Expr rois) const {
    const Expr both = Concat(Exprs{BinsOn(2, rois).sample_count, BinsOn(3, rois).sample_count}, 1);
    ASSIGN_OR_RETURN(const std::vector<double> counts,
                     KnownReals(lowering, "rois", Max(both.Flat(), 1)));
    for (const double count : counts) {
      if (!std::isfinite(count)) return BadShape("the boxes of rois must have finite sizes");
      if (count <= kMaxSamples) continue;
      return Error(Reason::kLimitExceeded,
                   "a box of rois needs {} samples along a bin, and the fixed limit is {}", count,
                   kMaxSamples);
    }
    const auto covering = [&](int64_t i) {
      return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(counts[i])));
    };
    std::map<Samples, Dims> groups;
    for (int64_t box = 0; box < rois.dim(0); ++box) {
      groups[{covering(2 * box), covering(2 * box + 1)}].push_back(box);
    }
    return groups;
  }

  // The taps for axis 2 or 3 of x: [boxes,bins,1,taps] or [boxes,1,bins,taps].
  absl::StatusOr<Taps> TapsOn(int axis, Expr x, Expr rois, int64_t samples) const {
    const int64_t boxes = rois.dim(0), bins = axis == 2 ? output_height : output_width;
    const auto [start, bin_size, counts] = BinsOn(axis, rois);
    const TensorType type{start.dtype(),
                          {boxes, axis == 2 ? bins : 1, axis == 2 ? 1 : bins, 2 * samples}};
    RETURN_IF_ERROR(CheckSizeFits(type));

    const Expr bin = Arange(x.builder(), bins).Cast(type.dtype).AlongAxis(1, 4);
    const Expr sample = Arange(x.builder(), samples).Cast(type.dtype).AlongAxis(2, 4);
    // A box's spare samples repeat its last, which a maximum ignores. A mean gives them no weight.
    const Expr positions =
        start + bin * bin_size + (Min(sample, counts - 1) + 0.5) * bin_size / Max(counts, 1);
    const Expr weight = is_max ? Less(0, counts) : Less(sample, counts) / Max(counts, 1);
    const int64_t size = x.dim(axis);
    const Expr is_near = AtMost(-1, positions) * AtMost(positions, size);
    const Taps taps = Filter().Around(Clamp(positions, 0, size - 1), 3);
    return Taps{taps.elements.Reshape(type.shape),
                Weighted(taps.weights, weight * is_near).Reshape(type.shape)};
  }

  // As [boxes,rows,columns,channels].
  absl::StatusOr<Expr> Pool(Expr x, Expr rois, Expr images, Samples samples) const {
    ASSIGN_OR_RETURN(const Taps rows, TapsOn(2, x, rois, samples[0]));
    ASSIGN_OR_RETURN(const Taps columns, TapsOn(3, x, rois, samples[1]));
    return Interpolate(x, images.AlongAxis(0, 3), std::array{rows, columns},
                       is_max ? Reduction::kMax : Reduction::kSum);
  }

  absl::StatusOr<Expr> PoolInGroups(Lowering& lowering, Expr x, Expr rois, Expr images) const {
    ASSIGN_OR_RETURN(const auto groups, GroupBoxes(lowering, rois));
    Exprs parts;
    Dims places(rois.dim(0));
    int64_t place = 0;
    for (const auto& [samples, boxes] : groups) {
      const Expr chosen = Ints(x.builder(), boxes);
      ASSIGN_OR_RETURN(const Expr part,
                       Pool(x, rois.Gather(chosen, 0), images.Gather(chosen, 0), samples));
      parts.push_back(part);
      for (const int64_t box : boxes) places[box] = place++;
    }
    return Concat(parts, 0).Gather(Ints(x.builder(), places), 0);
  }
};

}  // namespace

absl::StatusOr<Expr> RoiPooling::Apply(Lowering& lowering, Expr x, Expr rois,
                                       Expr batch_indices) const {
  const Pooler pooler{*this};
  const int64_t boxes = rois.dim(0);
  if (boxes > 0 && x.dim(0) == 0)
    return BadShape("the rois need an image, but the batch is {}", x.type());

  const Expr images = CheckedImages(x, batch_indices);
  const int64_t fixed = std::max<int64_t>(sampling_ratio, 1);
  ASSIGN_OR_RETURN(const Expr y, sampling_ratio > 0 || boxes == 0
                                     ? pooler.Pool(x, rois, images, {fixed, fixed})
                                     : pooler.PoolInGroups(lowering, x, rois, images));
  return y.Cast(x.dtype()).MoveAxis(3, 1);
}

}  // namespace opserve::ops
