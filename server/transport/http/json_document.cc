#include "server/transport/http/json_document.h"

#include <algorithm>
#include <vector>

#include "server/transport/http/json_source.h"

namespace opserve::http {
namespace {

// A key or a value has a node in the tree, and later one in a message.
constexpr int64_t kBytesPerNode = 128;
// A string is copied into a message too, and may be quoted with escapes in an error or a reply.
constexpr int64_t kBytesPerCharacter = 16;

// The parser's own position and quotation are those of its input, which has gaps.
absl::Status SyntaxError(const Json::exception& error, std::string_view consumed) {
  constexpr int kSyntaxErrorId = 101;
  constexpr size_t kQuotedBytes = 30;
  std::string_view cause = error.what();
  cause.remove_prefix(cause.find(error.id == kSyntaxErrorId ? ": " : "] ") + 2);
  const size_t line_start = consumed.rfind('\n') + 1;
  return Error(Reason::kInvalidRequest,
               "the body is not valid JSON: at line {}, column {}: {:.200}; last read: {:?}",
               std::ranges::count(consumed, '\n') + 1, consumed.size() - line_start,
               cause.substr(0, cause.find("; last read")),
               consumed.substr(consumed.size() - std::min(consumed.size(), kQuotedBytes)));
}

// Takes the parser's events. Each says whether to go on.
class Builder final : public Json::json_sax_t {
 public:
  Builder(JsonSource& source, Bulk bulk, Document& document)
      : source_(source), bulk_(bulk), document_(document) {}

  const absl::Status& syntax_error() const { return syntax_error_; }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string&) override { return Add(value); }
  bool binary(binary_t&) override { return false; }  // Only other formats have it.

  bool string(std::string& value) override {
    if (excerpt_ == nullptr && !source_.Charge(std::ssize(value) * kBytesPerCharacter))
      return false;
    if (!Add(value)) return false;
    if (const std::string_view quoted = source_.TakeOmittedString(); !quoted.empty()) {
      document_.excerpts[last_] = {quoted.substr(1, quoted.size() - 2)};
    }
    return true;
  }

  bool key(std::string& name) override {
    if (excerpt_ != nullptr) return true;
    if (!source_.Charge(kBytesPerNode + std::ssize(name) * kBytesPerCharacter)) return false;
    key_ = name;
    if (open_.size() == 1) section_ = name;
    if (IsAtFile()) source_.OmitNextString();
    return true;
  }

  bool start_object(size_t) override {
    if (!Add(Json::value_t::object)) return false;
    if (excerpt_ == nullptr) open_.push_back(last_);
    return true;
  }

  bool end_object() override {
    if (excerpt_ == nullptr) open_.pop_back();
    return true;
  }

  bool start_array(size_t) override {
    if (excerpt_ == nullptr) {
      if (!Add(Json::value_t::array)) return false;
      // An array in place of the whole object will be refused, so it needs no tree either.
      if (!open_.empty() && !IsAtTensorData()) {
        open_.push_back(last_);
        return true;
      }
      excerpt_ = &(document_.excerpts[last_] = {});
      excerpt_start_ = source_.consumed().size();
      source_.StartOmittingScalars();
    }
    ++excerpt_depth_;
    return true;
  }

  bool end_array() override {
    if (excerpt_ == nullptr) {
      open_.pop_back();
    } else if (--excerpt_depth_ == 0) {
      excerpt_->text = source_.consumed().substr(excerpt_start_);
      excerpt_->text.remove_suffix(1);
      excerpt_->count += source_.StopOmittingScalars();
      excerpt_ = nullptr;
    }
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    syntax_error_ = SyntaxError(error, source_.consumed());
    return false;
  }

 private:
  bool IsAtTensorData() const {
    return bulk_ == Bulk::kTensorData && open_.size() == 3 && section_ == "inputs" &&
           open_.back()->is_object() && key_ == "data";
  }

  bool IsAtFile() const {
    return bulk_ == Bulk::kFiles && open_.size() == 2 && section_ == "parameters" &&
           key_.starts_with("file:");
  }

  bool Add(const auto& value) {
    if (excerpt_ != nullptr) {
      ++excerpt_->count;
      return true;
    }
    if (!source_.Charge(kBytesPerNode)) return false;
    if (open_.empty()) {
      last_ = &document_.root;
    } else {
      Json& parent = *open_.back();
      last_ = parent.is_array() ? &parent.emplace_back() : &parent[key_];
    }
    *last_ = Json(value);
    return true;
  }

  JsonSource& source_;
  const Bulk bulk_;
  Document& document_;
  absl::Status syntax_error_;

  std::vector<Json*> open_;  // Arrays and objects, from the root inwards.
  Json* last_ = nullptr;
  std::string section_, key_;  // The latest key of the root, and of any object.

  Excerpt* excerpt_ = nullptr;  // While the parser is within one.
  size_t excerpt_start_ = 0;
  int excerpt_depth_ = 0;
};

}  // namespace

absl::StatusOr<Document> ParseObject(std::string_view text, Account& account, Bulk bulk) {
  Document document;
  if (text.empty()) {
    document.root = Json::object();
    return document;
  }
  JsonSource source(text, account);
  Builder builder(source, bulk, document);
  Json::sax_parse(JsonSource::Iterator(&source), JsonSource::Iterator(), &builder);
  RETURN_IF_ERROR(source.status());
  RETURN_IF_ERROR(builder.syntax_error());
  if (!document.root.is_object()) return Mismatch("the body", "a JSON object", document.root);
  return document;
}

std::optional<std::string> Unescape(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\')) {
    const std::string_view escape = text.substr(at, text.substr(at).starts_with("\\u") ? 6 : 2);
    const Json character =
        Json::parse(fmt::format(R"("{}")", escape), nullptr, /*allow_exceptions=*/false);
    if (!character.is_string()) return std::nullopt;
    plain.append(text, 0, at).append(character.get_ref<const std::string&>());
    text.remove_prefix(at + escape.size());
  }
  plain += text;
  return plain;
}

}  // namespace opserve::http
