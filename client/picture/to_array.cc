#include "client/picture/to_array.h"

#include <algorithm>
#include <cmath>

#include "client/lib/bridge.h"
#include "client/picture/resize.h"

namespace opserve::client::picture {
namespace {

using internal::Throw;

struct Layout {
  int64_t batch = 1;
  int64_t channels = 3;
  bool channels_first = true;
  Size size;
};

Size FillDynamicSides(Size wanted, Size own) {
  const auto in_proportion = [](int64_t side, int64_t other_wanted, int64_t other_own) {
    const double scale = static_cast<double>(other_wanted) / static_cast<double>(other_own);
    return static_cast<int64_t>(
        std::clamp(std::round(static_cast<double>(side) * scale), 1.0, 1e18));
  };
  if (wanted.width == kDynamic && wanted.height == kDynamic) return own;
  if (wanted.width == kDynamic) wanted.width = in_proportion(own.width, wanted.height, own.height);
  if (wanted.height == kDynamic) wanted.height = in_proportion(own.height, wanted.width, own.width);
  return wanted;
}

Layout LayoutOf(const TensorType& declared, Size upright) {
  const Shape& shape = declared.shape;
  const bool has_batch = shape.size() == 4;
  if (has_batch || shape.size() == 3) {
    const auto sizes = std::span(shape).last<3>();
    const auto layout = [&](bool first, int64_t channels) {
      const Size wanted = first ? Size{sizes[2], sizes[1]} : Size{sizes[1], sizes[0]};
      return Layout{has_batch && shape[0] != kDynamic ? shape[0] : 1, channels, first,
                    FillDynamicSides(wanted, upright)};
    };
    if (sizes[0] == 1 || sizes[0] == 3) return layout(true, sizes[0]);
    if (sizes[2] == 1 || sizes[2] == 3) return layout(false, sizes[2]);
    if (has_batch && sizes[0] == kDynamic) return layout(true, 3);
    if (has_batch && sizes[2] == kDynamic) return layout(false, 3);
  }
  Throw(Reason::kShapeMismatch,
        "a picture needs an input of [N,C,H,W] or [N,H,W,C] with 1 or 3 channels, got {}",
        ToString(declared));
}

Shape ShapeOf(const Layout& layout, size_t rank) {
  const auto& [batch, channels, channels_first, size] = layout;
  const Shape whole = channels_first ? Shape{batch, channels, size.height, size.width}
                                     : Shape{batch, size.height, size.width, channels};
  return {whole.end() - static_cast<int64_t>(rank), whole.end()};
}

std::vector<double> PerChannel(std::string_view name, const std::vector<double>& values,
                               double otherwise, int64_t channels) {
  if (std::ssize(values) == channels) return values;
  if (values.size() > 1) {
    Throw(Reason::kInvalidRequest, "the {} has {} values, but the input has {} channel{}", name,
          values.size(), channels, channels == 1 ? "" : "s");
  }
  std::vector<double> repeated(channels, values.empty() ? otherwise : values[0]);
  return repeated;
}

double ChannelOf(std::span<const double> pixel, int64_t channel, int64_t channels) {
  if (pixel.size() == 1) return pixel[0];
  if (channels == 3) return pixel[channel];
  return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];  // The luma of ITU-R BT.601.
}

}  // namespace

Array ToArray(const Picture& picture, const TensorType& declared,
              const Normalization& normalization) {
  const bool is_float = IsFloat(internal::ToCore(declared).dtype);
  if (declared.dtype == DType::kBool || declared.dtype == DType::kInt8) {
    Throw(Reason::kDtypeMismatch, "{} cannot hold a picture's 0 to 255", ToString(declared));
  }
  if (!is_float && !normalization.empty()) {
    Throw(Reason::kDtypeMismatch, "a mean and a deviation need an input of floats, got {}",
          ToString(declared));
  }
  const Orientation& orientation = picture.orientation;
  const Layout layout = LayoutOf(declared, orientation.Turn(picture.size));
  const auto& [batch, channels, channels_first, size] = layout;
  CheckSize(size, batch);
  const std::vector<double> mean = PerChannel("mean", normalization.mean, 0, channels);
  const std::vector<double> deviation =
      PerChannel("deviation", normalization.deviation, 1, channels);

  const Size stored = orientation.Turn(size);
  const std::vector<double> resized = Resize(picture, stored);
  const auto pixel_at = [&](int64_t x, int64_t y) {
    if (orientation.transpose) std::swap(x, y);
    if (orientation.mirror_x) x = stored.width - 1 - x;
    if (orientation.mirror_y) y = stored.height - 1 - y;
    return std::span(resized).subspan((y * stored.width + x) * picture.channels, picture.channels);
  };
  const int64_t area = size.width * size.height;
  std::vector<double> values(batch * area * channels);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = (channels_first ? i / area : i) % channels;
    const int64_t at = (channels_first ? i : i / channels) % area;
    const double value =
        ChannelOf(pixel_at(at % size.width, at / size.width), channel, channels) / kWhite;
    values[i] = is_float ? (value - mean[channel]) / deviation[channel] : std::round(value * 255);
  }
  return Array::FromDoubles({declared.dtype, ShapeOf(layout, declared.shape.size())}, values);
}

}  // namespace opserve::client::picture
