#include "client/cli/test_runs.h"

#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <mutex>

namespace opserve::client::cli {
namespace {

TestResult RunTimed(const Client& client, const std::filesystem::path& file,
                    const workload::Overrides& overrides) {
  const auto start = std::chrono::steady_clock::now();
  TestResult result{file, RunWorkload(client, file, overrides)};
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace

bool EndsTheSession(const workload::Verdict& verdict) {
  if (!verdict.error) return false;
  const std::string reason = verdict.error->reason();
  return (verdict.error->code() == Code::kUnavailable && reason != "QUEUE_TIMEOUT") ||
         reason == "SESSION_EXPIRED" || reason == "BACKEND_UNAVAILABLE" ||
         reason == "UNAUTHENTICATED" || reason == "PERMISSION_DENIED";
}

void RunInOrder(const std::vector<Client>& clients, const std::vector<std::filesystem::path>& files,
                const workload::Overrides& overrides,
                const std::function<void(TestResult)>& on_result) {
  std::atomic<size_t> taken = 0;
  std::mutex mutex;
  std::map<size_t, TestResult> early;  // Those that wait for an earlier file.
  size_t reported = 0;
  const auto work = [&](const Client& client) {
    for (size_t index = taken++; index < files.size(); index = taken++) {
      TestResult result = RunTimed(client, files[index], overrides);
      const bool is_last = EndsTheSession(result.verdict);
      const std::lock_guard lock(mutex);
      early.emplace(index, std::move(result));
      for (; early.contains(reported); ++reported)
        on_result(std::move(early.extract(reported).mapped()));
      if (is_last) return;
    }
  };
  std::vector<std::future<void>> jobs;
  jobs.reserve(clients.size());
  for (const Client& client : clients) jobs.push_back(std::async(std::launch::async, work, client));
  for (std::future<void>& job : jobs) job.get();
}

}  // namespace opserve::client::cli
