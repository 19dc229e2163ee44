// Collects everything in a model that is not supported, for one error.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "kernels/core/status.h"

namespace opserve::model_import {

// Text from a model, with control characters and bytes that are not UTF-8 escaped.
std::string Printable(std::string_view text);

class Refusals {
 public:
  enum class Kind { kOpset, kOp, kType, kAttribute, kOperand };

  // Each `what` is listed once, with the first `note` on it.
  void Add(Kind kind, std::string_view what, std::string_view note = {});
  int64_t count() const { return count_; }

  absl::Status ToStatus() const;

 private:
  std::map<Kind, std::map<std::string, std::string>> notes_;
  int64_t count_ = 0;  // With repeats.
};

}  // namespace opserve::model_import
