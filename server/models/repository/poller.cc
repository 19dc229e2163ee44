#include "server/models/repository/poller.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <condition_variable>
#include <set>

#include "server/errors/errors.h"

namespace opserve::serving {

namespace fs = std::filesystem;

void Poller::Start(std::chrono::milliseconds interval) {
  thread_ = std::jthread([this, interval](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const auto must_stop = [&] { return stop.stop_requested(); };
    for (std::condition_variable_any idle; !idle.wait_for(lock, stop, interval, must_stop);) {
      const absl::Status status = Catching([&] {
        Look({.is_cancelled = must_stop});
        return absl::OkStatus();
      });
      if (!status.ok()) spdlog::error("polling failed: {:?}", status.message());
    }
  });
}

void Poller::Look(const RequestContext& request_context) {
  // A volume that is away for a while has not lost its models.
  const absl::Status readable = registry_.repository().CheckReadable();
  if (std::exchange(was_readable_, readable.ok()) && !readable.ok()) {
    spdlog::warn("the models stay as they are: {}", readable.message());
  }
  if (!readable.ok()) return;

  const Listings before = std::exchange(seen_, Survey());
  std::erase_if(settled_, [&](const auto& model) {
    if (seen_.contains(model.first) || before.contains(model.first)) return false;
    registry_.Remove(model.first, request_context).IgnoreError();
    return true;
  });
  bool has_loaded = false;
  for (const auto& [name, listing] : seen_) {
    const auto is_same = [&](const Listings& other) {
      return other.contains(name) && other.at(name) == listing;
    };
    if (!is_same(before) || is_same(settled_)) continue;
    settled_[name] = listing;
    has_loaded |= Refresh(name, request_context);
  }
  // An ensemble may have failed only for want of a member.
  while (std::exchange(has_loaded, false)) {
    for (const auto& [name, listing] : settled_) {
      if (registry_.IsFailedEnsemble(name) && listing == ListingOf(name)) {
        has_loaded |= Refresh(name, request_context);
      }
    }
  }
}

std::string Poller::ListingOf(const std::string& name) const {
  constexpr int kMaxDepth = 8;  // Links may form a loop.
  const absl::StatusOr<fs::path> folder = registry_.repository().Find(name);
  if (!folder.ok()) return std::string(folder.status().message());
  std::set<std::string> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(*folder,
                                         fs::directory_options::follow_directory_symlink |
                                             fs::directory_options::skip_permission_denied,
                                         error);
  for (; entry != fs::end(entry); entry.increment(error)) {
    if (entry.depth() >= kMaxDepth) entry.disable_recursion_pending();
    struct stat file{};
    if (stat(entry->path().c_str(), &file) != 0) continue;
    // A copy can keep the time of modification, but not that of the inode's change.
    files.insert(fmt::format("{} {} {} {}.{}", entry->path().native(), file.st_ino, file.st_size,
                             file.st_ctim.tv_sec, file.st_ctim.tv_nsec));
  }
  return fmt::to_string(fmt::join(files, "\n"));
}

Poller::Listings Poller::Survey() const {
  Listings listings;
  for (const std::string& name : registry_.repository().ModelNames())
    listings[name] = ListingOf(name);
  return listings;
}

bool Poller::Refresh(const std::string& name, const RequestContext& request_context) {
  const auto confirm = [&] {
    if (ListingOf(name) == settled_[name]) return absl::OkStatus();
    return Error(Reason::kInvalidFile, "its files changed while it was being loaded");
  };
  return registry_.Refresh(name, confirm, request_context).ok();
}

}  // namespace opserve::serving
