// The random choices of one mutation.
#pragma once

#include <cstdint>
#include <iterator>
#include <random>
#include <string>

namespace opserve::fuzzers {

class Mutator {
 public:
  // The signature of LLVMFuzzerMutate.
  using ByteMutation = size_t (*)(uint8_t* data, size_t size, size_t max_size);

  Mutator(unsigned seed, ByteMutation mutate_bytes) : random_(seed), mutate_bytes_(mutate_bytes) {}

  size_t Below(size_t count) { return random_() % count; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  const auto& Pick(const auto& items) { return items[Below(std::size(items))]; }

  // Uses the dictionary, and the values that the parser has been seen to compare.
  void MutateBytes(std::string& bytes) {
    constexpr size_t kMostGrowth = 64;
    const size_t size = bytes.size();
    bytes.resize(size + kMostGrowth);
    bytes.resize(mutate_bytes_(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

 private:
  std::mt19937 random_;
  ByteMutation mutate_bytes_;
};

}  // namespace opserve::fuzzers
