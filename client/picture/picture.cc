#include "client/picture/picture.h"

#include <algorithm>

#include "client/lib/bridge.h"

namespace opserve::client::picture {

void CheckSize(Size size, int64_t count) {
  constexpr int64_t kMaxSide = 65535;
  constexpr int64_t kMaxPixels = 150'000'000;
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  if (shorter >= 1 && longer <= kMaxSide && count <= kMaxPixels / (shorter * longer)) return;
  internal::Throw(Reason::kInvalidFile,
                  "a picture may have 1 to {} pixels a side and {} million in all, got {}{}x{}",
                  kMaxSide, kMaxPixels / 1'000'000, count > 1 ? fmt::format("{} of ", count) : "",
                  size.width, size.height);
}

}  // namespace opserve::client::picture
