// ONNX's ops check their own operands before they lower, so each is given random ones, mostly bad.

#include <algorithm>
#include <random>

#include "kernels/ops/registry.h"
#include "tests/kernels/engine/engine_testing.h"

namespace opserve::testing {
namespace {

class RandomCall {
 public:
  RandomCall(const OpDef& op, uint32_t seed) : random_(seed), shape_(Shape()) {
    for (const AttrSchema& attribute : op.schema.attributes) {
      if (attribute.is_required || Between(0, 2) == 0) AddAttribute(op, attribute);
    }
    const OpSchema& schema = op.schema;
    const DType data = OneOf(schema.dtypes);
    const bool is_variadic = !schema.inputs.empty() && IsVariadic(schema.inputs.back().arity);
    const int64_t count =
        Between(schema.required_inputs(), schema.inputs.size()) + (is_variadic ? Between(0, 2) : 0);
    for (int64_t i = 0; i < count; ++i) {
      const std::vector<DType>& own = schema.InputAt(i).dtypes;
      const DType dtype = own == IndexDTypes()   ? DType::kInt64
                          : own == FloatDTypes() ? DType::kFloat32
                          : own.size() == 1      ? own[0]
                                                 : data;
      const Dims shapes[] = {shape_, Shape(), {}, {Between(0, 4)}, {std::ssize(shape_)}};
      inputs.push_back(Filled({dtype, shapes[i == 0 ? Between(0, 9) / 4 : Between(0, 4)]}));
    }
  }

  std::string Describe() const {
    std::string text;
    for (const auto& [name, attr] : attrs) text += fmt::format(" {}={}", name, format_as(attr));
    for (const Tensor& input : inputs) text += fmt::format(" {}{}", input.type(), input.ToValues());
    return text;
  }

  Attrs attrs;
  std::vector<Tensor> inputs;

 private:
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  Dims Shape() {
    Dims shape(Between(0, 4));
    for (int64_t& size : shape) size = Between(0, 15) == 0 ? 0 : Between(1, 4);
    return shape;
  }

  Tensor Filled(const TensorType& type) {
    std::vector<double> values(type.element_count());
    const bool is_extreme = type.dtype == DType::kInt64 && Between(0, 9) == 0;
    for (double& value : values) {
      value = is_extreme ? OneOf<double>({-0x1p63, 0x1p62, 1, 0}) : Between(-1, 3);
      if (!IsRepresentable(value, type.dtype)) value = 0;
    }
    return Literal(type, ValuesOfReals(type.dtype, values));
  }

  // A value that the attribute's rule accepts, if one of the first tried does.
  void AddAttribute(const OpDef& op, const AttrSchema& attribute) {
    std::vector<std::string> words = {"unknown"};
    for (const std::string_view choice : attribute.type.choices) words.emplace_back(choice);
    for (int attempt = 0; attempt < 20; ++attempt) {
      Dims list(Between(0, 4));
      for (int64_t& item : list) item = Between(0, 3);
      attrs[attribute.name] = OneOf<Attr>({Number(Between(-2, 3)), List(list), Text(OneOf(words))});
      if (Details(op.create(attrs).status())["attribute"] != attribute.name) return;
    }
  }

  std::mt19937 random_;
  Dims shape_;
};

// These may truncate a float that the integer cannot hold, which gives any value.
bool MayBeUnspecified(std::string_view op, const Tensor& result) {
  constexpr std::string_view kTruncating[] = {"onnx.Cast", "onnx.CastLike", "onnx.Gemm", "onnx.Pow",
                                              "onnx.ReduceLogSumExp"};
  return IsInteger(result.dtype()) && std::ranges::count(kTruncating, op) > 0;
}

using OnnxOperandsTest = EngineTest;

TEST_F(OnnxOperandsTest, EachCallIsRefusedOrRunsAlikeOnBothBackEnds) {
  int ran = 0, refused = 0;
  for (const OpDef& op : AllOps()) {
    if (!op.schema.is_onnx() || !op.schema.subgraphs.empty()) continue;
    const std::string name(op.schema.name);
    for (uint32_t seed = 0; seed < 200; ++seed) {
      const RandomCall call(op, seed);
      SCOPED_TRACE(name + call.Describe());
      const auto run = [&](const std::string& backend) -> absl::StatusOr<std::vector<Tensor>> {
        const RunOptions options{.backend = backend, .forbid_fallback = true, .seed = seed};
        ASSIGN_OR_RETURN(RunResult result, engine().RunOp(name, call.attrs, call.inputs, options));
        return std::move(result.outputs);
      };
      const auto want = run("reference"), got = run("cpu");
      ++(want.ok() ? ran : refused);
      ASSERT_EQ(got.status().code(), want.status().code()) << got.status() << want.status();
      if (!want.ok()) {
        EXPECT_EQ(want.status().code(), absl::StatusCode::kInvalidArgument) << want.status();
      } else if (MayBeUnspecified(name, want->front())) {
        EXPECT_EQ(got->front().type(), want->front().type());
      } else {
        EXPECT_TRUE(AllMatch(got, want, {2e-2, 2e-2}));
      }
    }
  }
  EXPECT_GT(ran, 5000);
  EXPECT_GT(refused, 5000);
}

}  // namespace
}  // namespace opserve::testing
