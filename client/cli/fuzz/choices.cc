#include "client/cli/fuzz/choices.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace opserve::fuzz {
namespace {

// Ascending. A fault may need an odd size or a multiple of something, so no bisection would do.
std::set<int64_t> ValuesBelow(int64_t value) {
  std::set<int64_t> values = {value / 2, value * 3 / 4, value - 2, value - 1};
  for (int64_t small = 0; small < 4; ++small) values.insert(small);
  for (int64_t power = 8; power < value + 2; power *= 2) values.insert({power - 1, power});
  std::erase_if(values, [&](int64_t other) { return other < 0 || other >= value; });
  return values;
}

}  // namespace

int64_t Choices::Between(std::string_view name, int64_t low, int64_t high) {
  return low + Decide(name, high - low, [&](double u) { return u * (high - low + 1); });
}

int64_t Choices::Size(std::string_view name, int64_t most) {
  most = has_bounds_ ? std::min(most, largest_size_) : INT64_MAX;
  sizes_.emplace_back(name, occurrences_[std::string(name)]);
  return 1 + Decide(name, most - 1, [&](double u) { return std::pow(most + 1, u) - 0.5; });
}

bool Choices::Chance(std::string_view name, double probability) {
  return Decide(name, 1, [&](double u) { return u < probability; }) == 1;
}

int64_t Choices::Decide(std::string_view name, int64_t most,
                        const std::function<double(double)>& shape) {
  const Record::key_type key(name, occurrences_[std::string(name)]++);
  const int64_t value =
      random_ != nullptr ? static_cast<int64_t>(shape(Uniform(*random_))) : earlier_[key];
  return record_[key] = std::max<int64_t>(std::min(value, most), 0);
}

double Uniform(std::mt19937_64& random) { return std::ldexp(random() >> 11, -53); }

// Each success lowers the sum of the record, so this ends.
Record Shrink(Record failing, const std::function<std::optional<Record>(const Record&)>& retry) {
  for (Record before; before != failing;) {
    before = failing;
    for (const auto& [key, unused] : before) {
      if (!failing.contains(key)) continue;
      for (const int64_t lower : ValuesBelow(failing[key])) {
        Record candidate = failing;
        candidate[key] = lower;
        if (std::optional<Record> taken = retry(candidate)) {
          failing = *std::move(taken);
          break;
        }
      }
    }
  }
  return failing;
}

}  // namespace opserve::fuzz
