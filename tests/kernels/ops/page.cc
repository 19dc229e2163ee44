#include "tests/kernels/ops/page.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "kernels/ops/registry.h"
#include "tests/kernels/ops/all_backends.h"
#include "tests/kernels/ops/samples.h"

namespace opserve::op_reference {
namespace {

constexpr char kIntroduction[] = R"(# Op reference

Generated from the op definitions by `{}`.
`opserve ops NAME` explains each attribute, and [Ops](ops.md) has the rules that the ops share.

`[x]` is optional, and `x...` is one or more. An attribute with no default is required, and one with
`null` may be left out. `float` is the four float dtypes, `number` adds the integers, `any` adds `bool`,
and `index` is `int32` or `int64`.

The last three columns have the dtypes of an op's data in which each back end runs a small call with
no fallback. `cuda` was asked on its [host harness](cuda.md#verification).
)";

constexpr char kTableHead[] = R"(
## {}

| op | result | attributes | {} |
| --- | --- | --- | --- | --- | --- |
)";

absl::StatusOr<std::vector<DType>> NativeDTypes(Engine& engine, const std::string& backend,
                                                const OpSchema& op) {
  if (!op.subgraphs.empty()) return op.dtypes;  // It moves values, and has no kernel.
  std::vector<DType> native;
  for (const DType dtype : op.dtypes) {
    const Sample sample = SampleOf(op, dtype);
    const absl::StatusOr<RunResult> run =
        engine.RunOp(std::string(op.name), sample.attrs, sample.inputs, {.backend = backend});
    if (!run.ok()) {
      return WithContext(run.status(), fmt::format("the {} sample on {}", dtype, backend));
    }
    if (std::ranges::none_of(run->compiled.Stages(), &Plan::has_fallbacks)) native.push_back(dtype);
  }
  return native;
}

std::string DTypesCell(std::vector<DType> dtypes) {
  std::ranges::sort(dtypes);
  std::vector<std::string_view> words;
  for (const auto& [word, group] :
       {std::pair("any", AnyDTypes()), {"number", NumberDTypes()}, {"float", FloatDTypes()}}) {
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

absl::StatusOr<std::string> Row(Engine& engine, const OpDef& op) {
  std::vector<std::string> cells = {SignatureCell(op.schema), std::string(op.schema.doc),
                                    AttributesCell(op.schema.attributes)};
  for (const char* backend : kBackends) {
    ASSIGN_OR_RETURN(std::vector<DType> dtypes, NativeDTypes(engine, backend, op.schema));
    cells.push_back(DTypesCell(std::move(dtypes)));
  }
  for (std::string& cell : cells) absl::StrReplaceAll({{"|", "\\|"}}, &cell);
  return fmt::format("| {} |\n", fmt::join(cells, " | "));
}

}  // namespace

absl::StatusOr<std::string> Page() {
  Engine engine = EngineOfAllBackends();
  std::string page = fmt::format(kIntroduction, kUpdateCommand);
  for (const bool is_onnx : {false, true}) {
    page += fmt::format(kTableHead, is_onnx ? "ONNX's ops" : "MindSpore's ops",
                        fmt::join(kBackends, " | "));
    for (const OpDef& op : AllOps()) {
      if (op.schema.is_onnx() != is_onnx) continue;
      ASSIGN_OR_RETURN(const std::string row, Row(engine, op));
      page += row;
    }
  }
  return page;
}

}  // namespace opserve::op_reference
