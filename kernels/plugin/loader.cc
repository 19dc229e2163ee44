#include "kernels/plugin/loader.h"

#include <dlfcn.h>

#include <array>
#include <utility>

#include "kernels/core/kernel_labels.h"
#include "kernels/ops/registry.h"
#include "kernels/plugin/declaration.h"
#include "kernels/plugin/ops.h"

namespace opserve::plugin {
namespace {

// By OpserveBackend.
constexpr std::array kBackendNames = {"cpu", "cuda", "reference"};

absl::StatusOr<const OpservePlugin*> Open(const std::filesystem::path& file) {
  const CrashSite::Scope scope(
      CrashSite::Create(fmt::format("the loading of plugin {}", file.native())));
  // dlopen would look for a bare name among the system's libraries.
  void* library = dlopen(("." / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Error(Reason::kInvalidFile, "cannot load it: {}", dlerror());
  if (const void* symbol = dlsym(library, "opserve_plugin")) {
    return static_cast<const OpservePlugin*>(symbol);
  }
  return Error(Reason::kInvalidFile,
               "it does not define opserve_plugin, which <opserve/plugin.h> declares");
}

// Refuses a kernel that no call could reach.
absl::Status CheckOutputCount(const OpSchema& op, const OpserveKernel& kernel) {
  const size_t count = op.required_outputs();
  if (count <= 1 || std::cmp_greater_equal(kernel.max_outputs, count)) return absl::OkStatus();
  return Error(Reason::kInvalidFile, "{} has {} outputs, but its max_outputs is {}", op.name, count,
               kernel.max_outputs);
}

absl::Status CheckReplaceable(const OpserveKernel& kernel) {
  const OpDef* op = FindOp(kernel.op);
  if (op == nullptr)
    return Error(Reason::kInvalidFile, "{}", CreateOp(kernel.op, {}).status().message());
  if (kernel.backend == OPSERVE_REFERENCE) {
    return Error(Reason::kInvalidFile, "{} is built in, so its reference stays", kernel.op);
  }
  if (!op->schema.subgraphs.empty()) {
    return Error(Reason::kInvalidFile, "{} runs subgraphs, and has no kernel", kernel.op);
  }
  return CheckOutputCount(op->schema, kernel);
}

absl::Status About(std::string_view what, std::string_view name, const absl::Status& status) {
  return status.ok() ? status : WithContext(status, fmt::format("{} {:?}", what, name));
}

}  // namespace

absl::Status PluginSet::Load(const std::filesystem::path& file) {
  const absl::StatusOr<const OpservePlugin*> plugin = Open(file);
  return About("plugin", file.native(), plugin.ok() ? Add(**plugin) : plugin.status());
}

absl::Status PluginSet::Add(const OpservePlugin& plugin) {
  if (plugin.version != OPSERVE_PLUGIN_VERSION) {
    return Error(Reason::kInvalidFile,
                 "it is for version {} of the plugin interface, and this server has version {}; "
                 "build it again with this server's <opserve/plugin.h>",
                 plugin.version, OPSERVE_PLUGIN_VERSION);
  }
  RETURN_IF_ERROR(CheckName("the plugin", plugin.name));
  ASSIGN_OR_RETURN(const auto ops, ItemsOf("ops", plugin.ops, plugin.op_count));
  ASSIGN_OR_RETURN(const auto kernels, ItemsOf("kernels", plugin.kernels, plugin.kernel_count));
  if (kernels.empty()) return Error(Reason::kInvalidFile, "it has no kernels");
  for (const OpserveOp& op : ops) {
    RETURN_IF_ERROR(CheckName("an op", op.name));
    RETURN_IF_ERROR(About("op", op.name, AddOp(plugin.name, op)));
  }
  for (const OpserveKernel& kernel : kernels) {
    RETURN_IF_ERROR(CheckName("a kernel", kernel.name));
    RETURN_IF_ERROR(About("kernel", kernel.name, AddKernel(plugin.name, kernel)));
  }
  for (const OpserveOp& op : ops) {
    if (!ops_.at(op.name).kernels.by_backend.empty()) continue;
    return About("op", op.name, Error(Reason::kInvalidFile, "it has no kernel"));
  }
  return absl::OkStatus();
}

absl::Status PluginSet::AddOp(const char* plugin, const OpserveOp& op) {
  if (FindOp(op.name) != nullptr) {
    return Error(Reason::kInvalidFile,
                 "a built-in op has that name; to replace its kernel, give only the kernel");
  }
  RETURN_IF_ERROR(CheckDeclaration(op));
  const auto [entry, is_new] = ops_.emplace(op.name, Entry{{op.name}, &op, plugin});
  if (is_new) return absl::OkStatus();
  return Error(Reason::kInvalidFile, "plugin {} has already added it", entry->second.declared_by);
}

absl::Status PluginSet::AddKernel(const char* plugin, const OpserveKernel& kernel) {
  RETURN_IF_ERROR(CheckName("its op", kernel.op));
  if (kernel.run == nullptr) return Error(Reason::kInvalidFile, "its run is NULL");
  if (static_cast<size_t>(kernel.backend) >= kBackendNames.size()) {
    return Error(Reason::kInvalidFile, "its backend is unknown");
  }
  if (kernel.max_outputs < 0) {
    return Error(Reason::kInvalidFile, "its max_outputs is {}", kernel.max_outputs);
  }
  Entry& entry = ops_.emplace(kernel.op, Entry{{kernel.op}}).first->second;
  RETURN_IF_ERROR(entry.declared == nullptr ? CheckReplaceable(kernel)
                                            : CheckOutputCount(SchemaOf(*entry.declared), kernel));
  const char* backend = kBackendNames[kernel.backend];
  const std::string label = fmt::format("{}{}: {}", kPluginPrefix, plugin, kernel.name);
  const CrashSite& site =
      CrashSite::Create(fmt::format("{}, the kernel of {} on {}", label, kernel.op, backend));
  const auto [other, is_new] =
      entry.kernels.by_backend.emplace(backend, PluginKernel{label, &kernel, &site});
  if (is_new) return absl::OkStatus();
  return Error(Reason::kInvalidFile, "{} already runs {} on {}", other->second.label, kernel.op,
               other->first);
}

std::vector<std::string> PluginSet::Describe() const {
  std::vector<std::string> lines;
  for (const auto& [op, entry] : ops_) {
    for (const auto& [backend, kernel] : entry.kernels.by_backend) {
      lines.push_back(fmt::format("{} {} {} on {}", kernel.label,
                                  entry.declared != nullptr ? "adds" : "replaces", op, backend));
    }
  }
  return lines;
}

void PluginSet::Register() const {
  for (const auto& [op, entry] : ops_) {
    RegisterOp(entry.declared != nullptr
                   ? DefineNewOp(entry.declared_by, *entry.declared, entry.kernels)
                   : ReplaceKernels(*FindOp(op), entry.kernels));
  }
}

}  // namespace opserve::plugin
