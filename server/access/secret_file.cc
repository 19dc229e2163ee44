#include "server/access/secret_file.h"

#include <fstream>
#include <system_error>

#include "server/files/text_file.h"

namespace opserve::access {

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  std::string bytes(kMaxBytes, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.read(bytes.data(), kMaxBytes)) {
    return Error(Reason::kInvalidFile, "it is too large: the limit is {} bytes", kMaxBytes - 1);
  }
  if (!file.eof()) {
    return Error(Reason::kInvalidFile, "cannot read it: {}",
                 std::generic_category().message(errno));
  }
  bytes.resize(file.gcount());
  return serving::PlainText(bytes);
}

}  // namespace opserve::access
