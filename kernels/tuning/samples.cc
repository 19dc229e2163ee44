#include "kernels/tuning/samples.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/diagnosis/difference.h"

namespace opserve::tuning {
namespace {

constexpr int64_t kMaxDynamicParts = 16;

// 1 if the tensor is no batch of the declared type.
int64_t PartCountOf(const TensorType& given, const TensorType& declared) {
  if (given.rank() == 0 || given.rank() != declared.rank() || given.dim(0) == 0) return 1;
  if (declared.dim(0) == kDynamic) return std::min(given.dim(0), kMaxDynamicParts);
  return declared.dim(0) > 0 && given.dim(0) % declared.dim(0) == 0 ? given.dim(0) / declared.dim(0)
                                                                    : 1;
}

template <typename T>
double Distance(std::span<const T> got, std::span<const T> want) {
  double gaps = 0, sizes = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    const bool are_finite = std::isfinite(got[i]) && std::isfinite(want[i]);
    const double gap = are_finite ? double{got[i]} - want[i] : diagnosis::Gap(got[i], want[i]);
    gaps += gap * gap;
    if (are_finite) sizes += double{want[i]} * want[i];
  }
  if (gaps == 0) return 0;
  return std::isfinite(gaps) ? std::sqrt(gaps / sizes) : INFINITY;
}

}  // namespace

absl::StatusOr<std::vector<Sample>> SplitBatch(const Sample& batch,
                                               std::span<const NamedType> declared,
                                               const Allocate& allocate) {
  // A vector beside other inputs may hold their lengths, but by itself it is no batch.
  const bool has_rows =
      std::ranges::any_of(batch, [](const Tensor& x) { return x.type().rank() >= 2; });
  const int64_t count = !has_rows ? 1 : PartCountOf(batch[0].type(), declared[0].type);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (count == 1 || PartCountOf(batch[i].type(), declared[i].type) != count)
      return std::vector<Sample>{batch};
  }
  RETURN_IF_ERROR(CheckSampleCount(count));
  std::vector<Sample> parts(count);
  for (const Tensor& whole : batch) {
    const int64_t rows = whole.type().dim(0), row_bytes = whole.type().byte_size() / rows;
    for (int64_t part = 0; part < count; ++part) {
      const int64_t first = rows * part / count, size = rows * (part + 1) / count - first;
      ASSIGN_OR_RETURN(Tensor rows_of_part, allocate(whole.type().WithDim(0, size)));
      std::copy_n(whole.data() + first * row_bytes, size * row_bytes, rows_of_part.data());
      parts[part].push_back(std::move(rows_of_part));
    }
  }
  return parts;
}

absl::Status CheckSampleCount(int64_t count) {
  if (count <= kMaxSamples) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "tuning takes at most {} samples, and there are at least {}", kMaxSamples, count);
}

absl::Status CheckHasNoNan(const Sample& outputs, std::span<const std::string> names) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (diagnosis::IsFinite(outputs[i])) continue;
    if (std::ranges::none_of(outputs[i].ToValues(), [](double x) { return std::isnan(x); }))
      continue;
    return Error(Reason::kInvalidRequest,
                 "output {:?} holds NaN under strict, so no error can be measured", names[i]);
  }
  return absl::OkStatus();
}

double ErrorOf(const Sample& got, const Sample& want) {
  double largest = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i].type() != want[i].type()) return INFINITY;
    largest =
        std::max(largest, want[i].dtype() == DType::kFloat32
                              ? Distance<float>(got[i].elements<float>(), want[i].elements<float>())
                              : Distance<double>(got[i].ToValues(), want[i].ToValues()));
  }
  return largest;
}

double LikelyLargest(std::span<const double> errors) {
  const auto count = static_cast<double>(errors.size());
  const double mean = std::accumulate(errors.begin(), errors.end(), 0.0) / count;
  double squares = 0;
  for (const double error : errors) squares += (error - mean) * (error - mean);
  const double deviation = count > 1 ? std::sqrt(squares / (count - 1)) : 0;
  // A few samples say little of the spread.
  return std::max(mean + 3 * deviation, std::ranges::max(errors) * (1 + 0.25 / count));
}

}  // namespace opserve::tuning
