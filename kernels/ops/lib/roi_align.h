// Pooling bilinear samples in the bins of boxes.
#pragma once

#include "kernels/ops/lib/expr.h"
#include "kernels/ops/op.h"

namespace opserve::ops {

struct RoiPooling {
  // Along one axis of one bin.
  static constexpr int64_t kMaxSamples = 4096;

  // x is [N,C,H,W] with no empty spatial axis, rois [R,4] hold x, y, x and y, and batch_indices [R]
  // are int32 or int64. It gives [R,C,rows,columns]. With no sampling_ratio it reads the boxes.
  absl::StatusOr<Expr> Apply(Lowering& lowering, Expr x, Expr rois, Expr batch_indices) const;

  int64_t output_height = 1, output_width = 1;
  int64_t sampling_ratio = 0;  // Below 1, a bin's size rounded up.
  double spatial_scale = 1;
  double shift = 0;         // Taken from the scaled coordinates.
  double least_extent = 0;  // Of a box, unless it is 0.
  bool is_max = false;
  bool rounds_samples_down = false;  // But not to none.
};

}  // namespace opserve::ops
