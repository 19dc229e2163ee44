#include "client/lib/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <netdb.h>

#include <future>
#include <set>
#include <thread>

#include "client/lib/bridge.h"

namespace opserve::client::internal {
namespace {

std::set<std::string> NumericAddresses(const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) return {};
  std::set<std::string> targets;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    char ip[NI_MAXHOST];
    if (getnameinfo(one->ai_addr, one->ai_addrlen, ip, sizeof(ip), nullptr, 0, NI_NUMERICHOST) ==
        0) {
      targets.insert(one->ai_family == AF_INET6 ? fmt::format("[{}]:{}", ip, port)
                                                : fmt::format("{}:{}", ip, port));
    }
  }
  freeaddrinfo(found);
  return targets;
}

}  // namespace

bool IsSocket(std::string_view address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

std::vector<std::string> SplitAddresses(std::string_view list) {
  std::vector<std::string> entries;
  for (const std::string_view piece : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    if (!entries.empty() && IsSocket(entries.back()) && !absl::StrContains(piece, ':')) {
      entries.back().append(",").append(piece);  // The comma was part of a path.
      continue;
    }
    std::string_view entry = absl::StripAsciiWhitespace(piece);
    for (const char* scheme : {"dns:///", "ipv4:", "ipv6:"})
      entry = absl::StripPrefix(entry, scheme);
    entries.emplace_back(entry);
  }
  if (entries.empty()) Throw(Reason::kInvalidRequest, "the server's address is empty");
  return entries;
}

std::vector<Address> LookUp(const std::string& entry, std::chrono::milliseconds timeout) {
  const std::vector<std::string> parts = absl::StrSplit(entry, ':');
  if (IsSocket(entry) || parts.size() != 2) return {};
  // getaddrinfo takes no timeout, so it is left to a thread.
  std::packaged_task task([parts] { return NumericAddresses(parts[0], parts[1]); });
  std::future<std::set<std::string>> targets = task.get_future();
  std::thread(std::move(task)).detach();
  if (targets.wait_for(timeout) != std::future_status::ready) return {};
  std::vector<Address> addresses;
  for (const std::string& target : targets.get()) addresses.push_back({entry, target});
  return addresses;
}

}  // namespace opserve::client::internal
