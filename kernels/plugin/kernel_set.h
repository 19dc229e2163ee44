// The kernels that plugins have for one op.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "kernels/ir/builder.h"
#include "kernels/plugin/call.h"

namespace opserve::plugin {

struct PluginKernel {
  std::string label;  // "plugin pools: max_2d"
  const OpserveKernel* functions;
  const CrashSite* crash_site;

  size_t max_outputs() const { return std::max(functions->max_outputs, 1); }
};

struct KernelSet {
  std::string op;
  std::map<std::string, PluginKernel, std::less<>> by_backend;

  // Whether `backend` has a kernel that takes the call.
  bool Accepts(std::string_view backend, const Call& call) const;

  // Adds a node that one of the kernels computes.
  Values Lower(Builder& builder, std::span<const Value> inputs, const Attrs& attrs,
               const Types& outputs) const;
};

std::vector<TensorType> TypesOf(const Builder& builder, std::span<const Value> values);

}  // namespace opserve::plugin
