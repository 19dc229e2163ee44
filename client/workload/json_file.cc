#include "client/workload/json_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/json/json.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "kernels/core/suggest.h"

namespace opserve::client::workload {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using Json = nlohmann::json;

constexpr std::string_view kObject = "an object", kList = "a list", kString = "a string",
                           kNumber = "a number", kBoolean = "true or false";

// Empty if any value will do.
std::string_view KindOfOne(const FieldDescriptor& field) {
  if (const Descriptor* type = field.message_type()) {
    if (type->well_known_type() == Descriptor::WELLKNOWNTYPE_VALUE) return "";
    return type->well_known_type() == Descriptor::WELLKNOWNTYPE_LISTVALUE ? kList : kObject;
  }
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) return kString;
  return field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL ? kBoolean : kNumber;
}

const FieldDescriptor* FindField(const Descriptor& type, std::string_view key) {
  const FieldDescriptor* field = type.FindFieldByName(key);
  return field != nullptr ? field : type.FindFieldByCamelcaseName(key);
}

std::string SuggestField(const Descriptor& type, std::string_view key) {
  std::vector<std::string_view> names(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names[i] = type.field(i)->name();
  return DidYouMean(key, names).value_or(fmt::format("the fields are {}", fmt::join(names, ", ")));
}

// Checks the syntax, the keys and the kind of each value. Protobuf's parser names no field for a
// value of the wrong kind, gives no line for a file that ends early, and lets some keys repeat.
class Checker final : public Json::json_sax_t {
 public:
  Checker(std::string_view json, const Descriptor& root)
      : json_(json), stream_(std::string(json)), root_(root) {}

  absl::Status Run() && {
    Json::sax_parse(stream_, this);
    return status_;
  }

  bool null() override { return Value(""); }
  bool boolean(bool) override { return Value(kBoolean); }
  bool number_integer(int64_t) override { return Value(kNumber); }
  bool number_unsigned(uint64_t) override { return Value(kNumber); }
  bool number_float(double, const std::string&) override { return Value(kNumber); }
  bool string(std::string&) override { return Value(kString); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_object(size_t) override { return Value(kObject) && Open(); }
  bool start_array(size_t) override { return Value(kList) && Open(); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(std::string& key) override {
    Level& level = levels_.back();
    if (level.type != nullptr) {
      level.field = FindField(*level.type, key);
      if (level.field == nullptr) {
        return Fail(fmt::format("no such field: '{}'; {}", key, SuggestField(*level.type, key)));
      }
    }
    level.key = key;
    return level.keys.insert(key).second || Fail(Path() + " is given twice");
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // "[json.exception.parse_error.101] parse error at line 7, column 3: syntax error ..."
    const std::pair<std::string_view, std::string_view> id_and_text =
        absl::StrSplit(error.what(), absl::MaxSplits("] ", 1));
    std::string_view text = id_and_text.second;
    if (!absl::ConsumePrefix(&text, "parse error at ")) return Fail(text);
    status_ = MakeError(Reason::kInvalidFile, text);
    return false;
  }

 private:
  // An object or a list that is open.
  struct Level {
    const Descriptor* type = nullptr;        // Unless it is a list, a map or free in form.
    const FieldDescriptor* field = nullptr;  // Of the value being read, unless that is free.
    std::set<std::string> keys;
    std::string key;
    int64_t count = 0;
    int depth = 0;  // Within the innermost message. Protobuf limits the nesting of messages.

    bool holds_collection() const { return type != nullptr && field->is_repeated(); }
  };

  // "cases[0].inputs.x"
  std::string Path() const {
    std::string path;
    for (const Level& level : levels_) {
      path += level.keys.empty() ? fmt::format("[{}]", level.count - 1) : "." + level.key;
    }
    return path.empty() ? "the file" : path.substr(1);
  }

  std::string_view ExpectedKind() const {
    if (levels_.empty()) return kObject;
    const Level& level = levels_.back();
    if (level.field == nullptr) return "";
    if (level.holds_collection()) return level.field->is_map() ? kObject : kList;
    return KindOfOne(*level.field);
  }

  bool Value(std::string_view kind) {
    if (!levels_.empty()) ++levels_.back().count;
    const std::string_view expected = ExpectedKind();
    // In proto3's JSON, null leaves a field out, and a number may be quoted.
    if (kind == expected || kind.empty() || expected.empty()) return true;
    if (kind == kString && expected == kNumber) return true;
    const std::string path = Path();
    return Fail(fmt::format("{} must be {}{}", path, expected,
                            path == "network" ? R"(; a model is named as {"onnx": "model.onnx"})"
                                              : fmt::format(", not {}", kind)));
  }

  bool Open() {
    Level inner;
    if (levels_.empty()) {
      inner.type = &root_;
    } else if (const FieldDescriptor* field = levels_.back().field; field == nullptr) {
      // All within a free value is free.
    } else if (levels_.back().holds_collection()) {
      inner.field = field->is_map() ? field->message_type()->map_value() : field;
    } else if (field->message_type()->well_known_type() == Descriptor::WELLKNOWNTYPE_UNSPECIFIED) {
      inner.type = field->message_type();
    }
    if (inner.type == nullptr) inner.depth = levels_.back().depth + 1;
    levels_.push_back(std::move(inner));
    return levels_.back().depth <= kMaxDepth ||
           Fail(fmt::format("lists and objects nest more than {} deep", kMaxDepth));
  }

  bool Close() {
    levels_.pop_back();
    return true;
  }

  bool Fail(std::string_view message) {
    // After a number, the parser has read one character more.
    const std::streamoff read = stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    const int64_t line = 1 + std::ranges::count(json_.substr(0, read - 1), '\n');
    status_ = Error(Reason::kInvalidFile, "line {}: {}", line, message);
    return false;
  }

  static constexpr int kMaxDepth = 32;

  const std::string_view json_;
  std::istringstream stream_;
  const Descriptor& root_;
  std::vector<Level> levels_;
  absl::Status status_;
};

// Shortens "invalid JSON in TYPE @ PATH, near 9:14 (offset 237): CAUSE", whose spaces vary.
std::string Reword(std::string message) {
  absl::RemoveExtraAsciiWhitespace(&message);
  constexpr std::string_view kNear = ", near ";
  const size_t near = message.find(kNear), cause = message.find("): ", near);
  if (cause == std::string::npos) return message;
  const size_t line = near + kNear.size();
  return fmt::format("line {}{}", message.substr(line, message.find(':', line) - line),
                     message.substr(cause + 1));
}

}  // namespace

absl::Status ParseJson(std::string_view json, google::protobuf::Message& message) {
  json = absl::StripPrefix(json, "\xef\xbb\xbf");
  RETURN_IF_ERROR(Checker(json, *message.GetDescriptor()).Run());
  const absl::Status status = google::protobuf::json::JsonStringToMessage(
      json, &message, {.allow_legacy_nonconformant_behavior = false});
  if (status.ok()) return absl::OkStatus();
  return MakeError(Reason::kInvalidFile, Reword(std::string(status.message())));
}

}  // namespace opserve::client::workload
