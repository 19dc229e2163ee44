// ONNX's random and signal ops.

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

void RandomOfShape(Draft& d) {
  d.Set("shape", d.Shape(0, 4));
  d.Set("dtype", std::string(NameOf(d.dtype())));
  d.FollowResult();
}

// Short ones are a single product. The others have two stages or three, or a large prime factor.
int64_t Length(Draft& d) {
  if (!d.Awkward("long", 0.5)) return d.Size("length", 64);
  return d.Among("long length", {65, 67, 128, 134, 400, 509, 1024, 4200});
}

void Dft(Draft& d) {
  Dims shape = d.Shape(1, 3, 24);
  const int64_t axis = d.Axis(shape), length = Length(d);
  const bool is_resized = d.Chance("resized", 0.3);
  shape[axis] = is_resized ? d.Size("size", 2 * length) : length;
  shape.push_back(d.Between("parts", 1, 2));
  d.Data(shape, d.domain());
  is_resized ? d.Index(length) : d.LeaveOut();
  d.Index(d.Spelt(axis, shape));
  d.SetMagnitude(ProductMagnitude(length));
}

void Stft(Draft& d) {
  const int64_t length = Length(d), step = d.Size("step", 2 * length);
  const int64_t size = length + d.Size("rest", 6 * step) - 1;
  d.Data({d.Size("batch", 3), size, d.Between("parts", 1, 2)}, d.domain());
  d.Index(step);
  const bool is_windowed = d.Chance("window");
  is_windowed ? d.Data({length}, d.domain()) : d.LeaveOut();
  if (!is_windowed || d.Chance("frame_length")) d.Index(length);
  d.SetMagnitude(ProductMagnitude(length));
}

void MelWeightMatrix(Draft& d) {
  d.Index(d.Size("bands", 80));
  d.Index(d.Size("length", 512));
  d.Index(2048);
  d.Given({d.dtype(), {}}, {4.0 * static_cast<double>(d.Between("lower", 1, 50))});
  d.Given({d.dtype(), {}}, {8.0 * static_cast<double>(d.Between("upper", 30, 120))});
  d.Set("output_datatype", std::string(NameOf(d.dtype())));
}

}  // namespace

std::vector<RecipeEntry> SignalRecipes() {
  return {
      {"onnx.RandomNormal onnx.RandomUniform", RandomOfShape},
      {"onnx.DFT", Dft},
      {"onnx.STFT", Stft},
      {"onnx.MelWeightMatrix", MelWeightMatrix},
  };
}

}  // namespace opserve::fuzz
