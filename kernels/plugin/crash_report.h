// Says which plugin was running when the process crashed.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

namespace opserve::plugin {

// Some of a plugin's code. Thread-safe.
class CrashSite {
 public:
  // While it lives, this thread is in the site's code.
  class Scope {
   public:
    explicit Scope(const CrashSite& site);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const CrashSite& site_;
  };

  // Must be async-signal-safe.
  using Logger = void (*)(std::string_view message);

  // From now on SIGSEGV, SIGBUS, SIGFPE, SIGILL and SIGABRT log the site that their thread is in,
  // or else those that any thread is in, since a plugin may start its own. The signal then takes
  // its former course. To be called once.
  static void ReportCrashesTo(Logger log);

  // The result lives as long as the process. `description` ends "crashed in ...".
  static const CrashSite& Create(std::string description);

 private:
  explicit CrashSite(std::string description) : description_(std::move(description)) {}

  static void Report(std::string_view signal_name);

  const std::string description_;
  const CrashSite* next_ = nullptr;  // They form a list, which a signal handler can walk.
  mutable std::atomic<int> thread_count_ = 0;
};

}  // namespace opserve::plugin
