// MindSpore's attributes for the layout of an image, and for the windows on it.
#pragma once

#include <optional>
#include <string>

#include "kernels/ops/attributes.h"
#include "kernels/ops/lib/windows.h"

namespace opserve::ops::mindspore {

// The `data_format` attribute. Ops compute channels-first, and views take care of the rest.
struct DataFormat {
  explicit DataFormat(int spatial_rank = 2) : name(spatial_rank == 2 ? "NCHW" : "NCDHW") {}

  void Visit(AttrVisitor& v);

  bool is_channels_last() const { return name.ends_with('C'); }
  int ChannelAxis(Expr x) const { return is_channels_last() ? x.rank() - 1 : 1; }
  Expr ToChannelsFirst(Expr x) const {
    return is_channels_last() ? x.MoveAxis(x.rank() - 1, 1) : x;
  }
  Expr FromChannelsFirst(Expr x) const {
    return is_channels_last() ? x.MoveAxis(1, x.rank() - 1) : x;
  }

  std::string name;
};

// One integer for each spatial axis, or one for all.
inline Integers PerAxis(const WindowAttrs& windows, int64_t min = 1) {
  return {{min}, windows.rank, true};
}

// Likewise, or one for every axis of the image, of which the first two are not read.
struct EveryAxis {
  Integers per_axis;

  AttrType Type() const;
  std::optional<Dims> Parse(const Attr& attr) const;
};

// `pad_mode` and `padding`.
void VisitPadding(AttrVisitor& v, WindowAttrs& windows);

// Whether x is [N,C,...] with `spatial_rank` more axes, and is not empty.
absl::Status CheckImage(std::string_view name, Expr x, int spatial_rank);

}  // namespace opserve::ops::mindspore
