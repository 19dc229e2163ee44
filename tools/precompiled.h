// What each compiler parses once, and puts before every file: most of a file's time goes on these
// headers.
#include <absl/base/config.h>

// Abseil's tables and protobuf's messages change layout when they detect a sanitizer, but the
// prebuilt libraries were compiled without one.
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/log/check.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <ranges>
#include <span>
#include <variant>

// GCC compiles only the CPU kernels.
#ifndef __clang__
#include <x86intrin.h>
#else
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>
#include <google/protobuf/struct.pb.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/server_callback.h>
#include <grpcpp/support/sync_stream.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

// Never called. It has the templates that most files use instantiated here.
inline std::string InstantiateCommonTemplates(absl::InlinedVector<int64_t, 6> sizes,
                                              std::vector<std::string> names,
                                              std::vector<double> values,
                                              std::span<const std::byte> bytes) {
  const auto exercise = [](auto list) {
    const auto other = list;
    list.insert(list.end(), other.begin(), other.end());
    list.insert(list.begin(), other[0]);
    list.erase(std::ranges::find(list, other[0]));
    list.push_back(other[0]);
    list.resize(std::ranges::count(other, list[0]));
    std::ranges::copy(other, list.begin());
    list = {std::ranges::min(other), std::ranges::max(other)};
    return std::ranges::equal(list, other) || list == other;
  };
  absl::flat_hash_map<std::string, size_t> table;
  table[names[0]] = exercise(sizes) + exercise(names) + exercise(values) +
                    exercise(absl::InlinedVector<int, 4>());
  return fmt::format("{} {} {} {} {} {:?} {}", sizes, fmt::join(sizes, ","), fmt::join(names, ","),
                     values[0], sizes[0], std::string_view(names[0]),
                     std::ranges::equal(bytes, bytes));
}
#endif
