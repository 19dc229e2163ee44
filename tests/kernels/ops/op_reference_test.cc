// The page is current, and what the manual promises of every op holds on every back end.

#include <absl/strings/str_replace.h>

#include <algorithm>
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
  std::vector<double> values = first.ToValues();
  std::ranges::copy(second.ToValues(), std::back_inserter(values));
  return Tensor::FromValues(type, values).value();
}

Tensor RoundedToFloat16(const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) return tensor;
  std::vector<double> values = tensor.ToValues();
  for (double& value : values) value = static_cast<double>(static_cast<Float16>(value));
  return Tensor::FromValues(tensor.type(), values).value();
}

Types TypesOf(const Tensors& tensors) {
  Types types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

class EveryOpTest : public ::testing::TestWithParam<size_t> {
 protected:
  const OpSchema& op() const { return *SampledOps()[GetParam()]; }

  Sample SampleFor(int seed) const {
    const bool takes_float32 = std::ranges::count(op().dtypes, DType::kFloat32) > 0;
    return SampleOf(op(), takes_float32 ? DType::kFloat32 : op().dtypes[0], seed);
  }

  absl::StatusOr<Tensors> Call(const Sample& sample, const RunOptions& options) {
    ASSIGN_OR_RETURN(RunResult result,
                     engine_.RunOp(std::string(op().name), sample.attrs, sample.inputs, options));
    for (Tensor& output : result.outputs) {
      ASSIGN_OR_RETURN(output, output.To(UnmeteredHost()));
    }
    return std::move(result.outputs);
  }

  Engine engine_ = EngineOfAllBackends();
};

TEST_P(EveryOpTest, VmapStacksTheResultsOfSlices) {
  const Sample first = SampleFor(0), second = SampleFor(1);
  ASSERT_OK_AND_ASSIGN(const Tensors of_first, Call(first, {.backend = "reference"}));
  ASSERT_OK_AND_ASSIGN(const Tensors of_second, Call(second, {.backend = "reference"}));

  Sample both = first;
  Vmap vmap{.out_axes = std::vector<int64_t>(of_first.size(), 0), .axis_size = 2};
  for (size_t i = 0; i < both.inputs.size(); ++i) {
    vmap.in_axes.push_back(both.is_free[i] ? std::optional(0) : std::nullopt);
    if (both.is_free[i]) both.inputs[i] = Stacked(first.inputs[i], second.inputs[i]);
  }
  for (const char* backend : kBackends) {
    SCOPED_TRACE(backend);
    ASSERT_OK_AND_ASSIGN(const Tensors got, Call(both, {.backend = backend, .vmap = vmap}));
    ASSERT_EQ(got.size(), of_first.size());
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(TensorsMatch(got[i], Stacked(of_first[i], of_second[i]), {1e-5, 1e-5}));
    }
  }
}

TEST_P(EveryOpTest, ForceFp16RoundsInputsAndResults) {
  const Sample sample = SampleFor(0);
  Sample rounded = sample;
  std::ranges::transform(sample.inputs, rounded.inputs.begin(), RoundedToFloat16);
  ASSERT_OK_AND_ASSIGN(const Tensors want, Call(rounded, {.backend = "reference"}));

  for (const char* backend : kBackends) {
    SCOPED_TRACE(backend);
    ASSERT_OK_AND_ASSIGN(const Tensors got,
                         Call(sample, {.backend = backend, .precision = Precision::kForceFp16}));
    ASSERT_EQ(got.size(), want.size());
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(TensorsMatch(got[i], RoundedToFloat16(got[i]), {}));
      EXPECT_TRUE(TensorsMatch(got[i], want[i], {2e-3, 2e-3}));
    }
  }
}

TEST_P(EveryOpTest, InferGivesTheTypesOfARunOrNone) {
  const Sample sample = SampleFor(0);
  ASSERT_OK_AND_ASSIGN(const Tensors results, Call(sample, {.backend = "reference"}));
  ASSERT_OK_AND_ASSIGN(const auto created, CreateOp(op().name, sample.attrs));
  ASSERT_OK_AND_ASSIGN(const std::optional<Types> types, created->Infer(TypesOf(sample.inputs), 0));
  EXPECT_EQ(types, op().is_onnx() ? std::nullopt : std::optional(TypesOf(results)));
}

// Some of these calls are wrong in ways that their dynamic sizes hide.
TEST_P(EveryOpTest, DynamicSizesRuleOutNothingThatCouldRun) {
  const Sample sample = SampleFor(0);
  ASSERT_OK_AND_ASSIGN(const auto created, CreateOp(op().name, sample.attrs));
  std::mt19937 random(GetParam());
  for (int trial = 0; trial < 300; ++trial) {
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
