// One call of an op, in the terms of the C interface.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/core/network_spec.h"
#include "kernels/plugin/crash_report.h"
#include "opserve/plugin.h"

namespace opserve::plugin {

// What a plugin's function has said is wrong, if anything.
using Complaint = std::optional<std::string>;

// Immutable, and thread-safe.
class Call {
 public:
  // Where the tensors are. Before a run, they have no addresses.
  struct Place {
    DLDevice device = {kDLCPU, 0};
    const KernelArgs* args = nullptr;
    void* stream = nullptr;
  };

  Call(Attrs attrs, std::span<const TensorType> inputs, std::span<const TensorType> outputs = {});
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // An exception from `function` is a complaint too, and a crash is reported as `site`'s.
  Complaint PassTo(const CrashSite& site, const Place& place,
                   absl::FunctionRef<const char*(const OpserveCall*)> function) const;

  size_t output_count() const { return outputs_.size(); }

  // Equal only for equal attributes and inputs.
  std::string Signature() const;

 private:
  const Attrs attrs_;
  std::vector<std::vector<double>> numbers_;  // By attribute.
  std::vector<OpserveAttr> c_attrs_;
  std::vector<Layout> inputs_, outputs_;
};

inline std::byte* OutputOf(const KernelArgs& args, size_t index) {
  return index == 0 ? args.output : args.extra_outputs[index - 1];
}

OpserveType ToC(const TensorType& type);
// Checks what a plugin has written.
absl::StatusOr<TensorType> FromC(const OpserveType& type);

}  // namespace opserve::plugin
