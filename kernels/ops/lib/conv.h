// Convolutions of channels-first images, and the checks of their channels.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ops/lib/windows.h"

namespace opserve::ops {

// `whose` completes "NAME must divide the 6 ...".
absl::Status CheckDivides(std::string_view name, int64_t groups, int64_t channels,
                          std::string_view whose);

// `name` is how the op spells its groups.
absl::Status CheckChannels(Expr x, Expr weight, std::string_view name, int64_t groups);

absl::Status CheckBias(std::string_view name, std::optional<Expr> bias, int64_t channels);

// x [N,C,...] and weight [O,C/groups,...] have one to three spatial axes.
Expr Conv(Expr x, Expr weight, std::optional<Expr> bias, const Window& window, int64_t groups);

// In 2-D, with `offsets` as prim::DeformConv takes them.
Expr DeformConv(Expr x, Expr weight, Expr offsets, std::optional<Expr> bias, const Window& window,
                int64_t groups, int64_t offset_groups);

// Lowers to ordinary convolutions.
struct TransposedConv {
  // The part of the full result along one axis that is the output. It may reach past the end.
  struct Extent {
    int64_t start, size;
  };

  static absl::Status CheckWeight(Expr x, Expr weight, int64_t group);

  // x [N,C,...] and weight [C,O/group,...] have one to three spatial axes, of static sizes.
  Expr Apply(Expr x, Expr weight, std::optional<Expr> bias) const;

  Dims stride, dilation;
  int64_t group;
  std::vector<Extent> extents;
};

}  // namespace opserve::ops
