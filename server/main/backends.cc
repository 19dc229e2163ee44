#include "server/main/backends.h"

#include <dlfcn.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <filesystem>

#include "kernels/backend/cuda_entry.h"
#include "kernels/cpu/backend.h"
#include "kernels/plugin/crash_report.h"
#include "kernels/plugin/loader.h"
#include "kernels/reference/backend.h"
#include "server/log/log.h"
#include "server/main/budgets.h"
#include "server/main/machine.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> FindCudaLibrary(const ServerOptions& options) {
  if (!options.cuda_library.empty()) return fs::absolute(options.cuda_library);
  // Loading cuDNN and cuBLASLt only to learn this would be most of the server's start-up time.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    const std::string cause = fmt::format("no NVIDIA driver is installed: {}", dlerror());
    // A container may be given a GPU and not the driver's libraries.
    const bool has_gpu = ::access("/dev/nvidiactl", F_OK) == 0;
    return has_gpu ? MakeError(Reason::kBackendUnavailable, cause) : NoGpu(cause);
  }
  const fs::path program_folder = fs::read_symlink("/proc/self/exe").parent_path();
  // An installed tree, then the build's.
  for (const char* folder : {"../lib", "../../kernels/cuda"}) {
    fs::path library = (program_folder / folder / kCudaLibraryName).lexically_normal();
    if (fs::exists(library)) return library;
  }
  return Error(Reason::kBackendUnavailable,
               "this build has no {}: no CUDA toolkit was found for it", kCudaLibraryName);
}

// The library stays loaded until the process ends.
absl::StatusOr<std::unique_ptr<Backend>> LoadCuda(const ServerOptions& options,
                                                  const Backend& reference) {
  if (options.backend == "cpu") return NoGpu("the server was started with --backend cpu");
  ASSIGN_OR_RETURN(const fs::path path, FindCudaLibrary(options));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kCudaEntryPoint) : nullptr;
  if (entry == nullptr) return Error(Reason::kBackendUnavailable, "{}", dlerror());
  absl::StatusOr<std::unique_ptr<Backend>> backend;
  reinterpret_cast<CreateCudaBackendFunction*>(entry)(
      {options.device, options.limits.memory_limit, options.cuda_graphs, options.disabled_kernels},
      reference, backend);
  return backend;
}

absl::Status LoadPlugins(const ServerOptions& options) {
  if (!options.plugins.empty()) plugin::CrashSite::ReportCrashesTo(LogCrash);
  plugin::PluginSet plugins;
  for (const std::string& file : options.plugins) RETURN_IF_ERROR(plugins.Load(file));
  plugins.Register();
  for (const std::string& line : plugins.Describe()) spdlog::info("{}", line);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EngineConfig> CreateBackends(const ServerOptions& options, Device& host) {
  RETURN_IF_ERROR(LoadPlugins(options));
  EngineConfig config = EngineLimits(options.limits, host);
  const int threads = options.threads > 0 ? options.threads : AvailableCpus();
  std::unique_ptr<Backend> reference = reference::CreateBackend(host, threads);
  if (absl::StatusOr<std::unique_ptr<Backend>> cuda = LoadCuda(options, *reference); cuda.ok()) {
    for (const auto& [family, reason] : (*cuda)->disabled_kernels()) {
      spdlog::warn("cuda: the kernel family {} is off: {}", family, reason);
    }
    config.backends.push_back(*std::move(cuda));
  } else if (options.backend == "cuda") {
    return WithContext(cuda.status(), "the cuda back end is unavailable");
  } else {
    config.unavailable["cuda"] = cuda.status().message();
    if (!IsNoGpu(cuda.status())) {
      spdlog::warn("this machine has a GPU, but is serving from the CPU: {}",
                   cuda.status().message());
    }
  }
  config.backends.push_back(cpu::CreateBackend(host, threads));
  config.backends.push_back(std::move(reference));
  return config;
}

}  // namespace opserve
