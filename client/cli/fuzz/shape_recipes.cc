// Ops that move elements, or make them.

#include <algorithm>

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

constexpr Range kAnything{.edges = Edges::kAll};
// For ops whose result is several times their input.
constexpr int64_t kFewElements = 2000;

Dims AddData(Draft& d, Dims shape) {
  d.Data(shape, kAnything);
  return shape;
}

// MindSpore takes as an attribute what ONNX takes as an operand.
void SetOrPass(Draft& d, const std::string& attribute, const Dims& values) {
  d.Has(attribute) ? d.Set(attribute, values) : d.Indices(values);
}

int64_t SetAxis(Draft& d, const Dims& shape) {
  const int64_t axis = d.Axis(shape);
  d.Set("axis", d.Spelt(axis, shape));
  return axis;
}

void Identity(Draft& d) {
  const int64_t count = d.Between("inputs", 1, 3);
  for (int64_t i = 0; i < count; ++i) AddData(d, d.Shape(0, 4));
  d.SetOutputCount(count);
}

void Flatten(Draft& d) {
  const Dims shape = AddData(d, d.Shape(1, 5));
  if (d.is_onnx()) SetAxis(d, shape);
}

void Shape(Draft& d) { d.GuessIntegers(AddData(d, d.Shape(0, 5, 64))); }

void Reshape(Draft& d) {
  const Dims shape = AddData(d, d.Shape(1, 5));
  Dims result = {1};
  for (const int64_t axis : d.Permutation(std::ssize(shape))) {
    if (d.Chance("new axis")) result.push_back(1);
    result.back() *= shape[axis];
  }
  if (d.Chance("inferred size")) result[d.Axis(result)] = -1;
  SetOrPass(d, "shape", result);
}

void Transpose(Draft& d) { d.Set("perm", d.Permutation(std::ssize(AddData(d, d.Shape(1, 5))))); }

void Squeeze(Draft& d) {
  Dims shape = d.Shape(1, 5);
  const int64_t axis = d.Axis(shape);
  shape[axis] = 1;
  AddData(d, shape);
  if (d.Is("onnx.Unsqueeze") || d.Chance("axes")) d.Indices({d.Spelt(axis, shape)});
}

void Expand(Draft& d) {
  const Dims shape = d.Shape(1, 5);
  AddData(d, d.Broadcasting(shape));
  d.Indices(shape);
}

void Tile(Draft& d) {
  Dims repeats = AddData(d, d.Shape(1, 4, kFewElements));
  for (int64_t& count : repeats) count = d.Size("repeats", 3);
  d.Indices(repeats);
}

void Concat(Draft& d) {
  Dims shape = d.Shape(1, 5, kFewElements);
  const int64_t axis = SetAxis(d, shape);
  for (int64_t left = d.Size("inputs", 6); left > 0; --left) {
    AddData(d, shape);
    shape[axis] = d.Size("part", 20);
  }
}

void QLinearConcat(Draft& d) {
  const auto add_quantization = [&] {
    d.Random({DType::kFloat32, {}}, {0.25, 4, Edges::kNone});
    d.Data({});
  };
  Dims shape = d.Shape(1, 5, kFewElements);
  const int64_t axis = SetAxis(d, shape);
  add_quantization();
  for (int64_t left = d.Size("inputs", 4); left > 0; --left) {
    d.Data(shape);
    add_quantization();
    shape[axis] = d.Size("part", 20);
  }
}

void Split(Draft& d) {
  Dims shape = d.Shape(1, 5, kFewElements);
  const int64_t axis = SetAxis(d, shape);
  Dims parts(d.Size("outputs", 4), shape[axis]);
  const bool is_uneven = d.is_onnx() && d.Chance("uneven");
  shape[axis] = 0;
  for (int64_t& part : parts) shape[axis] += part = is_uneven ? d.Size("part", 20) : part;
  AddData(d, shape);
  is_uneven ? d.Indices(parts) : d.Set(d.is_onnx() ? "num_outputs" : "output_num", parts.size());
  d.SetOutputCount(std::ssize(parts));
}

void SplitToSequence(Draft& d) {
  Dims shape = d.Shape(1, 5, kFewElements), parts(d.Size("parts", 4));
  const int64_t axis = SetAxis(d, shape);
  const bool is_uneven = d.Chance("uneven");
  if (is_uneven) {
    shape[axis] = 0;
    for (int64_t& part : parts) shape[axis] += part = d.Size("part", 20);
  }
  AddData(d, shape);
  if (is_uneven) {
    d.Indices(parts);
  } else if (d.Chance("split")) {
    d.Index(d.Size("part", 20));
  }
  d.SetOutputCount(4);
}

void ConcatFromSequence(Draft& d) {
  Dims shape = d.Shape(1, 4, kFewElements);
  const int64_t axis = SetAxis(d, shape), length = d.Size("length", 6);
  const bool stacks = d.Flag("new_axis");
  constexpr int64_t kColumns = 2 + kMaxRank;
  std::vector<double> table;
  int64_t end = 0;
  for (int64_t row = 1; row <= length; ++row) {
    if (!stacks && d.Chance("uneven")) shape[axis] = d.Size("part", 20);
    table.insert(table.end(), {static_cast<double>(end), static_cast<double>(shape.size())});
    table.insert(table.end(), shape.begin(), shape.end());
    table.resize(row * kColumns, 1);
    end += Product(shape);
  }
  AddData(d, {end});
  d.Given({DType::kInt64, {length, kColumns}}, table);
}

void Slice(Draft& d) {
  const Dims shape = AddData(d, d.Shape(1, 5));
  Dims axes = d.Permutation(std::ssize(shape)), starts, ends, steps;
  axes.resize(d.Between("axes", 1, std::ssize(shape)));
  for (const int64_t axis : axes) {
    const int64_t first = d.Between("start", 0, shape[axis] - 1);
    const int64_t last = d.Between("end", first, shape[axis]);
    const int64_t step = steps.emplace_back(d.Among("step", {1, 1, 2, 3, -1, -2}));
    starts.push_back(step > 0 ? first : last);
    ends.push_back(step > 0 ? last + 1 : first - 1 - shape[axis]);
  }
  for (const Dims& operand : {starts, ends, axes, steps}) d.Indices(operand);
}

void Padding(Draft& d) {
  Dims shape = d.Shape(1, 3, kFewElements);
  shape.push_back(1);
  AddData(d, shape);
  d.Set("pad_dim_size", d.Size("pad_dim_size", 70));
}

void Pad(Draft& d) {
  const Dims shape = AddData(d, d.Shape(1, 4, kFewElements));
  const auto amount = [&] { return d.Among("pad", {0, 0, 1, 2, 3, d.is_onnx() ? -1 : 5}); };
  Dims amounts(2 * shape.size());
  std::ranges::generate(amounts, amount);
  if (d.is_onnx()) {
    d.Indices(amounts);
    if (d.Chance("constant_value")) d.Data({});
    return;
  }
  std::vector<std::vector<int64_t>> pairs(shape.size());
  for (size_t i = 0; i < amounts.size(); ++i) pairs[i / 2].push_back(amounts[i]);
  d.Set("paddings", pairs);
}

void Trilu(Draft& d) {
  AddData(d, d.Shape(2, 4));
  if (d.Chance("k")) d.Index(d.Among("diagonal", {0, 1, -1, 3, -5, 100}));
}

void Blocks(Draft& d) {
  Dims shape = d.Shape(4, 4, kFewElements);
  const int64_t block = d.Size("blocksize", 4);
  for (const int axis : {2, 3}) shape[d.Is("onnx.DepthToSpace") ? 1 : axis] *= block;
  AddData(d, shape);
  d.Set("blocksize", block);
}

void Col2Im(Draft& d) {
  Dims input = {d.Size("batch", 3), d.Size("channels", 5), 1}, image, block, strides;
  for (int64_t left = d.Between("spatial axes", 1, 3); left > 0; --left) {
    const int64_t blocks = d.Size("blocks", 6);
    input[1] *= block.emplace_back(d.Size("block", 3));
    input[2] *= blocks;
    image.push_back((blocks - 1) * strides.emplace_back(d.Size("stride", 3)) + block.back());
  }
  d.Data(input, kTerms);
  d.Indices(image);
  d.Indices(block);
  d.Set("strides", strides);
  d.SetMagnitude(SumMagnitude(Product(block)));
}

void OneHot(Draft& d) {
  const Dims shape = d.Shape(1, 3, kFewElements);
  const int64_t depth = d.Size("depth", 20);
  d.RandomIndices(shape, depth + 1);
  d.Index(depth);
  AddData(d, {2});
  SetAxis(d, shape);
}

void Gather(Draft& d) {
  const Dims shape = AddData(d, d.Shape(1, 4, kFewElements));
  const int64_t size = shape[SetAxis(d, shape)];
  d.RandomIndices(d.Shape(0, 2, 40), size);
}

void GatherElements(Draft& d) {
  Dims shape = AddData(d, d.Shape(1, 4, kFewElements));
  const int64_t axis = SetAxis(d, shape);
  const int64_t size = std::exchange(shape[axis], d.Size("picks", 20));
  d.RandomIndices(shape, size);
}

// Indices [..., depth] into the first axes of `shape`. Gives the shape of what they pick.
Dims AddIndexTuples(Draft& d, const Dims& shape, Dims tuples) {
  const int64_t depth = d.Between("depth", 1, std::ssize(shape));
  Dims indices = tuples;
  indices.push_back(depth);
  d.RandomIndices(indices, *std::min_element(shape.begin(), shape.begin() + depth));
  tuples.insert(tuples.end(), shape.begin() + depth, shape.end());
  return tuples;
}

void GatherND(Draft& d) {
  const Dims shape = AddData(d, d.Shape(1, 4, kFewElements));
  AddIndexTuples(d, shape, d.Shape(0, 2, 20));
}

// ONNX leaves open which of two updates of one element stays, so only reductions get several.
void Scatter(Draft& d) {
  Dims shape = d.Shape(1, 4, kFewElements);
  d.Data(shape);
  const int64_t count = d.Word("reduction") == "none" ? 1 : d.Size("updates", 6);
  d.SetMagnitude(8);
  if (d.Is("onnx.ScatterND")) return d.Data(AddIndexTuples(d, shape, {count}));
  const int64_t axis = SetAxis(d, shape);
  const int64_t size = std::exchange(shape[axis], count);
  d.RandomIndices(shape, size);
  d.Data(shape);
}

void DynamicStitch(Draft& d) {
  const Dims shape = d.Shape(1, 3, kFewElements);
  const int64_t parts = d.Size("parts", 3);
  for (int64_t i = 0; i < parts; ++i) d.RandomIndices({shape[0]}, 6, /*from_end=*/false);
  for (int64_t i = 0; i < parts; ++i) AddData(d, shape);
}

void Constant(Draft& d) { d.Set("value_float", d.Between("value", 0, 9) / 4.0); }

void ConstantOfShape(Draft& d) {
  d.Indices(d.Shape(1, 4));
  d.Set("value", d.Between("value", 0, 1));
}

void Sequence(Draft& d) {
  const int64_t start = d.Between("start", 0, 20), step = d.Size("step", 5);
  const int64_t limit = start + d.Size("length", 100);
  for (const int64_t value : {start, limit, step}) {
    d.Given({d.dtype(), {}}, {static_cast<double>(value)});
  }
}

}  // namespace

std::vector<RecipeEntry> ShapeRecipes() {
  return {
      {"Identity", Identity},
      {"Flatten onnx.Flatten", Flatten},
      {"onnx.Shape", Shape},
      {"Reshape onnx.Reshape", Reshape},
      {"Transpose onnx.Transpose", Transpose},
      {"onnx.Squeeze onnx.Unsqueeze", Squeeze},
      {"onnx.Expand", Expand},
      {"onnx.Tile", Tile},
      {"Concat onnx.Concat", Concat},
      {"onnx.microsoft.QLinearConcat", QLinearConcat},
      {"Split onnx.Split", Split},
      {"onnx.SplitToSequence", SplitToSequence},
      {"onnx.ConcatFromSequence", ConcatFromSequence},
      {"onnx.Slice", Slice},
      {"Padding", Padding},
      {"Pad onnx.Pad", Pad},
      {"onnx.Trilu", Trilu},
      {"onnx.DepthToSpace onnx.SpaceToDepth", Blocks},
      {"onnx.Col2Im", Col2Im},
      {"onnx.OneHot", OneHot},
      {"Gather onnx.Gather", Gather},
      {"onnx.GatherElements", GatherElements},
      {"onnx.GatherND", GatherND},
      {"onnx.ScatterElements onnx.ScatterND", Scatter},
      {"DynamicStitch", DynamicStitch},
      {"onnx.Constant", Constant},
      {"onnx.ConstantOfShape", ConstantOfShape},
      {"onnx.Range", Sequence},
  };
}

}  // namespace opserve::fuzz
