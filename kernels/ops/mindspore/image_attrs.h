// MindSpore's attributes for the layout of an image, and for the windows on it.
#pragma once

#include <string>

#include "kernels/ops/attributes.h"
#include "kernels/ops/lib/windows.h"

namespace opserve::ops::mindspore {

// The `data_format` attribute. Ops compute channels-first, and views take care of the rest.
struct DataFormat {
  explicit DataFormat(int spatial_rank = 2) : name(spatial_rank == 2 ? "NCHW" : "NCDHW") {}

  void Visit(AttrVisitor& v);

  int ChannelAxis(Expr x) const { return name == "NHWC" ? x.rank() - 1 : 1; }
  Expr ToChannelsFirst(Expr x) const { return name == "NHWC" ? x.MoveAxis(3, 1) : x; }
  Expr FromChannelsFirst(Expr x) const { return name == "NHWC" ? x.MoveAxis(1, 3) : x; }

  std::string name;
};

// One integer for each spatial axis, or one for all.
inline Integers PerAxis(const WindowAttrs& windows, int64_t min = 1) {
  return {{min}, windows.rank, true};
}

// `pad_mode` and `padding`.
void VisitPadding(AttrVisitor& v, WindowAttrs& windows);

}  // namespace opserve::ops::mindspore
