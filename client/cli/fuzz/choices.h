// The decisions behind one random call. Each is a number whose 0 gives the simplest call, so a call
// shrinks by making it again from smaller numbers, and no op needs a shrinker of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opserve::fuzz {

// By name and occurrence, so that a decision keeps its value when others come or go.
using Record = std::map<std::pair<std::string, int>, int64_t>;

class Choices {
 public:
  explicit Choices(std::mt19937_64& random) : random_(&random) {}
  // Repeats `earlier`, and decides 0 where that is silent.
  explicit Choices(Record earlier) : earlier_(std::move(earlier)) {}

  // From `low` to `high`, both included.
  int64_t Between(std::string_view name, int64_t low, int64_t high);
  // From 1 to `most`, with each doubling as likely as the next.
  int64_t Size(std::string_view name, int64_t most);
  bool Chance(std::string_view name, double probability = 0.5);

  // The simplest comes first. Repeating an item makes it likelier.
  template <typename T = int64_t>
  T Among(std::string_view name, const std::vector<std::type_identity_t<T>>& items) {
    return items[Between(name, 0, std::ssize(items) - 1)];
  }

  const Record& record() const { return record_; }
  // The decisions that Size took.
  const std::vector<Record::key_type>& sizes() const { return sizes_; }
  // A size that is repeated may then pass the bound that keeps calls quick.
  void LiftBounds() { has_bounds_ = false; }

 protected:
  int64_t largest_size_ = INT64_MAX;  // Whatever Size is asked for.

 private:
  // From 0 to `most`. `shape` turns a uniform number in [0, 1) into that.
  int64_t Decide(std::string_view name, int64_t most, const std::function<double(double)>& shape);

  std::mt19937_64* random_ = nullptr;
  Record earlier_, record_;
  std::map<std::string, int> occurrences_;
  std::vector<Record::key_type> sizes_;
  bool has_bounds_ = true;
};

// In [0, 1), and unlike the standard distributions the same with every library.
double Uniform(std::mt19937_64& random);

// Lowers the decisions of a failing call for as long as it still fails. `retry` makes a call from a
// record, and if that fails, gives the record of the decisions that it took.
Record Shrink(Record failing, const std::function<std::optional<Record>(const Record&)>& retry);

}  // namespace opserve::fuzz
