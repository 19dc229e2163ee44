#include "server/metrics/host.h"

#include <algorithm>
#include <fstream>

namespace opserve::metrics {
namespace {

// From a file with lines such as "MemTotal: 16384 kB".
double ReadBytes(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != key;) continue;
  double kibibytes = 0;
  file >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace

Host::Ticks Host::ReadTicks() {
  std::ifstream file("/proc/stat");
  std::string label;
  int64_t user = 0, nice = 0, system = 0, idle = 0, iowait = 0, irq = 0, softirq = 0, steal = 0;
  file >> label >> user >> nice >> system >> idle >> iowait >> irq >> softirq >> steal;
  return {user + nice + system + idle + iowait + irq + softirq + steal, idle + iowait};
}

void Host::Report(Sheet& sheet) {
  const double total = ReadBytes("/proc/meminfo", "MemTotal:");
  sheet.Gauge("nv_cpu_memory_total_bytes", "The machine's memory", {}, total);
  sheet.Gauge("nv_cpu_memory_used_bytes", "What all processes use of it", {},
              total - ReadBytes("/proc/meminfo", "MemAvailable:"));
  sheet.Gauge("process_resident_memory_bytes", "What this process uses of it", {},
              ReadBytes("/proc/self/status", "VmRSS:"));

  const std::lock_guard lock(mutex_);
  if (const Ticks now = ReadTicks(); now.all > last_.all) {
    const double idle = static_cast<double>(now.idle - last_.idle) / (now.all - last_.all);
    load_ = std::clamp(1 - idle, 0.0, 1.0);
    last_ = now;
  }
  sheet.Gauge("nv_cpu_utilization", "The machine's load since the last scrape, from 0 to 1", {},
              load_);
}

}  // namespace opserve::metrics
