// The page is current, and what the manual promises of every op holds on every back end.

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <fstream>
#include <random>
#include <sstream>

#include "kernels/ops/registry.h"
#include "tests/kernels/ops/all_backends.h"
#include "tests/kernels/ops/page.h"
#include "tests/kernels/ops/samples.h"
#include "tests/support/graph_testing.h"
#include "tests/support/status_testing.h"

namespace opserve::op_reference {
namespace {

using testing::TensorsMatch;
using Tensors = std::vector<Tensor>;

TEST(OpReferenceTest, PageIsCurrent) {
  ASSERT_OK_AND_ASSIGN(const std::string page, Page());
  std::ostringstream committed;
  committed << std::ifstream(kPagePath).rdbuf();
  EXPECT_EQ(committed.str(), page) << kPagePath << " is stale: run " << kUpdateCommand;
}

Tensor Stacked(const Tensor& first, const Tensor& second) {
  TensorType type = first.type();
  type.shape.insert(type.shape.begin(), 2);
  Tensor both = Tensor::Allocate(type, UnmeteredHost()).value();
  const size_t size = first.type().byte_size();
  std::copy_n(second.data(), size, std::copy_n(first.data(), size, both.data()));
  return both;
}

Tensor RoundedToFloat16(const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) return tensor;
  std::vector<double> values = tensor.ToValues();
  for (double& value : values) value = static_cast<double>(static_cast<Float16>(value));
  return Tensor::FromValues(tensor.type(), values).value();
}

// An op that gives the end of float32's range gives that of float16's under force_fp16.
Tensor WithEndsOfFloat16(const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) return tensor;
  std::vector<double> values = tensor.ToValues();
  for (double& value : values) {
    if (std::abs(value) == FLT_MAX) value = std::copysign(65504, value);
  }
  return Tensor::FromValues(tensor.type(), values).value();
}

Types TypesOf(const Tensors& tensors) {
  Types types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

Attr Positions(const std::vector<bool>& is_chosen) {
  Attr::List positions;
  for (size_t i = 0; i < is_chosen.size(); ++i) {
    if (is_chosen[i]) positions.push_back({static_cast<double>(i)});
  }
  return {std::move(positions)};
}

void ExpectAllMatch(const absl::StatusOr<Tensors>& got, const Tensors& want,
                    testing::Tolerance tolerance) {
  ASSERT_OK(got);
  ASSERT_EQ(got->size(), want.size());
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(TensorsMatch((*got)[i], want[i], tolerance)) << "output " << i;
  }
}

class EveryOpTest : public ::testing::TestWithParam<size_t> {
 protected:
  const OpSchema& op() const { return *SampledOps()[GetParam()]; }

  bool HasGradient() const {
    return !op().inputs.empty() && op().name != "Qr" && op().name != "Geqrf";
  }

  Sample SampleFor(int seed) const {
    const bool takes_float32 = std::ranges::count(op().dtypes, DType::kFloat32) > 0;
    return SampleOf(op(), takes_float32 ? DType::kFloat32 : op().dtypes[0], seed);
  }

  absl::StatusOr<Tensors> Call(const Sample& sample, const RunOptions& options) const {
    return Call(std::string(op().name), sample, options);
  }

  // The sample as a call of a transform of the op.
  Sample Wrapped(Sample sample) const {
    Attrs attrs = {{"op", {std::string(op().name)}},
                   {"outputs", {static_cast<double>(sample.output_count)}}};
    for (auto& [name, attr] : sample.attrs) attrs.emplace("op." + name, std::move(attr));
    sample.attrs = std::move(attrs);
    return sample;
  }

  // With respect to all inputs, and with the op's own outputs as their cotangents.
  Sample AsVjp(const Sample& sample, const Tensors& outputs) const {
    Sample vjp = Wrapped(sample);
    vjp.attrs["of"] = Positions(std::vector(outputs.size(), true));
    vjp.attrs["wrt"] = Positions(std::vector(sample.inputs.size(), true));
    vjp.inputs.insert(vjp.inputs.end(), outputs.begin(), outputs.end());
    vjp.output_count = 0;
    return vjp;
  }

  static absl::StatusOr<Tensors> Call(const std::string& op, const Sample& sample,
                                      RunOptions options) {
    options.seed = 1;
    static Engine& engine = *new Engine(EngineOfAllBackends());
    ASSIGN_OR_RETURN(RunResult result, engine.RunOp(op, sample.attrs, sample.inputs, options, {},
                                                    sample.output_count));
    for (Tensor& output : result.outputs) {
      ASSIGN_OR_RETURN(output, output.To(UnmeteredHost()));
    }
    return std::move(result.outputs);
  }
};

TEST_P(EveryOpTest, VmapStacksTheResultsOfSlices) {
  const Sample first = SampleFor(0), second = SampleFor(1);
  ASSERT_OK_AND_ASSIGN(const Tensors of_first, Call(first, {.backend = "reference"}));
  ASSERT_OK_AND_ASSIGN(const Tensors of_second, Call(second, {.backend = "reference"}));

  Sample both = first;
  Vmap vmap{.out_axes = std::vector<int64_t>(of_first.size(), 0), .axis_size = 2};
  for (size_t i = 0; i < both.inputs.size(); ++i) {
    vmap.in_axes.push_back(both.varies[i] ? std::optional(0) : std::nullopt);
    if (both.varies[i]) both.inputs[i] = Stacked(first.inputs[i], second.inputs[i]);
  }
  Tensors want;
  std::ranges::transform(of_first, of_second, std::back_inserter(want), Stacked);
  if (Draws(op())) want = Call(both, {.backend = "reference", .vmap = vmap}).value();
  for (const char* backend : kBackends) {
    SCOPED_TRACE(backend);
    ExpectAllMatch(Call(both, {.backend = backend, .vmap = vmap}), want, {1e-5, 1e-5});
  }

  if (std::ranges::count(both.varies, true) == 0) return;
  Sample as_op = Wrapped(both);
  as_op.attrs["mapped"] = Positions(both.varies);
  if (Draws(op())) want = Call("Vmap", as_op, {.backend = "reference"}).value();
  for (const char* backend : {"cpu", "reference"}) {
    SCOPED_TRACE(fmt::format("the op Vmap on {}", backend));
    ExpectAllMatch(Call("Vmap", as_op, {.backend = backend}), want, {1e-5, 1e-5});
  }
}

// tests/client/fuzz/finite_differences_test.cc checks that they are the right ones.
TEST_P(EveryOpTest, BackEndsGiveTheSameGradients) {
  const Sample sample = SampleFor(0);
  ASSERT_OK_AND_ASSIGN(const Tensors outputs, Call(sample, {.backend = "reference"}));
  if (!HasGradient()) return;
  const Sample vjp = AsVjp(sample, outputs);
  ASSERT_OK_AND_ASSIGN(const Tensors want, Call("Vjp", vjp, {.backend = "reference"}));
  EXPECT_EQ(TypesOf(want), TypesOf(sample.inputs));
  for (const char* backend : {"cpu", "cuda"}) {
    SCOPED_TRACE(backend);
    ExpectAllMatch(Call("Vjp", vjp, {.backend = backend}), want, {1e-3, 1e-3});
  }
}

TEST_P(EveryOpTest, GradientsHaveTheTypesOfTheInputsInEachKindOfDType) {
  for (const DType dtype : {DType::kBool, DType::kUint8, DType::kInt64, DType::kFloat16}) {
    if (!HasGradient() || std::ranges::count(op().dtypes, dtype) == 0) continue;
    SCOPED_TRACE(NameOf(dtype));
    const Sample sample = SampleOf(op(), dtype);
    ASSERT_OK_AND_ASSIGN(const Tensors outputs, Call(sample, {.backend = "reference"}));
    ASSERT_OK_AND_ASSIGN(const Tensors gradients,
                         Call("Vjp", AsVjp(sample, outputs), {.backend = "cpu"}));
    EXPECT_EQ(TypesOf(gradients), TypesOf(sample.inputs));
  }
}

// A formula may be right at these values, and still multiply 0 by an infinite slope.
TEST_P(EveryOpTest, AFunctionOfOneNumberHasAGradientWhereverItIsFinite) {
  Sample sample = SampleFor(0);
  if (op().family != Family::kElementwise || sample.inputs.size() != 1 ||
      sample.inputs[0].dtype() != DType::kFloat32) {
    return;
  }
  const std::vector<double> x = {-1e4, -100, -20, -1, 0, 1, 20, 100, 1e4};
  sample.inputs[0] = Tensor::FromValues({DType::kFloat32, {std::ssize(x)}}, x).value();
  ASSERT_OK_AND_ASSIGN(const Tensors y, Call(sample, {.backend = "cpu"}));
  const Tensor ones = Tensor::FromValues(y[0].type(), std::vector(x.size(), 1.0)).value();
  ASSERT_OK_AND_ASSIGN(const Tensors slopes,
                       Call("Vjp", AsVjp(sample, {ones}), {.backend = "cpu"}));
  for (size_t i = 0; i < x.size(); ++i) {
    EXPECT_FALSE(std::isfinite(y[0].ToValues()[i]) && std::isnan(slopes[0].ToValues()[i])) << x[i];
  }
}

TEST_P(EveryOpTest, ForceFp16RoundsInputsAndResults) {
  const Sample sample = SampleFor(0);
  Sample rounded = sample;
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    if (op().InputAt(i).role != Role::kExact)
      rounded.inputs[i] = RoundedToFloat16(sample.inputs[i]);
  }
  ASSERT_OK_AND_ASSIGN(const Tensors want, Call(rounded, {.backend = "reference"}));

  for (const char* backend : kBackends) {
    SCOPED_TRACE(backend);
    ASSERT_OK_AND_ASSIGN(const Tensors got,
                         Call(sample, {.backend = backend, .precision = Precision::kForceFp16}));
    ASSERT_EQ(got.size(), want.size());
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(TensorsMatch(got[i], RoundedToFloat16(got[i]), {}));
      EXPECT_TRUE(TensorsMatch(got[i], WithEndsOfFloat16(want[i]), {2e-3, 2e-3}));
    }
  }
}

TEST_P(EveryOpTest, InferGivesTheTypesOfARunOrNone) {
  const Sample sample = SampleFor(0);
  ASSERT_OK_AND_ASSIGN(const Tensors results, Call(sample, {.backend = "reference"}));
  ASSERT_OK_AND_ASSIGN(const auto created, CreateOp(op().name, sample.attrs));
  ASSERT_OK_AND_ASSIGN(const std::optional<Types> types,
                       created->Infer(TypesOf(sample.inputs), sample.output_count));
  const bool is_open = op().shapes == OutputShapes::kFromValues;
  EXPECT_EQ(types, is_open ? std::nullopt : std::optional(TypesOf(results)));
}

// Some of these calls are wrong in ways that their dynamic sizes hide.
TEST_P(EveryOpTest, DynamicSizesRuleOutNothingThatCouldRun) {
  const Sample sample = SampleFor(0);
  ASSERT_OK_AND_ASSIGN(const auto created, CreateOp(op().name, sample.attrs));
  std::mt19937 random(GetParam());
  for (int trial = 0; trial < (op().shapes == OutputShapes::kFromTypes ? 200 : 50); ++trial) {
    Types actual = TypesOf(sample.inputs), declared = actual;
    for (size_t i = 0; i < actual.size(); ++i) {
      for (int axis = 0; axis < actual[i].rank(); ++axis) {
        if (random() % 8 == 0) actual[i].shape[axis] = static_cast<int64_t>(random() % 6);
        declared[i].shape[axis] = random() % 3 == 0 ? kDynamic : actual[i].shape[axis];
      }
    }
    const auto open = created->Infer(declared, 0), exact = created->Infer(actual, 0);
    if (!exact.ok()) continue;
    SCOPED_TRACE(fmt::format("{} for {}", declared, actual));
    ASSERT_OK(open);
    if (!open->has_value() && op().shapes == OutputShapes::kFromStaticTypes) continue;
    ASSERT_TRUE(std::ranges::equal(open->value_or(Types()), exact->value_or(Types()),
                                   [](const TensorType& a, const TensorType& b) {
                                     return a.dtype == b.dtype && MayEqual(a.shape, b.shape);
                                   }));
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryOpTest, ::testing::Range<size_t>(0, SampledOps().size()),
                         [](const auto& info) {
                           return absl::StrReplaceAll(SampledOps()[info.param]->name, {{".", "_"}});
                         });

}  // namespace
}  // namespace opserve::op_reference
