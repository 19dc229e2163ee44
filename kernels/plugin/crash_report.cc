#include "kernels/plugin/crash_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <vector>

namespace opserve::plugin {
namespace {

struct FatalSignal {
  int number;
  std::string_view name;
  struct sigaction former = {};
};

std::array<FatalSignal, 5> fatal_signals = {{{SIGSEGV, "SIGSEGV"},
                                             {SIGBUS, "SIGBUS"},
                                             {SIGFPE, "SIGFPE"},
                                             {SIGILL, "SIGILL"},
                                             {SIGABRT, "SIGABRT"}}};
CrashSite::Logger logger = nullptr;
std::atomic<const CrashSite*> newest_site = nullptr;
// With that model, reading it never allocates.
[[gnu::tls_model("initial-exec")]] thread_local std::atomic<const CrashSite*> own_site = nullptr;

// Where the handler runs once a plugin has overflowed its thread's stack.
class SignalStack {
 public:
  SignalStack() {
    stack_t stack = {};
    sigaltstack(nullptr, &stack);
    if ((stack.ss_flags & SS_DISABLE) == 0) return;  // A sanitizer has given it one.
    memory_.resize(SIGSTKSZ + kHandlerBytes);
    stack = {.ss_sp = memory_.data(), .ss_size = memory_.size()};
    sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

  ~SignalStack() {
    const stack_t none = {.ss_flags = SS_DISABLE};
    if (!memory_.empty()) sigaltstack(&none, nullptr);
  }

 private:
  static constexpr size_t kHandlerBytes = 32 << 10;

  std::vector<std::byte> memory_;
};

}  // namespace

CrashSite::Scope::Scope(const CrashSite& site) : site_(site) {
  thread_local const SignalStack stack;
  ++site_.thread_count_;
  own_site = &site_;
}

CrashSite::Scope::~Scope() {
  own_site = nullptr;
  --site_.thread_count_;
}

void CrashSite::ReportCrashesTo(Logger log) {
  logger = log;
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = [](int number, siginfo_t* info, void* /*context*/) {
    const FatalSignal& fatal = *std::ranges::find(fatal_signals, number, &FatalSignal::number);
    Report(fatal.name);
    sigaction(number, &fatal.former, nullptr);
    // A fault recurs when the handler returns, with its address. A signal that was sent does not.
    if (info->si_code <= 0) raise(number);
  };
  for (FatalSignal& fatal : fatal_signals) sigaction(fatal.number, &action, &fatal.former);
}

const CrashSite& CrashSite::Create(std::string description) {
  auto* site = new CrashSite(std::move(description));
  site->next_ = newest_site;
  while (!newest_site.compare_exchange_weak(site->next_, site)) continue;
  return *site;
}

void CrashSite::Report(std::string_view signal_name) {
  const auto report = [&](std::string_view relation, const CrashSite& site) {
    std::array<char, 1024> text;
    const auto end = fmt::format_to_n(text.data(), text.size(), "crashed with {} {} {}",
                                      signal_name, relation, site.description_);
    logger({text.data(), end.out});
  };
  if (const CrashSite* own = own_site) return report("in", *own);
  for (const CrashSite* site = newest_site; site != nullptr; site = site->next_) {
    if (site->thread_count_ > 0) report("while another thread was in", *site);
  }
}

}  // namespace opserve::plugin
