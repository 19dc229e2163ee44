#include "client/workload/json_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/json/json.h>

#include <nlohmann/json.hpp>

namespace opserve::client::workload {
namespace {

// Protobuf's parser gives no line for a file that ends early or goes on after its end.
absl::Status CheckSyntax(std::string_view json) {
  try {
    const auto keep_nothing = [](auto&&...) { return false; };
    std::ignore = nlohmann::json::parse(json, keep_nothing);
  } catch (const nlohmann::json::exception& error) {
    // "[json.exception.parse_error.101] parse error at line 7, column 3: syntax error ..."
    const std::pair<std::string_view, std::string_view> id_and_text =
        absl::StrSplit(error.what(), absl::MaxSplits("] ", 1));
    return MakeError(Reason::kInvalidFile,
                     absl::StripPrefix(id_and_text.second, "parse error at "));
  }
  return absl::OkStatus();
}

// Shortens "invalid JSON in TYPE @ PATH, near 9:14 (offset 237): CAUSE", whose spaces vary.
std::string Reword(std::string message) {
  absl::RemoveExtraAsciiWhitespace(&message);
  constexpr std::string_view kNear = ", near ";
  const size_t near = message.find(kNear), cause = message.find("): ", near);
  if (cause == std::string::npos) return message;
  const size_t line = near + kNear.size(), path = message.find(" @ ");
  std::string text = message.substr(cause + 1);
  // A value of the wrong kind, for which the parser names only a character.
  if (path < near && text.ends_with("expected '{'")) {
    const std::string field =
        message.substr(path + 3, message.find_first_of(":,", path) - path - 3);
    text = fmt::format(": {} must be an object{}", field,
                       field == "network" ? R"(; a model is named as {"onnx": "model.onnx"})" : "");
  }
  return fmt::format("line {}{}", message.substr(line, message.find(':', line) - line), text);
}

}  // namespace

absl::Status ParseJson(std::string_view json, google::protobuf::Message& message) {
  json = absl::StripPrefix(json, "\xef\xbb\xbf");
  RETURN_IF_ERROR(CheckSyntax(json));
  const absl::Status status = google::protobuf::json::JsonStringToMessage(
      json, &message, {.allow_legacy_nonconformant_behavior = false});
  if (status.ok()) return absl::OkStatus();
  return MakeError(Reason::kInvalidFile, Reword(std::string(status.message())));
}

}  // namespace opserve::client::workload
