// A GoogleTest fixture and matchers. Link the test with your own GoogleTest and GoogleMock.
//
//   using ReluTest = OpTest;
//   TEST_F(ReluTest, ZeroesNegatives) {
//     EXPECT_THAT(ops::ReLU(Floats({3}, {-1, 0, 2})), IsClose({0, 0, 2}));
//   }
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "opserve/argument.h"

namespace opserve::client {

inline void PrintTo(const TensorType& type, std::ostream* out) { *out << ToString(type); }
inline void PrintTo(const Tensor& tensor, std::ostream* out) { PrintTo(tensor.Type(), out); }

// Each test has a session and a Scope of its own, on $OPSERVE_SERVER or else on a private server
// that all tests share. The test's report has the server's default back end as a property.
class OpTest : public ::testing::Test {
 protected:
  explicit OpTest(CallOptions options = {}) : scope_(client_, std::move(options)) {
    const std::string asked = Scope::options().backend;
    RecordProperty("backend", asked.empty() ? client_.Info().default_backend : asked);
  }

  const Client& client() const { return client_; }

  Tensor Upload(const Operand& value) const { return client_.Upload(value, Scope::options()); }
  // Row-major values.
  Tensor Floats(Shape shape, const std::vector<double>& values,
                DType dtype = DType::kFloat32) const {
    return Upload(Array::FromDoubles({dtype, std::move(shape)}, values));
  }
  // From an initializer, such as "one", "arange" or "normal".
  Tensor Filled(Shape shape, std::string kind, DType dtype = DType::kFloat32) const {
    return Upload(Init{{dtype, std::move(shape)}, std::move(kind)});
  }

 private:
  static std::string Address() {
    const char* const named = std::getenv("OPSERVE_SERVER");
    if (named != nullptr && *named != '\0') return named;
    static const PrivateServer server;
    return server.address();
  }

  const Client client_{Address()};
  const Scope scope_;
};

// Matchers of a Tensor.

inline auto HasShape(const Shape& shape) {
  return ::testing::ResultOf(
      "shape", [](const Tensor& tensor) { return tensor.Type().shape; }, shape);
}

inline auto HasType(DType dtype, Shape shape) {
  return ::testing::ResultOf(
      "type", [](const Tensor& tensor) { return tensor.Type(); },
      TensorType{dtype, std::move(shape)});
}

namespace internal {

struct CloseMatcher {
  using is_gtest_matcher = void;

  bool MatchAndExplain(const Tensor& tensor, ::testing::MatchResultListener* listener) const {
    const Array got = tensor.Download();
    std::optional<std::string> mismatch;
    if (has_type) {
      mismatch = FindMismatch(got, want, tolerance);
    } else {
      std::vector<double> values = got.ToDoubles();
      const Shape flat = {std::ssize(values)};
      const bool is_float = got.type().dtype >= DType::kFloat16;
      mismatch = FindMismatch(Array(flat, std::move(values)), want,
                              is_float ? tolerance : Tolerance{0, 0});
    }
    if (mismatch) *listener << "where " << *mismatch;
    return !mismatch;
  }
  void DescribeTo(std::ostream* out) const {
    *out << "is close to " << ::testing::PrintToString(want.ToDoubles());
  }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "is not close to " << ::testing::PrintToString(want.ToDoubles());
  }

  Array want;
  Tolerance tolerance;
  bool has_type;
};

}  // namespace internal

// The same dtype and shape, and values within the tolerance.
inline internal::CloseMatcher IsClose(Array want, Tolerance tolerance = {}) {
  return {std::move(want), tolerance, true};
}
inline internal::CloseMatcher IsClose(const Tensor& want, Tolerance tolerance = {}) {
  return IsClose(want.Download(), tolerance);
}
// These values in row-major order, whatever the dtype and the shape.
inline internal::CloseMatcher IsClose(std::initializer_list<double> want,
                                      Tolerance tolerance = {}) {
  return {Array({std::ssize(want)}, std::vector(want)), tolerance, false};
}

}  // namespace opserve::client
