// Assertions on absl::Status and absl::StatusOr.
#pragma once

#include <gmock/gmock.h>

#include "kernels/core/status.h"

namespace opserve::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// An error with this reason, whose message holds `text`.
MATCHER_P2(FailsWith, reason, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "whose status is " << status;
  return HasReason(status, reason) && status.message().find(text) != std::string_view::npos;
}

}  // namespace opserve::testing

#define ASSERT_OK(...) ASSERT_EQ(::opserve::testing::StatusOf(__VA_ARGS__), absl::OkStatus())
#define EXPECT_OK(...) EXPECT_EQ(::opserve::testing::StatusOf(__VA_ARGS__), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN(target, ...)               \
  auto OPSERVE_JOIN(result_, __LINE__) = (__VA_ARGS__); \
  ASSERT_OK(OPSERVE_JOIN(result_, __LINE__));           \
  target = *std::move(OPSERVE_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
