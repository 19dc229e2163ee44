#include "kernels/ops/mindspore/image_attrs.h"

namespace opserve::ops::mindspore {

void DataFormat::Visit(AttrVisitor& v) {
  v.Optional("data_format", name, name == "NCDHW" ? OneOf{{"NCDHW"}} : OneOf{{"NCHW", "NHWC"}},
             "Where the channel axis is.");
}

void VisitPadding(AttrVisitor& v, WindowAttrs& windows) {
  v.Optional("pad_mode", windows.pad_mode, OneOf{{"valid", "same", "pad"}},
             "`same` puts an odd element of padding at the end, and `pad` uses `padding`.");
  v.Optional("padding", windows.padding, Integers{{0}, 2 * windows.rank, true},
             windows.rank == 2 ? "Top, bottom, left and right."
                               : "Head, tail, top, bottom, left and right.");
}

}  // namespace opserve::ops::mindspore
