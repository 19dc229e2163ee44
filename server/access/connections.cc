#include "server/access/connections.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace opserve::access {
namespace {

// 0 if the descriptor is closed, or is no socket.
ino_t InodeOf(int socket) {
  struct stat status{};
  return fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// Its user then finds it ended, and closes it. The copy cannot change identity once it is checked.
void HangUp(int socket, ino_t inode) {
  const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return;
  if (InodeOf(copy) == inode) shutdown(copy, SHUT_RDWR);
  close(copy);
}

}  // namespace

void Connections::Add(int socket, const std::string& peer) {
  auto entry = std::make_shared<Entry>(Entry{socket, InodeOf(socket), "", Clock::now()});
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= capacity_) CloseIdlest();
  entries_.emplace(peer, std::move(entry));
}

// Frees half of the spare places, since a search for each new connection would be slow.
void Connections::CloseIdlest() {
  std::erase_if(entries_, [](const auto& each) {
    return InodeOf(each.second->socket) != each.second->inode;
  });
  using Position = decltype(entries_)::iterator;
  std::map<std::string, std::vector<Position>> idle_by_owner;
  for (auto each = entries_.begin(); each != entries_.end(); ++each) {
    if (each->second->calls == 0) idle_by_owner[each->second->owner].push_back(each);
  }
  for (auto& [owner, idle] : idle_by_owner) {
    std::ranges::sort(idle, std::greater(), [](Position each) { return each->second->idle_since; });
  }
  // Whoever has the most idle connections loses the oldest. At least kSpare are idle.
  while (entries_.size() > capacity_ - kSpare / 2) {
    std::vector<Position>& idle = std::ranges::max_element(idle_by_owner, {}, [](const auto& each) {
                                    return each.second.size();
                                  })->second;
    HangUp(idle.back()->second->socket, idle.back()->second->inode);
    entries_.erase(idle.back());
    idle.pop_back();
  }
}

absl::StatusOr<std::shared_ptr<void>> Connections::Use(const std::string& peer,
                                                       const std::string& owner) {
  std::unique_lock lock(mutex_);
  const auto [first, end] = entries_.equal_range(peer);
  if (first == end) return nullptr;
  const std::shared_ptr<Entry> entry = std::prev(end)->second;
  entry->owner = owner;
  if (entry->calls == 0) {
    ASSIGN_OR_RETURN(entry->reservation, busy_.Reserve(owner));
  }
  ++entry->calls;
  lock.unlock();
  return std::shared_ptr<void>(nullptr, [this, entry](void*) {
    const std::lock_guard lock(mutex_);
    entry->idle_since = Clock::now();
    if (--entry->calls == 0) entry->reservation.reset();
  });
}

void Connections::CloseAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [peer, entry] : entries_) HangUp(entry->socket, entry->inode);
  entries_.clear();
}

}  // namespace opserve::access
