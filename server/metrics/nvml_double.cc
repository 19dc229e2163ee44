// Stands in for NVML in tests. Of its three GPUs, the second is off limits, and the third reports
// only its memory.

#include <cstdio>

namespace {

constexpr int kSuccess = 0, kUninitialized = 1, kNotSupported = 3, kNoPermission = 4;

struct Device {
  const char* uuid;
  bool has_sensors;
};

Device devices[] = {{"GPU-first", true}, {}, {"GPU-third", false}};
bool is_initialized = false;

template <typename T>
int Sense(const void* device, T value, T* result) {
  if (!static_cast<const Device*>(device)->has_sensors) return kNotSupported;
  *result = value;
  return kSuccess;
}

}  // namespace

extern "C" {

struct Memory {
  unsigned long long total, free, used;
};

struct Utilization {
  unsigned gpu, memory;
};

int nvmlInit_v2() {
  is_initialized = true;
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return is_initialized ? kSuccess : kUninitialized;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  *device = &devices[index];
  return devices[index].uuid != nullptr ? kSuccess : kNoPermission;
}

int nvmlDeviceGetUUID(void* device, char* uuid, unsigned length) {
  std::snprintf(uuid, length, "%s", static_cast<Device*>(device)->uuid);
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo(void*, Memory* memory) {
  *memory = {.total = 80ULL << 30, .free = 77ULL << 30, .used = 3ULL << 30};
  return kSuccess;
}

int nvmlDeviceGetUtilizationRates(void* device, Utilization* percent) {
  return Sense(device, {.gpu = 25, .memory = 10}, percent);
}

int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
  return Sense(device, 123'500U, milliwatts);
}

int nvmlDeviceGetEnforcedPowerLimit(void* device, unsigned* milliwatts) {
  return Sense(device, 700'000U, milliwatts);
}

// Each reading finds two more joules.
int nvmlDeviceGetTotalEnergyConsumption(void* device, unsigned long long* millijoules) {
  static unsigned long long total = 9'000'000;
  if (static_cast<Device*>(device)->has_sensors) total += 2'000;
  return Sense(device, total, millijoules);
}

}  // extern "C"
