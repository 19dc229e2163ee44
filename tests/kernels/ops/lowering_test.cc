// What lowering tells and emits, before any pass or back end.

#include <gmock/gmock.h>

#include "kernels/compiler/lower/call.h"
#include "kernels/ops/registry.h"
#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int64_t kAny = kDynamic;

TensorType Floats(Dims shape) { return {kFloat32, std::move(shape)}; }

TEST(InferTest, DynamicSizesStayOpenOnlyWhereTheyMatter) {
  struct Case {
    std::string op;
    Attrs attrs;
    Types inputs;
    Dims want;
  };
  const Attr one{1.0}, two{2.0}, pair = ToAttr(Dims{5, 7});
  const Case cases[] = {
      {"Add", {}, {Floats({kAny, 1, kAny}), Floats({4, 3})}, {kAny, 4, 3}},
      {"BiasAdd", {}, {Floats({kAny, kAny}), Floats({3})}, {kAny, kAny}},
      {"Concat", {}, {Floats({2, 3}), Floats({kAny, 3})}, {kAny, 3}},
      {"Concat", {{"axis", one}}, {Floats({kAny, 3}), Floats({kAny, 2})}, {kAny, 5}},
      {"Conv2D", {}, {Floats({kAny, 3, 9, kAny}), Floats({8, 3, 3, 3})}, {kAny, 8, 7, kAny}},
      {"Conv2D", {}, {Floats({1, 3, 9, 9}), Floats({8, 3, kAny, 3})}, {1, 8, kAny, 7}},
      {"Conv2DTranspose",
       {{"stride", two}},
       {Floats({1, 3, kAny, 4}), Floats({3, 8, 2, 2})},
       {1, 8, kAny, 8}},
      {"Flatten", {}, {Floats({kAny, 2, 3})}, {kAny, 6}},
      {"Gather", {}, {Floats({kAny, 3}), {kInt32, {kAny, kAny}}}, {kAny, kAny, 3}},
      {"MatMul", {}, {Floats({kAny, kAny}), Floats({4, 5})}, {kAny, 5}},
      {"MaxPool", {{"kernel_size", two}}, {Floats({1, 3, kAny, 6})}, {1, 3, kAny, 5}},
      {"Padding", {}, {Floats({2, kAny})}, {2, 8}},
      {"ReduceSum", {{"axis", one}}, {Floats({2, kAny})}, {2}},
      {"ResizeBilinear", {{"size", pair}}, {Floats({kAny, 3, kAny, kAny})}, {kAny, 3, 5, 7}},
  };
  for (const auto& [name, attrs, inputs, want] : cases) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(const auto op, CreateOp(name, attrs));
    ASSERT_OK_AND_ASSIGN(const std::optional<Types> types, op->Infer(inputs, 0));
    EXPECT_EQ(types, Types{Floats(want)});
  }
}

TEST(InferTest, StaticSizesAreCheckedBesideDynamicOnes) {
  ASSERT_OK_AND_ASSIGN(const auto conv, CreateOp("Conv2D", {}));
  EXPECT_THAT(conv->Infer(Types{Floats({kAny, 3, kAny, kAny}), Floats({8, 4, 3, 3})}, 0),
              testing::FailsWith(Reason::kShapeMismatch, "x has 3 channels"));
}

// One call on inputs of a run.
class OneCall final : public Lowering {
 public:
  OneCall(std::string_view name, const Attrs& attrs, const Types& types, size_t output_count = 1,
          bool force_fp16 = false)
      : output_count_(output_count) {
    NetworkValues inputs;
    for (const TensorType& type : types) {
      inputs.push_back(NetworkValue::Of(*this, Input(type), type.dtype, force_fp16));
    }
    outputs_ = LowerCall(*this, *CreateOp(name, attrs).value(), inputs,
                         /*reads_only_constants=*/false, force_fp16)
                   .value();
  }

  absl::StatusOr<Tensor> Known(Value) override { return absl::UnimplementedError("Known"); }
  size_t output_count() const override { return output_count_; }
  std::string_view backend() const override { return ""; }

  const NetworkValue& output() const { return outputs_[0]; }

  // Each as "name [attributes] results".
  std::vector<std::string> Composites() const {
    std::vector<std::string> found;
    for (const Node& node : graph().nodes) {
      if (const auto* composite = std::get_if<prim::Composite>(&node.primitive)) {
        found.push_back(fmt::format("{} {} {}", composite->name, composite->attributes,
                                    1 + node.extra_types.size()));
      }
    }
    return found;
  }

 private:
  size_t output_count_;
  NetworkValues outputs_;
};

TEST(CompositeTest, SoftmaxIsOneUnlessItIsEmpty) {
  EXPECT_THAT(OneCall("Softmax", {{"axis", {0.0}}}, {Floats({2, 3})}).Composites(),
              ElementsAre("Softmax [-2] 1"));
  EXPECT_THAT(OneCall("onnx.LogSoftmax", {}, {Floats({2, 3})}).Composites(),
              ElementsAre("LogSoftmax [-1] 1"));
  EXPECT_THAT(OneCall("onnx.Softmax", {}, {Floats({0, 3})}).Composites(), IsEmpty());
}

TEST(CompositeTest, LayerNormIsOneIfItsScaleHasTheNormalisedShape) {
  const TensorType x = Floats({2, 3, 4}), row = Floats({4});
  const Attrs attrs = {{"epsilon", {0.5}}};
  const auto onnx = [&](const Attrs& given, const Types& types, size_t outputs) {
    return OneCall("onnx.LayerNormalization", given, types, outputs).Composites();
  };
  EXPECT_THAT(onnx(attrs, {x, row}, 1), ElementsAre("LayerNorm [-1, 0.5] 1"));
  EXPECT_THAT(onnx(attrs, {x, row, row}, 2), ElementsAre("LayerNorm [-1, 0.5] 3"));
  EXPECT_THAT(onnx(attrs, {x, Floats({3, 4})}, 1), ElementsAre("RowStatistics [-1, 0.5] 3"));
  EXPECT_THAT(onnx({{"stash_type", {11.0}}}, {x, row}, 1), IsEmpty());
  EXPECT_THAT(OneCall("LayerNorm", attrs, {x, Floats({3, 4}), Floats({3, 4})}).Composites(),
              ElementsAre("LayerNorm [-2, 0.5] 1"));
}

TEST(ForceFp16Test, TheRolesOfTheInputsDecideWhatRunsInFloat16) {
  struct Case {
    std::string op;
    Attrs attrs;
    Types inputs;
    DType computed, declared;
  };
  const TensorType x = Floats({3}), half{kFloat16, {3}}, indices{kInt64, {2}};
  const Case cases[] = {
      {"Add", {}, {x, x}, kFloat16, kFloat32},
      {"Add", {}, {x, half}, kFloat32, kFloat32},
      {"Gather", {}, {x, indices}, kFloat16, kFloat32},
      {"onnx.Gather", {}, {x, indices}, kFloat16, kFloat32},
      {"Cast", {{"dtype", {"float16"}}}, {x}, kFloat16, kFloat16},
      {"onnx.Cast", {{"to", {"float16"}}}, {x}, kFloat16, kFloat16},
      // An input that is left out is no data, whatever its dtype.
      {"onnx.Clip", {}, {x, {kInt64, {0}}}, kFloat16, kFloat32},
      {"onnx.Clip", {}, {half, Floats({0})}, kFloat16, kFloat16},
  };
  for (const auto& [op, attrs, inputs, computed, declared] : cases) {
    SCOPED_TRACE(fmt::format("{}({})", op, fmt::join(inputs, ", ")));
    const OneCall call(op, attrs, inputs, 1, /*force_fp16=*/true);
    EXPECT_EQ(call.type(call.output().produced).dtype, computed);
    EXPECT_EQ(call.output().declared, declared);
  }
}

}  // namespace
}  // namespace opserve
