#include "tests/kernels/ops/page.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <map>

#include "kernels/ops/registry.h"
#include "tests/kernels/ops/all_backends.h"
#include "tests/kernels/ops/samples.h"

namespace opserve::op_reference {
namespace {

constexpr char kIntroduction[] = R"(# Op reference

Generated from the op definitions by `{}`.
`opserve ops --search TEXT` finds an op, and `opserve ops NAME` explains each attribute.
[Ops](ops.md) has the rules that the ops share.

`[x]` is optional, and `x...` is one or more. An attribute with no default is required, and one with
`null` may be left out. `float` is the four float dtypes, `number` adds the integers, `any` adds `bool`,
`complex` is `complex64` and `complex128`, and `index` is `int32` or `int64`.

The dtypes are those of an op's data. In each, every back end runs a small call with no fallback,
unless the row says otherwise. `cuda` was asked on its [host harness](cuda.md#verification).

An op that *updates* an input gives its new value as an output, which a front end stores in that
Parameter. One that *may fail on its data* checks values, such as indices, as it runs.

Most ops take at most twice the memory of their inputs and outputs. These methods need more:

| ops | what they keep |
| --- | --- |
| Factorisations, solves, inverses and MindSpore's determinants | Their matrices and factors in float64 |
| The gradient of `onnx.Det` | Every step of the elimination, which holds for singular matrices too |
| Special functions of several operands, `BesselI0`, `BesselI1`, `BesselK0` and `BesselK1`, and special functions' gradients | Operands and results in float64 |
| Sorts, medians, quantiles, `Unique`, shuffles, and sparse ops that order their entries | A 64-bit key or position for each element |
| `RNN`, `GRU` and `LSTM` | The gates of all steps, and in a gradient each step's state |
| Fourier transforms | The complex result of each stage, and for `STFT` the overlapping frames |
| Strided transposed convolutions, and the gradients of deformable ones, `RoiAlign` and `GridSample` | The result by phases, or a term for each tap |
| Random ops other than uniform ones | Several draws for each result, or running totals in float64 |

[Performance](performance.md#every-op) names other ops that take more, and `opserve explain` gives the memory of any call.

)";

constexpr char kTableHead[] = R"(
## {}

| op | result | attributes | dtypes |
| --- | --- | --- | --- |
)";

std::vector<std::string_view> UpdatedInputs(const OpSchema& op) {
  std::vector<std::string_view> names;
  for (const OutputSchema& output : op.outputs) {
    if (!output.updates.empty()) names.push_back(output.updates);
  }
  return names;
}

absl::StatusOr<std::vector<DType>> NativeDTypes(Engine& engine, const std::string& backend,
                                                const OpSchema& op) {
  if (std::ranges::count(SampledOps(), &op) == 0) return op.dtypes;  // It has no kernel of its own.
  std::vector<DType> native;
  for (const DType dtype : op.dtypes) {
    const Sample sample = SampleOf(op, dtype);
    const absl::StatusOr<RunResult> run =
        engine.RunOp(std::string(op.name), sample.attrs, sample.inputs, {.backend = backend});
    if (!run.ok()) {
      return WithContext(run.status(),
                         fmt::format("the {} sample of {} on {}", dtype, op.name, backend));
    }
    if (std::ranges::none_of(run->compiled.Stages(), &Plan::has_fallbacks)) native.push_back(dtype);
  }
  return native;
}

std::string DTypesCell(std::vector<DType> dtypes) {
  std::ranges::sort(dtypes);
  std::vector<std::string_view> words;
  for (const auto& [word, group] : {std::pair("any", AnyDTypes()),
                                    {"number", NumberDTypes()},
                                    {"float", FloatDTypes()},
                                    {"complex", WithComplex()}}) {
    if (!std::ranges::includes(dtypes, group)) continue;
    words.emplace_back(word);
    std::erase_if(dtypes, [&](DType dtype) { return std::ranges::binary_search(group, dtype); });
  }
  for (const DType dtype : dtypes) words.push_back(NameOf(dtype));
  return words.empty() ? "none" : fmt::to_string(fmt::join(words, ", "));
}

std::string SignatureCell(const OpSchema& op) {
  const std::string cell = fmt::format("**{}** `({})`", op.name, fmt::join(op.inputs, ", "));
  return op.outputs.empty() ? cell : fmt::format("{} → `{}`", cell, fmt::join(op.outputs, ", "));
}

std::string AttributesCell(const std::vector<AttrSchema>& attributes) {
  std::vector<std::string> items;
  items.reserve(attributes.size());
  for (const AttrSchema& info : attributes) {
    items.push_back(info.is_required ? fmt::format("`{}`", info.name)
                                     : fmt::format("`{}={}`", info.name, info.DefaultAsJson()));
  }
  return fmt::to_string(fmt::join(items, " "));
}

std::string ResultCell(const OpSchema& op) {
  std::string cell(op.doc);
  if (const std::vector<std::string_view> updated = UpdatedInputs(op); !updated.empty()) {
    cell += fmt::format(" *Updates* `{}`.", fmt::join(updated, ", "));
  }
  return op.fails_on_data ? cell + " *May fail on its data.*" : cell;
}

absl::StatusOr<std::string> Row(Engine& engine, const OpDef& op) {
  std::vector<std::string> cells = {SignatureCell(op.schema), ResultCell(op.schema),
                                    AttributesCell(op.schema.attributes),
                                    DTypesCell(op.schema.dtypes)};
  for (const char* backend : kBackends) {
    ASSIGN_OR_RETURN(std::vector<DType> dtypes, NativeDTypes(engine, backend, op.schema));
    if (dtypes.size() == op.schema.dtypes.size()) continue;
    cells.back() += fmt::format("; on `{}`, {}", backend, DTypesCell(std::move(dtypes)));
  }
  for (std::string& cell : cells) absl::StrReplaceAll({{"|", "\\|"}}, &cell);
  return fmt::format("| {} |\n", fmt::join(cells, " | "));
}

}  // namespace

absl::StatusOr<std::string> Page() {
  Engine engine = EngineOfAllBackends();
  std::string page = fmt::format(kIntroduction, kUpdateCommand);
  std::map<std::string_view, std::vector<const OpDef*>> groups;
  for (const OpDef& op : AllOps()) groups[op.schema.group].push_back(&op);
  for (const auto& [title, ops] : groups) {
    const std::string anchor = absl::StrReplaceAll(title, {{" ", "-"}, {"'", ""}, {",", ""}});
    page += fmt::format("- [{}](#{})\n", title, absl::AsciiStrToLower(anchor));
  }
  for (const auto& [title, ops] : groups) {
    page += fmt::format(kTableHead, title);
    for (const OpDef* op : ops) {
      ASSIGN_OR_RETURN(const std::string row, Row(engine, *op));
      page += row;
    }
  }
  return page;
}

}  // namespace opserve::op_reference
