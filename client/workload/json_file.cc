#include "client/workload/json_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <google/protobuf/json/json.h>

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

namespace opserve::client::workload {

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::ifstream stream(path, std::ios::binary);
  if (is_folder || !stream) {
    return opserve::Error(Reason::kInvalidFile, "cannot read it: {}",
                          std::generic_category().message(is_folder ? EISDIR : errno));
  }
  std::ostringstream text;
  text << stream.rdbuf();
  return std::move(text).str();
}

absl::Status ParseJson(std::string_view json, google::protobuf::Message& message) {
  json = absl::StripPrefix(json, "\xef\xbb\xbf");
  const absl::Status status = google::protobuf::json::JsonStringToMessage(json, &message);
  if (status.ok()) return status;
  return MakeError(Reason::kInvalidFile, status.message());
}

}  // namespace opserve::client::workload
