#include "kernels/ops/mindspore/image_attrs.h"

#include "kernels/ops/lib/checks.h"

namespace opserve::ops::mindspore {

void DataFormat::Visit(AttrVisitor& v) {
  v.Optional("data_format", name, name == "NCDHW" ? OneOf{{"NCDHW"}} : OneOf{{"NCHW", "NHWC"}},
             "Where the channel axis is.");
}

AttrType EveryAxis::Type() const {
  return OrAlso(per_axis.Type(),
                per_axis.count == 2 ? "4 whose last 2 count" : "5 whose last 3 count");
}

std::optional<Dims> EveryAxis::Parse(const Attr& attr) const {
  const std::optional<Dims> all = Integers{per_axis.each, per_axis.count + 2}.Parse(attr);
  return all ? Dims(all->begin() + 2, all->end()) : per_axis.Parse(attr);
}

absl::Status CheckImage(std::string_view name, Expr x, int spatial_rank) {
  RETURN_IF_ERROR(CheckRank(name, x, spatial_rank + 2));
  return CheckNotEmpty(name, x);
}

void VisitPadding(AttrVisitor& v, WindowAttrs& windows) {
  v.Optional("pad_mode", windows.pad_mode, OneOf{{"valid", "same", "pad"}},
             "`same` puts an odd element of padding at the end, and `pad` uses `padding`.");
  v.Optional("padding", windows.padding, Integers{{0}, 2 * windows.rank, true},
             windows.rank == 2 ? "Top, bottom, left and right."
                               : "Head, tail, top, bottom, left and right.");
}

}  // namespace opserve::ops::mindspore
