// Loads plugins, and puts their kernels and ops into the registry of ops.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/plugin/kernel_set.h"

namespace opserve::plugin {

// A mistake in a plugin is kInvalidFile. After one, the set is only fit to be dropped.
class PluginSet {
 public:
  // The library stays loaded until the process ends.
  absl::Status Load(const std::filesystem::path& file);
  // For a plugin that is linked in.
  absl::Status Add(const OpservePlugin& plugin);

  // A line per kernel, for the log: "plugin pools: max_2d replaces MaxPool on cpu".
  std::vector<std::string> Describe() const;

  // Once, before anything uses the ops.
  void Register() const;

 private:
  struct Entry {
    KernelSet kernels;
    // Both are null for a built-in op.
    const OpserveOp* declared = nullptr;
    const char* declared_by = nullptr;
  };

  absl::Status AddOp(const char* plugin, const OpserveOp& op);
  absl::Status AddKernel(const char* plugin, const OpserveKernel& kernel);

  std::map<std::string, Entry, std::less<>> ops_;
};

}  // namespace opserve::plugin
