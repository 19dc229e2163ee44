#include "server/files/text_file.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

namespace opserve::serving {

absl::StatusOr<std::string> PlainText(std::string_view file) {
  if (file.starts_with("\xFF\xFE") || file.starts_with("\xFE\xFF") ||
      absl::StrContains(file, '\0')) {
    return Error(Reason::kInvalidFile, "it is UTF-16, or not text; save it as UTF-8");
  }
  const std::string text =
      absl::StrReplaceAll(absl::StripPrefix(file, "\xEF\xBB\xBF"), {{"\r\n", "\n"}});
  return absl::StrReplaceAll(text, {{"\r", "\n"}});
}

}  // namespace opserve::serving
