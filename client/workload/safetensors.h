// Reads .safetensors files: the length of a JSON header, that header, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "opserve/array.h"

namespace opserve::client::workload {

// The constructor checks the header, and tensors are read when they are asked for. Faults throw an
// Error of INVALID_FILE that names the file.
class Safetensors {
 public:
  explicit Safetensors(std::filesystem::path path);

  std::set<std::string> Names() const;
  bool Has(const std::string& name) const { return entries_.contains(name); }

  Array Read(const std::string& name) const;
  // The same for a tensor that must be of type `declared`, whose sizes may be kDynamic.
  Array Read(const std::string& name, const TensorType& declared) const;

  struct Entry {
    std::string dtype;  // "F32"
    Shape shape;
    int64_t begin = 0;  // Counted from the end of the header.
    int64_t end = 0;
  };

 private:
  std::filesystem::path path_;
  int64_t data_start_ = 0;
  std::map<std::string, Entry> entries_;
};

}  // namespace opserve::client::workload
