#include "server/import/onnx/sequence.h"

#include "kernels/ops/onnx/packed_sequence.h"

namespace opserve::onnx_import {
namespace {

namespace columns = ops::onnx::packed_sequence;

std::optional<int64_t> ConstantInt(const NetworkWriter& writer, const std::string& name) {
  const Tensor* tensor = writer.FindParameter(name);
  if (tensor == nullptr || tensor->type().element_count() != 1) return std::nullopt;
  // Any larger number is as far out of range.
  constexpr double kLargest = 0x1p52;
  return static_cast<int64_t>(std::clamp(tensor->ToValues()[0], -kLargest, kLargest));
}

}  // namespace

Sequence::Sequence(Steps& steps, std::optional<DType> dtype)
    : steps_(&steps), state_(std::make_shared<State>(dtype, steps.writer().subgraph())) {}

Sequence Sequence::Listed(Steps& steps, std::optional<DType> dtype, NameList tensors) {
  steps.Charge(tensors);
  Sequence sequence(steps, dtype);
  sequence.state_->length = tensors.size();
  sequence.state_->shared_list = std::make_shared<NameList>(std::move(tensors));
  return sequence;
}

Sequence Sequence::FromPacked(Steps& steps, Packed packed) {
  Sequence sequence(steps, steps.writer().DTypeOf(packed.values));
  sequence.state_->packed = std::move(packed);
  return sequence;
}

Sequence Sequence::Split(Steps& steps, const std::string& input, const std::string& split,
                         int64_t axis, bool keeps_axis) {
  NetworkWriter& writer = steps.writer();
  Sequence sequence(steps, writer.DTypeOf(input));
  // The specification ignores keepdims beside a split. ONNX Runtime does not if that is the scalar
  // 1, which is how PyTorch has exported unbind.
  const bool are_single =
      split.empty() || (ConstantInt(writer, split) == 1 && writer.DeclaredShape(split)->empty());
  const Parts& parts = sequence.state_->parts.emplace(
      input, steps.NewName("values"), steps.NewName("table"), steps.NewName("starts"),
      steps.NewName("sizes"), axis, are_single, keeps_axis || !are_single);
  Attrs attrs = Steps::Axis(axis);
  attrs["keepdims"] = {parts.keep_axis};
  steps.Add({"SplitToSequence",
             {input, are_single ? "" : split},
             {parts.values, parts.table, parts.starts, parts.sizes}},
            std::move(attrs));
  writer.DeclareDType(parts.values, sequence.dtype());
  for (const std::string& name : {parts.table, parts.starts, parts.sizes}) {
    writer.DeclareDType(name, DType::kInt64);
  }
  return sequence;
}

std::optional<std::span<const std::string>> Sequence::list() const {
  if (state_->shared_list == nullptr) return std::nullopt;
  return std::span(*state_->shared_list).first(state_->length);
}

const Sequence::Packed& Sequence::Pack() const {
  if (state_->packed) return *state_->packed;
  Steps& s = *steps_;
  const NetworkWriter::Redirect at_home(s.writer(), state_->home);
  if (const std::optional<Parts>& parts = state_->parts) {
    return state_->packed.emplace(parts->values, parts->table, Length(),
                                  s.Op("Shape", {parts->values}));
  }
  const Packed empty{s.Filled({dtype().value_or(DType::kFloat32), {0}}, 0),
                     s.Filled({DType::kInt64, {0, columns::kColumns}}, 0), s.Int(0),
                     s.IntVector(0)};
  return state_->packed.emplace(list()->empty() ? empty : Extended(empty, *list()));
}

Sequence::Packed Sequence::Extended(const Packed& base,
                                    std::span<const std::string> tensors) const {
  Steps& s = *steps_;
  NameList values = {base.values}, rows = {base.table};
  std::string end = base.end;
  const std::string ones = s.Filled({DType::kInt64, {kMaxRank}}, 1);
  for (const std::string& tensor : tensors) {
    const std::string shape = s.Op("Shape", {tensor});
    const std::string padded =
        s.Op("Concat", {end, s.Op("Shape", {shape}), shape, ones}, Steps::Axis(0));
    const std::string row = s.Op("Slice", {padded, s.IntVector(0), s.IntVector(columns::kColumns)});
    rows.push_back(s.Op("Unsqueeze", {row, s.IntVector(0)}));
    values.push_back(s.Reshape(tensor, s.IntVector(-1)));
    end = s.Op("Add", {end, s.Op("Size", {tensor})});
  }
  // Before the appends, each of which ends a stage in a loop.
  std::string length = s.Op("Add", {base.length, s.Int(std::ssize(tensors))});
  return {s.Op("Concat", std::move(values), Steps::Axis(0)),
          s.Op("Concat", std::move(rows), Steps::Axis(0)), std::move(length), std::move(end)};
}

std::string Sequence::Length() const {
  if (list()) return steps_->Int(std::ssize(*list()));
  return state_->parts ? steps_->Op("Size", {state_->parts->starts}) : Pack().length;
}

std::optional<size_t> Sequence::PlaceOf(const std::string& position, size_t end) const {
  const std::optional<int64_t> given = ConstantInt(steps_->writer(), position);
  if (!list() || !given) return std::nullopt;
  const int64_t place = *given < 0 ? *given + std::ssize(*list()) : *given;
  return place >= 0 && std::cmp_less(place, end) ? std::optional<size_t>(place) : std::nullopt;
}

std::string Sequence::AsScalar(const std::string& position) const {
  Steps& s = *steps_;
  if (const std::optional<int64_t> given = ConstantInt(s.writer(), position)) return s.Int(*given);
  return s.Reshape(s.AsInt64(position), s.Filled({DType::kInt64, {0}}, 0));
}

std::string Sequence::Checked(const std::string& position, const std::string& end) const {
  Steps& s = *steps_;
  const std::string given = AsScalar(position);
  std::string place =
      s.Op("Where", {s.Op("Less", {given, s.Int(0)}), s.Op("Add", {given, Length()}), given});
  s.Require(s.Op("And", {s.Op("GreaterOrEqual", {place, s.Int(0)}), s.Op("Less", {place, end})}),
            "a position within the sequence");
  return place;
}

std::string Sequence::At(const std::string& position) const {
  if (const std::optional<size_t> place = PlaceOf(position, state_->length)) {
    return (*list())[*place];
  }
  return state_->parts ? PartAt(AsScalar(position)) : PackedAt(AsScalar(position));
}

std::string Sequence::PartAt(const std::string& position) const {
  Steps& s = *steps_;
  const Parts& parts = *state_->parts;
  const std::string axes = s.IntVector(parts.axis);
  if (parts.are_single) {
    const std::string part = s.Op("Gather", {parts.input, position}, Steps::Axis(parts.axis));
    return parts.keep_axis ? s.Op("Unsqueeze", {part, axes}) : part;
  }
  const std::string start = s.Op("Gather", {parts.starts, position});
  const std::string size = s.Op("Gather", {parts.sizes, position});
  if (s.writer().FindParameter(position) != nullptr) {
    return s.Op("Slice", {parts.input, start, s.Op("Add", {start, size}), axes});
  }
  // A slice would need a plan for each start.
  const std::string places = s.Op("Add", {s.Arange(size), start});
  return s.Op("Gather", {parts.input, places}, Steps::Axis(parts.axis));
}

std::string Sequence::PackedAt(const std::string& position) const {
  Steps& s = *steps_;
  const Packed& packed = Pack();
  // One out of range is reported at the first of these, or at the second if it is a constant.
  const std::string row = s.NewName("position in the sequence");
  const std::string shape = s.NewName("shape at that position in the sequence");
  s.Add({"Gather", {packed.table, position}, {row}});
  const std::string first = s.Int(columns::kSizes);
  const std::string last = s.Op("Add", {s.Op("Gather", {row, s.Int(columns::kRank)}), first});
  s.Add({"Slice", {row, first, last}, {shape}});
  const std::string shaped = s.Op("Expand", {s.Bool(false), shape});
  const std::string places = s.Reshape(s.Arange(s.Op("Size", {shaped})), s.Op("Shape", {shaped}));
  const std::string offset = s.Op("Gather", {row, s.Int(columns::kOffset)});
  return s.Op("Gather", {packed.values, s.Op("Add", {places, offset})});
}

Sequence Sequence::Insert(const std::string& tensor, const std::string& position) const {
  Steps& s = *steps_;
  const size_t length = state_->length;
  const std::optional<size_t> place =
      list() && position.empty() ? length : PlaceOf(position, length + 1);
  if (place == length && state_->shared_list->size() == length) {
    Sequence longer(s, dtype());
    longer.state_->shared_list = state_->shared_list;
    longer.state_->shared_list->push_back(tensor);
    longer.state_->length = length + 1;
    return longer;
  }
  if (place) {
    NameList tensors(list()->begin(), list()->end());
    tensors.insert(tensors.begin() + static_cast<int64_t>(*place), tensor);
    return Listed(s, dtype(), std::move(tensors));
  }
  Packed longer = Extended(Pack(), {&tensor, 1});
  if (!position.empty()) {
    const std::string at = Checked(position, longer.length), all = s.Arange(longer.length);
    const std::string old = s.Op("Sub", {all, s.AsInt64(s.Op("Greater", {all, at}))});
    const std::string order = s.Op("Where", {s.Op("Equal", {all, at}), Length(), old});
    longer.table = s.Op("Gather", {longer.table, order});
  }
  return FromPacked(s, std::move(longer));
}

Sequence Sequence::Erase(const std::string& position) const {
  Steps& s = *steps_;
  if (position.empty()) return Erase(s.Int(-1));
  if (const std::optional<size_t> place = PlaceOf(position, state_->length)) {
    NameList tensors(list()->begin(), list()->end());
    tensors.erase(tensors.begin() + static_cast<int64_t>(*place));
    return Listed(s, dtype(), std::move(tensors));
  }
  Packed shorter = Pack();
  const std::string at = Checked(position, shorter.length);
  shorter.length = s.Op("Sub", {shorter.length, s.Int(1)});
  const std::string all = s.Arange(shorter.length);
  const std::string kept = s.Op("Add", {all, s.AsInt64(s.Op("GreaterOrEqual", {all, at}))});
  shorter.table = s.Op("Gather", {shorter.table, kept});
  return FromPacked(s, std::move(shorter));
}

void Sequence::Concat(int64_t axis, bool new_axis, const std::string& output) const {
  Steps& s = *steps_;
  Attrs attrs = Steps::Axis(axis);
  if (!list() || list()->empty()) {
    attrs["new_axis"] = {new_axis};
    s.Add({"ConcatFromSequence", {Pack().values, Pack().table}, {output}}, std::move(attrs));
    return s.writer().DeclareDType(output, dtype());
  }
  NameList tensors(list()->begin(), list()->end());
  for (std::string& tensor : tensors) {
    if (new_axis) tensor = s.Op("Unsqueeze", {tensor, s.IntVector(axis)});
  }
  s.Add({"Concat", std::move(tensors), {output}}, std::move(attrs));
}

}  // namespace opserve::onnx_import
