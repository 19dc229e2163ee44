// Ops on images: convolutions, pools, resampling and boxes.

#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

// Multiply-adds in a convolution, which the reference does one at a time.
constexpr int64_t kWork = 2'000'000;

// Each member has an entry per spatial axis.
struct Windows {
  Dims kernel, stride, dilation, before, after;

  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
};

Dims Join(Dims a, const Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

int SpatialRank(Draft& d) {
  if (d.is_onnx()) return static_cast<int>(d.Among("spatial axes", {1, 2, 2, 2, 3}));
  return absl::StrContains(d.op().name, "3D") ? 3 : 2;
}

// Often the same on every axis, since that is what kernels specialise in.
Windows DrawWindows(Draft& d, int rank) {
  const bool is_square = d.Chance("square");
  const auto per_axis = [&](std::string_view name, const std::vector<int64_t>& options) {
    Dims values;
    while (std::ssize(values) < rank) {
      values.push_back(is_square && !values.empty() ? values[0] : d.Among(name, options));
    }
    return values;
  };
  const bool dilates = d.Has("dilation") || d.Has("dilations");
  return {per_axis("kernel", rank == 3 ? std::vector<int64_t>{1, 2, 3, 3}
                                       : std::vector<int64_t>{1, 2, 3, 3, 3, 4, 5, 7}),
          per_axis("stride", {1, 1, 1, 2, 2, 3}),
          dilates ? per_axis("dilation", {1, 1, 1, 1, 2, 3}) : Dims(rank, 1), Dims(rank),
          Dims(rank)};
}

void DrawPadding(Draft& d, Windows& w) {
  const bool is_centred = !d.Chance("uneven padding");
  for (size_t axis = 0; axis < w.kernel.size(); ++axis) {
    const int64_t most = w.span(axis) - 1;
    w.before[axis] = is_centred ? most / 2 : d.Between("before", 0, most);
    w.after[axis] = is_centred ? most / 2 : d.Between("after", 0, most - w.before[axis]);
  }
}

// Top, bottom, left and right.
Dims SideBySide(const Windows& w) {
  Dims padding;
  for (size_t axis = 0; axis < w.kernel.size(); ++axis) {
    padding.insert(padding.end(), {w.before[axis], w.after[axis]});
  }
  return padding;
}

void SetUnlessOnes(Draft& d, const std::string& attribute, const Dims& values) {
  if (std::ranges::max(values) > 1) d.Set(attribute, values);
}

// Sets all but the kernel's size. Says whether the padding is explicit.
bool SetWindows(Draft& d, Windows& w) {
  SetUnlessOnes(d, d.is_onnx() ? "strides" : "stride", w.stride);
  SetUnlessOnes(d, d.is_onnx() ? "dilations" : "dilation", w.dilation);
  if (d.is_onnx()) {
    const bool is_explicit = !d.Has("auto_pad") || !d.Chance("automatic padding", 0.3);
    if (is_explicit) d.KeepDefault("auto_pad");
    if (!is_explicit || !d.Chance("padded", 0.7)) return is_explicit;
    DrawPadding(d, w);
    d.Set("pads", Join(w.before, w.after));
    return true;
  }
  if (d.Word("pad_mode") != "pad") return false;
  DrawPadding(d, w);
  d.Set("padding", SideBySide(w));
  return true;
}

// Spatial sizes with room for about `windows` windows. Some are smaller than one window.
Dims DrawSizes(Draft& d, const Windows& w, int64_t windows) {
  const auto most = std::clamp<int64_t>(std::pow(windows, 1.0 / w.kernel.size()), 2, 70);
  const bool holds_window = d.Chance("holds a window", 0.9);
  Dims sizes;
  for (size_t axis = 0; axis < w.kernel.size(); ++axis) {
    sizes.push_back(d.Size("size", most) + (holds_window ? w.span(axis) - 1 : 0));
  }
  return sizes;
}

Dims Image(int64_t count, int64_t channels, const Dims& sizes, bool channels_last = false) {
  return channels_last ? Join(Join({count}, sizes), {channels}) : Join({count, channels}, sizes);
}

void Pool(Draft& d) {
  Windows w = DrawWindows(d, SpatialRank(d));
  d.Set(d.is_onnx() ? "kernel_shape" : "kernel_size", w.kernel);
  if (!SetWindows(d, w)) d.KeepDefault("ceil_mode");
  if (d.Has("divisor_override") && d.Chance("divisor", 0.2)) {
    d.Set("divisor_override", d.Size("divisor_override", 9));
  }
  const int64_t batch = d.Size("batch", 3), channels = d.Size("channels", 40);
  const Dims sizes = DrawSizes(d, w, Draft::kElements / (batch * channels));

  d.Data(Image(batch, channels, sizes, d.Word("data_format") == "NHWC"), d.domain());
  if (d.Is("onnx.MaxPool") && d.Chance("indices", 0.2)) d.SetOutputCount(2);
  if (d.domain().edges != Edges::kAll) d.SetMagnitude(4);  // It sums.
}

void GlobalPool(Draft& d) { d.Data(d.Shape(3, 5), kTerms); }

void MaxUnpool(Draft& d) {
  Dims shape = d.Shape(3, 5, 1000);
  const Dims window(shape.size() - 2, d.Size("window", 3));
  d.Data(shape);
  d.RandomIndices(shape, Product(shape) * Product(window), /*from_end=*/false);
  d.Set("kernel_shape", window);
  d.Set("strides", window);
  for (size_t axis = 2; axis < shape.size(); ++axis) shape[axis] = shape[axis] * window[0] + 1;
  if (d.Chance("output_shape")) d.Indices(shape);
}

void MaxRoiPool(Draft& d) {
  const Dims shape = d.Shape(4, 4, 4000);
  const int64_t count = d.Size("regions", 5);
  std::vector<double> regions;
  for (int64_t i = 0; i < count; ++i) {
    regions.push_back(d.Between("image", 0, shape[0] - 1));
    for (const int axis : {3, 2, 3, 2})
      regions.push_back(d.Between("corner", 0, shape[axis] + 3) - 2);
  }
  d.Data(shape, d.domain());
  d.Given({DType::kFloat32, {count, 5}}, regions);
  d.Set("pooled_shape", Dims{d.Size("height", 4), d.Size("width", 4)});
}

// Per group.
struct Channels {
  int64_t groups, in, out;
};

Channels DrawChannels(Draft& d, int64_t most) {
  if (d.Chance("depthwise", 0.2)) return {d.Size("groups", most), 1, d.Among("out", {1, 1, 1, 2})};
  const int64_t groups = d.Among("groups", {1, 1, 1, 2, 3});
  return {groups, d.Size("in", most / groups), d.Size("out", most / groups)};
}

// A layer with windows of 3 and work enough for the kernels that only real networks get, such as
// Winograd's. A stem has few channels, and kernels of its own.
void HeavyConv(Draft& d) {
  const int rank = std::max(SpatialRank(d), 2);
  const int64_t in = d.Chance("stem", 0.25) ? 3 : d.Between("in", 1, 48) + 32;
  const int64_t out = d.Between("out", 1, 48) + 32;
  const Dims kernel(rank, 3);
  const int64_t terms = in * Product(kernel);
  const auto least = static_cast<int64_t>(std::sqrt(5 * kWork / (terms * out))) + 2;
  Dims sizes = {least + d.Size("size", 4), least + d.Size("size", 4)};
  if (rank == 3) sizes.insert(sizes.begin(), 3);
  d.Data(Image(1, in, sizes), kTerms);
  d.Data(d.op().name.ends_with("Transpose") ? Image(in, out, kernel) : Image(out, in, kernel),
         kWeights);
  d.KeepAsParameter();
  if (d.Chance("bias")) d.Data({out});
  d.KeepDefault("data_format");
  d.SumProducts(4 * ProductMagnitude(terms));
}

void Conv(Draft& d) {
  if (d.Awkward("heavy", 0.12)) return HeavyConv(d);
  const int rank = SpatialRank(d);
  Windows w = DrawWindows(d, rank);
  const bool is_padded = SetWindows(d, w);
  const auto [groups, in, out] = DrawChannels(d, rank == 3 ? 24 : 72);
  if (groups > 1) d.Set("group", groups);
  const bool is_transposed = d.op().name.ends_with("Transpose");
  if (is_padded && d.Has("output_padding") && d.Chance("output_padding")) {
    Dims extra = w.stride;
    for (int64_t& amount : extra) amount = d.Between("extra", 0, amount - 1);
    d.Set("output_padding", extra);
  }
  const int64_t batch = d.Size("batch", 3), terms = in * Product(w.kernel);
  const int64_t spread = is_transposed ? Product(w.stride) * Product(w.dilation) : 1;
  const Dims sizes = DrawSizes(d, w, kWork / (batch * groups * out * terms * spread));
  const bool channels_last = d.Word("data_format") == "NHWC";
  d.Data(Image(batch, groups * in, sizes, channels_last), kTerms);
  d.Data(is_transposed ? Image(groups * in, out, w.kernel)
                       : Image(groups * out, in, w.kernel, channels_last),
         kWeights);
  if (d.Chance("bias")) d.Data({groups * out});
  d.SumProducts(2 * ProductMagnitude(terms));
}

void SetDeformation(Draft& d, Windows& w, int64_t groups, int64_t offset_groups) {
  if (d.Is("onnx.DeformConv")) {
    SetWindows(d, w);
    d.Set("group", groups);
    return d.Set("offset_group", offset_groups);
  }
  DrawPadding(d, w);
  d.Set("groups", groups);
  if (d.is_onnx()) {
    w.after = w.before;
    d.Set("stride", w.stride);
    d.Set("dilation", w.dilation);
    d.Set("padding", w.before);
    return d.Set("deform_groups", offset_groups);
  }
  d.Set("kernel_size", w.kernel);
  d.Set("strides", Join({1, 1}, w.stride));
  d.Set("dilations", Join({1, 1}, w.dilation));
  d.Set("padding", SideBySide(w));
  d.Set("deformable_groups", offset_groups);
  d.KeepDefault("modulated");
}

void DeformConv(Draft& d) {
  Windows w = DrawWindows(d, 2);
  const int64_t groups = d.Size("groups", 2), offset_groups = d.Size("offset groups", 2);
  SetDeformation(d, w, groups, offset_groups);
  const int64_t batch = d.Size("batch", 2), in = offset_groups * d.Size("in", 10);
  const int64_t out = groups * d.Size("out", 20), taps = Product(w.kernel);
  Dims sizes, places;
  for (const size_t axis : {0, 1}) {
    const int64_t room = d.Size("size", 10) - 1;
    sizes.push_back(w.span(axis) + room);
    places.push_back((room + w.before[axis] + w.after[axis]) / w.stride[axis] + 1);
  }
  const auto per_tap = [&](int64_t count, Range range) {
    d.Data(Image(batch, count * offset_groups * taps, places), range);
  };
  const Dims weight = Image(out, in, w.kernel);
  d.Data(Image(batch, groups * in, sizes));
  if (d.Is("DeformableConv2D")) {
    d.Data(weight);
    per_tap(3, {-2, 2});
    if (d.Chance("bias")) d.Data({out});
  } else if (d.Is("onnx.DeformConv")) {
    d.Data(weight);
    per_tap(2, {});
    d.Chance("bias") ? d.Data({out}) : d.LeaveOut();
    if (d.Chance("mask")) per_tap(1, {0, 1});
  } else {
    per_tap(2, {});
    per_tap(1, {0, 1});
    d.Data(weight);
    if (d.Chance("bias")) d.Data({out});
  }
  d.SetMagnitude(2 * ProductMagnitude(in * taps));
}

Dims AddImage(Draft& d) {
  const Dims shape = {d.Size("batch", 2), d.Size("channels", 10), d.Size("height", 24),
                      d.Size("width", 24)};
  d.Data(shape);
  d.SetMagnitude(8);
  return shape;
}

// An interpolated integer is rounded, so a last bit could move it by 1.
void InterpolateOnlyFloats(Draft& d) {
  if (!IsFloat(d.dtype()) && d.Has("mode")) d.Set("mode", "nearest");
}

void Resize(Draft& d) {
  const Dims shape = AddImage(d);
  const Dims sizes = {d.Size("new height", 40), d.Size("new width", 40)};
  if (!d.is_onnx()) return d.Set("size", sizes);
  InterpolateOnlyFloats(d);
  d.Set("axes", {2, 3});
  const bool crops = d.Word("coordinate_transformation_mode") == "tf_crop_and_resize";
  crops ? d.Given({DType::kFloat32, {4}}, {0.25, -0.125, 0.875, 1.25}) : d.LeaveOut();
  if (d.Chance("by scales")) {
    return d.Given({DType::kFloat32, {2}},
                   {(sizes[0] + 0.25) / shape[2], (sizes[1] + 0.25) / shape[3]});
  }
  d.LeaveOut();
  d.Indices(sizes);
}

void GridSample(Draft& d) {
  const Dims shape = AddImage(d);
  InterpolateOnlyFloats(d);
  d.Random({IsFloat(d.dtype()) ? d.dtype() : DType::kFloat32,
            {shape[0], d.Size("rows", 12), d.Size("columns", 12), 2}},
           {-1.5, 1.5});
}

void RoiAlign(Draft& d) {
  const Dims shape = AddImage(d);
  const int64_t boxes = d.Size("boxes", 6);
  d.Data({boxes, 4}, {0, 1.0 + std::max(shape[2], shape[3])});
  d.RandomIndices({boxes}, shape[0], /*from_end=*/false);
  d.Set("output_height", d.Size("output_height", 5));
  d.Set("output_width", d.Size("output_width", 5));
  d.Set("sampling_ratio", d.Among("sampling_ratio", {0, 1, 2}));
  d.Set("spatial_scale", d.Among<double>("spatial_scale", {1, 0.5}));
}

// No ratio of small whole numbers is near the threshold of overlap.
void NonMaxSuppression(Draft& d) {
  const int64_t batch = d.Size("batch", 2), boxes = d.Size("boxes", 300);
  d.Data({batch, boxes, 4}, {0, 8});
  d.Data({batch, d.Size("classes", 3), boxes});
  d.Indices({d.Size("most", 50)});
  d.Given({DType::kFloat32, {1}}, {d.Among<double>("overlap", {0.4142, 0.1013, 0.7071})});
  if (d.Chance("score_threshold")) d.Random({DType::kFloat32, {1}});
}

void FractionalPoolGrad(Draft& d) {
  Dims rows = {0}, columns = {0};
  for (Dims* bounds : {&rows, &columns}) {
    for (int64_t left = d.Size("windows", 5); left > 0; --left)
      bounds->push_back(bounds->back() + d.Size("window", 3));
  }
  const Dims input = {d.Size("batch", 2), rows.back(), columns.back(), d.Size("channels", 9)};
  const Dims output = {input[0], std::ssize(rows) - 1, std::ssize(columns) - 1, input[3]};
  if (d.Is("FractionalMaxPoolGrad")) {
    d.Data(input, d.domain());
    d.Data(output, d.domain());
  } else {
    d.Set("orig_input_tensor_shape", input);
  }
  d.Data(output, d.domain());
  d.Indices(rows);
  d.Indices(columns);
  d.SetMagnitude(SumMagnitude(4));
}

}  // namespace

std::vector<RecipeEntry> WindowRecipes() {
  return {
      {"FractionalMaxPoolGrad FractionalAvgPoolGrad", FractionalPoolGrad},
      {"family:pooling", Pool},
      {"onnx.GlobalAveragePool onnx.GlobalMaxPool", GlobalPool},
      {"family:convolution", Conv},
      {"DeformableConv2D onnx.DeformConv onnx.MMCVModulatedDeformConv2d", DeformConv},
      {"ResizeBilinear ResizeNearestNeighbor onnx.Resize", Resize},
      {"onnx.GridSample", GridSample},
      {"onnx.RoiAlign", RoiAlign},
      {"onnx.MaxRoiPool", MaxRoiPool},
      {"onnx.MaxUnpool", MaxUnpool},
      {"onnx.NonMaxSuppression", NonMaxSuppression},
  };
}

}  // namespace opserve::fuzz
