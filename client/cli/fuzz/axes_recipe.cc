// Calls of any op whose schema gives the axes of its inputs.

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>

#include "client/cli/fuzz/recipes.h"

namespace opserve::fuzz {
namespace {

using Operand = client::OpInfo::Operand;

// The sizes that the inputs share, each drawn when it is first needed.
class Sizes {
 public:
  explicit Sizes(Draft& d) : d_(d) {
    for (const Operand& input : d.op().typed_inputs) {
      const std::string axes = input.axes.value_or("*");
      highest_rank_ = std::max(highest_rank_, std::ssize(axes));
    }
  }

  int64_t Of(char axis) {
    if (absl::ascii_isdigit(axis)) return axis - '0';
    const auto [found, is_new] = by_letter_.try_emplace(axis);
    if (is_new) found->second = d_.Size(std::string(1, axis), highest_rank_ <= 2 ? 40 : 7);
    return found->second;
  }

  Dims Of(const Operand& input) {
    Dims shape;
    for (const char axis : input.axes.value_or("*")) {
      if (axis != '*') {
        shape.push_back(Of(axis));
        continue;
      }
      if (!run_) run_ = highest_rank_ == 1 ? d_.Shape(0, 4, 2000) : d_.Shape(0, 2, 24);
      shape.insert(shape.end(), run_->begin(), run_->end());
    }
    return shape;
  }

 private:
  Draft& d_;
  std::ptrdiff_t highest_rank_ = 0;
  std::map<char, int64_t> by_letter_;
  std::optional<Dims> run_;
};

}  // namespace

bool HasAxes(const client::OpInfo& op) {
  return op.typed_inputs.empty() ||
         std::ranges::any_of(op.typed_inputs, [](const Operand& x) { return x.axes.has_value(); });
}

void FromAxes(Draft& d) {
  Sizes sizes(d);
  int64_t largest = 1;
  auto required = std::ranges::count(d.op().typed_inputs, false, &Operand::is_optional);
  for (const Operand& input : d.op().typed_inputs) {
    const int64_t count = d.CountFor(input);
    required -= !input.is_optional;
    if (count == 0) {
      if (required == 0) break;
      d.LeaveOut();
      continue;
    }
    const Dims shape = sizes.Of(input);
    largest = std::max(largest, Product(shape));
    const bool is_index = !input.indexes.empty();
    const DType dtype =
        is_index && !input.dtypes.empty()
            ? DTypeNamed(d.Among<std::string>("index dtype", input.dtypes)).value_or(DType::kInt64)
            : d.DTypeFor(input);
    const Range range = is_index ? Range{0, sizes.Of(input.indexes[0]) - 1.0} : d.DomainOf(input);
    for (int64_t i = 0; i < count; ++i) d.Random({dtype, shape}, range);
  }
  d.VaryIntegers();
  d.SetMagnitude(SumMagnitude(largest));
  d.FollowResult();
}

}  // namespace opserve::fuzz
