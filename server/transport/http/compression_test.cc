#include "server/transport/http/compression.h"

#include <gtest/gtest.h>

namespace opserve::http {
namespace {

TEST(CompressionTest, TheHeaviestKnownEncodingWins) {
  EXPECT_EQ(PreferredEncoding("gzip, deflate"), Encoding::kGzip);
  EXPECT_EQ(PreferredEncoding("br, Deflate"), Encoding::kDeflate);
  EXPECT_EQ(PreferredEncoding("gzip;q=0.5, deflate ; q=0.8, br"), Encoding::kDeflate);
}

TEST(CompressionTest, NothingIsCompressedUnasked) {
  for (const char* header : {"", "br", "gzip;q=0", "gzip;q=much", "gzip;q=0.5, identity"}) {
    EXPECT_EQ(PreferredEncoding(header), std::nullopt) << header;
  }
}

}  // namespace
}  // namespace opserve::http
