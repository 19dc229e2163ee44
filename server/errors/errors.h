// The failures of serving that the engine has no reason for.
#pragma once

#include <exception>
#include <new>

#include "kernels/core/status.h"

namespace opserve::serving {

// Trying again later may work.
inline absl::Status Unavailable(std::string_view reason, std::string_view message) {
  return WithDetail(absl::UnavailableError(message), "reason", reason);
}

// Calls `work`, and turns what it throws into a status.
template <typename Work>
auto Catching(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Error(Reason::kOutOfMemory, "the server ran out of memory");
  } catch (const std::exception& error) {
    return Error(Reason::kInternal, "{}", error.what());
  }
}

// Puts `role "name": ` before the message of an error.
inline absl::Status About(std::string_view role, std::string_view name,
                          const absl::Status& status) {
  return status.ok() ? status : WithContext(status, fmt::format("{} {:?}", role, name));
}

template <typename T>
absl::StatusOr<T> About(std::string_view role, std::string_view name, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return About(role, name, result.status());
}

}  // namespace opserve::serving
