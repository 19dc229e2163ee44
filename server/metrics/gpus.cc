#include "server/metrics/gpus.h"

#include <dlfcn.h>

namespace opserve::metrics {
namespace {

// nvmlMemory_t and nvmlUtilization_t.
struct Memory {
  unsigned long long total, free, used;
};
struct Percentages {
  unsigned gpu, memory;
};

constexpr char kEnergy[] = "nvmlDeviceGetTotalEnergyConsumption";

}  // namespace

// Our structs are laid out as NVML's, but have other names, which the sanitizer would compare.
template <typename... Arguments>
[[clang::no_sanitize("function")]] bool Gpus::Call(const char* function,
                                                   Arguments... arguments) const {
  void* address = dlsym(library_, function);
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

absl::StatusOr<Gpus> Gpus::Open(const std::string& library) {
  Gpus gpus(dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL));
  if (gpus.library_ == nullptr) return Error(Reason::kBackendUnavailable, "{}", dlerror());
  unsigned count = 0;
  if (!gpus.Call("nvmlInit_v2") || !gpus.Call("nvmlDeviceGetCount_v2", &count)) {
    return Error(Reason::kBackendUnavailable, "NVML cannot reach the driver");
  }
  for (unsigned index = 0; index < count; ++index) {
    Gpu gpu{};
    char uuid[96];
    // A container may be denied some of the machine's GPUs.
    if (!gpus.Call("nvmlDeviceGetHandleByIndex_v2", index, &gpu.handle) ||
        !gpus.Call("nvmlDeviceGetUUID", gpu.handle, uuid, unsigned{sizeof uuid})) {
      continue;
    }
    gpu.uuid = uuid;
    gpus.Call(kEnergy, gpu.handle, &gpu.millijoules_at_start);
    gpus.gpus_.push_back(std::move(gpu));
  }
  return gpus;
}

void Gpus::Report(Sheet& sheet) const {
  for (const Gpu& gpu : gpus_) {
    const Labels labels = {{"gpu_uuid", gpu.uuid}};
    if (Percentages busy{}; Call("nvmlDeviceGetUtilizationRates", gpu.handle, &busy)) {
      sheet.Gauge("nv_gpu_utilization", "The share of time that the GPU was busy, from 0 to 1",
                  labels, busy.gpu / 100.0);
    }
    if (Memory memory{}; Call("nvmlDeviceGetMemoryInfo", gpu.handle, &memory)) {
      sheet.Gauge("nv_gpu_memory_total_bytes", "The GPU's memory", labels, memory.total);
      sheet.Gauge("nv_gpu_memory_used_bytes", "What all processes use of it", labels, memory.used);
    }
    if (unsigned milliwatts = 0; Call("nvmlDeviceGetPowerUsage", gpu.handle, &milliwatts)) {
      sheet.Gauge("nv_gpu_power_usage", "Watts that the GPU draws", labels, milliwatts / 1e3);
    }
    if (unsigned milliwatts = 0; Call("nvmlDeviceGetEnforcedPowerLimit", gpu.handle, &milliwatts)) {
      sheet.Gauge("nv_gpu_power_limit", "Watts that it may draw", labels, milliwatts / 1e3);
    }
    if (unsigned long long millijoules = 0; Call(kEnergy, gpu.handle, &millijoules)) {
      sheet.Counter("nv_energy_consumption", "Joules that the GPU has used since the server began",
                    labels, (millijoules - gpu.millijoules_at_start) / 1e3);
    }
  }
}

}  // namespace opserve::metrics
