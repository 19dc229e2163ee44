#include "kernels/core/init.h"

#include <algorithm>
#include <cmath>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using testing::FailsWith;

// fan_in is 400, and fan_out 1600.
const TensorType kWeight{DType::kFloat32, {400, 100, 2, 2}};

struct Distribution {
  Initializer init;
  double mean, deviation, lowest, highest;
};

TEST(InitTest, EachRandomKindHasItsMomentsAndBounds) {
  const double inf = INFINITY;
  // The truncated normals' moments are from the closed forms in the normal density and its
  // integral.
  const Distribution distributions[] = {
      {{.kind = "Normal"}, 0, 0.01, -inf, inf},
      {{.kind = "normal", .sigma = 2, .mean = 5}, 5, 2, -inf, inf},
      {{.kind = "uniform"}, 0, 0.040415, -0.07, 0.07},
      {{.kind = "he_normal"}, 0, 0.070711, -inf, inf},
      {{.kind = "he_uniform", .negative_slope = std::sqrt(5)}, 0, 0.028868, -0.05, 0.05},
      {{.kind = "xavier_normal", .gain = 2}, 0, 0.063246, -inf, inf},
      {{.kind = "xavier_uniform"}, 0, 0.031623, -0.054773, 0.054773},
      {{.kind = "truncated_normal", .sigma = 1}, 0, 0.879626, -2, 2},
      {{.kind = "truncated_normal", .sigma = 1, .a = 0, .b = 1}, 0.459862, 0.282227, 0, 1},
      {{.kind = "truncated_normal", .sigma = 1, .a = -inf, .b = -8}, -8.121368, 0.119687, -inf, -8},
  };
  for (const Distribution& want : distributions) {
    SCOPED_TRACE(fmt::format("{} with mean {}", want.init.kind, want.mean));
    const std::vector<double> values = Initialize(want.init, kWeight)->ToValues();
    double sum = 0, squares = 0;
    for (const double value : values) {
      sum += value;
      squares += (value - want.mean) * (value - want.mean);
    }
    EXPECT_NEAR(sum / values.size(), want.mean, 0.01 * want.deviation);
    EXPECT_NEAR(std::sqrt(squares / values.size()), want.deviation, 0.015 * want.deviation);
    EXPECT_GE(std::ranges::min(values), want.lowest - 1e-7);
    EXPECT_LE(std::ranges::max(values), want.highest + 1e-7);
  }
}

TEST(InitTest, OneSeedGivesOneTensor) {
  const auto draw = [](uint64_t seed) {
    return Initialize({.kind = "normal", .seed = seed}, {DType::kFloat16, {9}})->ToValues();
  };
  EXPECT_EQ(draw(7), draw(7));
  EXPECT_NE(draw(7), draw(8));
}

TEST(InitTest, FixedKindsFillEveryDType) {
  for (const DType dtype : kRealDTypes) {
    EXPECT_EQ(Initialize({.kind = "ONES"}, {dtype, {2}})->ToValues(), (std::vector<double>{1, 1}));
    EXPECT_EQ(Initialize({.kind = "arange"}, {dtype, {2}})->ToValues(),
              (std::vector<double>{0, 1}));
  }
}

TEST(InitTest, NamesWhatIsWrong) {
  const std::pair<Initializer, std::string> faults[] = {
      {{.kind = "gaussian"}, "\"gaussian\""},
      {{.kind = "uniform", .sigma = 1}, "no field sigma"},
      {{.kind = "normal", .sigma = -1}, "sigma"},
      {{.kind = "normal", .mean = NAN}, "mean must be finite"},
      {{.kind = "truncated_normal", .a = 3}, "a must be below b"},
      {{.kind = "he_normal"}, "rank 2"},
      {{.kind = "constant", .value = 300}, "cannot hold"},
  };
  for (const auto& [init, words] : faults) {
    EXPECT_THAT(Initialize(init, {DType::kUint8, {4}}),
                FailsWith(Reason::kInvalidAttribute, words));
  }
}

}  // namespace
}  // namespace opserve
