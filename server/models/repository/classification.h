// Triton's classification extension: an output's best classes, in place of its values.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/tensor.h"

namespace opserve::serving {

// UTF-8, with one label a line.
absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view file);

// The raw contents of a BYTES tensor [rows,count], whose text is made only when it is copied. Each
// element is "score:index", with ":label" if that is not empty, best first. Of equal scores the
// earlier is better, and NaN is the worst.
class Classes {
 public:
  // `scores` on the host is `rows` runs of at least `count` values. `labels` outlive the result.
  static absl::StatusOr<Classes> Rank(Tensor scores, int64_t rows, int64_t count,
                                      std::span<const std::string> labels);

  int64_t byte_size() const { return byte_size_; }
  void CopyTo(std::byte* target) const;

 private:
  Classes(Tensor scores, Tensor best, std::span<const std::string> labels);

  void ForEachElement(absl::FunctionRef<void(std::string_view)> take) const;

  Tensor scores_;
  Tensor best_;  // The indices, as int64[rows,count].
  std::span<const std::string> labels_;
  int64_t byte_size_ = 0;
};

}  // namespace opserve::serving
