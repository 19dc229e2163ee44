#include "server/models/repository/classification.h"

#include <absl/strings/str_split.h>
#include <utf8_validity.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "server/files/text_file.h"

namespace opserve::serving {
namespace {

using Length = uint32_t;  // It comes before each element of BYTES.

template <typename T>
void RankRow(std::span<const T> scores, std::span<int64_t> best) {
  const auto is_better = [&](int64_t a, int64_t b) {
    const auto is_nan = [&](int64_t index) {
      return std::isnan(static_cast<double>(scores[index]));
    };
    if (is_nan(a) != is_nan(b)) return is_nan(b);
    return scores[a] > scores[b] || (!(scores[a] < scores[b]) && a < b);
  };
  std::ranges::partial_sort_copy(std::views::iota(int64_t{0}, std::ssize(scores)), best, is_better);
}

template <typename T>
std::span<T> RowOf(const Tensor& tensor, int64_t row, int64_t rows) {
  const std::span<T> all = tensor.elements<T>();
  const size_t width = all.size() / rows;
  return all.subspan(row * width, width);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseLabels(std::string_view file) {
  ASSIGN_OR_RETURN(const std::string text, PlainText(file));
  if (!utf8_range::IsStructurallyValid(text)) return Error(Reason::kInvalidFile, "it is not UTF-8");
  std::vector<std::string> labels = absl::StrSplit(text, '\n');
  if (labels.back().empty()) labels.pop_back();
  return labels;
}

absl::StatusOr<Classes> Classes::Rank(Tensor scores, int64_t rows, int64_t count,
                                      std::span<const std::string> labels) {
  ASSIGN_OR_RETURN(Tensor best, Tensor::Allocate({DType::kInt64, {rows, count}}, scores.device()));
  VisitDType(scores.dtype(), [&]<typename T>(std::type_identity<T>) {
    for (int64_t row = 0; row < rows; ++row) {
      RankRow(RowOf<const T>(scores, row, rows), RowOf<int64_t>(best, row, rows));
    }
  });
  return Classes(std::move(scores), std::move(best), labels);
}

Classes::Classes(Tensor scores, Tensor best, std::span<const std::string> labels)
    : scores_(std::move(scores)), best_(std::move(best)), labels_(labels) {
  ForEachElement([this](std::string_view text) {
    byte_size_ += static_cast<int64_t>(sizeof(Length) + text.size());
  });
}

void Classes::CopyTo(std::byte* target) const {
  ForEachElement([&](std::string_view text) {
    const auto length = static_cast<Length>(text.size());
    std::memcpy(target, &length, sizeof length);
    target = std::ranges::copy(std::as_bytes(std::span(text)), target + sizeof length).out;
  });
}

void Classes::ForEachElement(absl::FunctionRef<void(std::string_view)> take) const {
  const int64_t rows = best_.type().dim(0);
  std::string text;
  VisitDType(scores_.dtype(), [&]<typename T>(std::type_identity<T>) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<const T> scores = RowOf<const T>(scores_, row, rows);
      for (const int64_t index : RowOf<const int64_t>(best_, row, rows)) {
        if constexpr (std::is_integral_v<T>) {
          text = fmt::format("{}:{}", +scores[index], index);
        } else {
          text = fmt::format("{:f}:{}", static_cast<double>(scores[index]), index);
        }
        if (index < std::ssize(labels_) && !labels_[index].empty()) {
          text.append(":").append(labels_[index]);
        }
        take(text);
      }
    }
  });
}

}  // namespace opserve::serving
