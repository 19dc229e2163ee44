// Pictures, held to what Pillow makes of them.

#include <unistd.h>

#include <random>

#include "client/picture/decode.h"
#include "client/picture/to_array.h"
#include "client/workload/files.h"
#include "client/workload/safetensors.h"
#include "tests/client/lib/testing.h"

namespace opserve::client::picture {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Pointwise;
using workload::Safetensors;
using namespace std::string_literals;

std::string BytesOf(const std::string& name) { return workload::ReadFile(TestFile(name)); }

Picture Decode(const std::string& bytes) {
  return ReadPicture(WriteScratch("picture.JPG", bytes)).value();
}

Array Pixels(const std::string& bytes) {
  return ToArray(Decode(bytes), {DType::kUint8, {kDynamic, kDynamic, 3}});
}

std::optional<Error> ErrorIn(const std::string& bytes) {
  return ErrorOf([&] { Decode(bytes); });
}

// Red, then blue.
Picture TwoPixels() { return {{2, 1}, 3, {}, {kWhite, 0, 0, 0, 0, kWhite}}; }

TEST(PictureTest, DecodesEveryKindUpright) {
  const Safetensors decoded(TestFile("decoded.safetensors"));
  ASSERT_EQ(decoded.Names().size(), 33);
  for (const std::string& name : decoded.Names()) {
    const Array got = Pixels(BytesOf(name)), want = decoded.Read(name);
    ASSERT_EQ(got.type(), want.type()) << name;
    // Pillow rounds inks, and drops the low byte of 16 bits.
    const double slack = name == "cmyk.jpg" || name.starts_with("16_bit") ? 1 : 0;
    EXPECT_THAT(got.ToDoubles(), Pointwise(DoubleNear(slack), want.ToDoubles())) << name;
  }
}

TEST(PictureTest, KeepsAllSixteenBits) {
  const Picture picture = Decode(BytesOf("16_bit_interlaced.png"));
  EXPECT_THAT(std::span(picture.samples).first(3), ElementsAre(33375, 55746, 60367));
}

TEST(PictureTest, StrayBytesChangeNothing) {
  const std::string clean = BytesOf("rgb.jpg");
  const std::string padded =
      std::string(clean).insert(clean.find("\xff\xdb"), "\0\0\0"s) + "a video";
  EXPECT_EQ(Pixels(padded).ToDoubles(), Pixels(clean).ToDoubles());
  EXPECT_THAT(ErrorIn(padded.substr(0, clean.size() - 20)), FailsWith("INVALID_FILE", "cut off"));
}

TEST(PictureTest, AFileCutAnywhereIsRefused) {
  for (const auto* name : {"rgb.jpg", "progressive.jpg", "turned.png"}) {
    const std::string whole = BytesOf(name);
    for (size_t length = 4; length < whole.size() - 2; length += 7) {
      EXPECT_THAT(ErrorIn(whole.substr(0, length)), FailsWith("INVALID_FILE", "cut off"))
          << name << ' ' << length;
    }
  }
}

TEST(PictureTest, ADamagedFileIsRefusedOrWhole) {
  std::mt19937 random(0);
  for (const auto* name : {"orientation_6.jpg", "cmyk.jpg", "progressive.jpg", "palette.png"}) {
    for (int i = 0; i < 200; ++i) {
      std::string bytes = BytesOf(name);
      bytes[random() % bytes.size()] = static_cast<char>(random());
      try {
        const auto [size, channels, orientation, samples] = Decode(bytes);
        EXPECT_EQ(std::ssize(samples), size.width * size.height * channels);
      } catch (const Error& error) {
        EXPECT_EQ(error.reason(), "INVALID_FILE");
      }
    }
  }
}

TEST(PictureTest, RefusesAnAbsurdSize) {
  std::string jpeg = BytesOf("rgb.jpg");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT(ErrorIn(jpeg), FailsWith("INVALID_FILE", "150 million in all, got 60000x60000"));
  // The header of 2,000,000,000 by 1 pixels, with its checksum.
  const std::string png =
      BytesOf("rgb.png").replace(16, 17, "\x77\x35\x94\0\0\0\0\x01\x08\x02\0\0\0\x5d\x76\x81\xfe"s);
  EXPECT_THAT(ErrorIn(png), FailsWith("INVALID_FILE", "got 2000000000x1"));
}

TEST(PictureTest, NamesWhatElseAFileIs) {
  EXPECT_THAT(ErrorIn("RIFF....WEBPVP8 "), FailsWith("INVALID_FILE", "WebP"));
  EXPECT_THAT(ErrorIn("\0\0\0\30ftypheic"s), FailsWith("INVALID_FILE", "HEIC"));
  EXPECT_THAT(ErrorIn("<html>"), FailsWith("INVALID_FILE", "not a JPEG or a PNG"));
  EXPECT_THAT(ErrorIn(""), FailsWith("INVALID_FILE", "empty"));
  EXPECT_FALSE(ReadPicture(WriteScratch("x.npy", "\x93NUMPY")));
  EXPECT_TRUE(ReadPicture(WriteScratch("no extension", BytesOf("rgb.png"))));
}

TEST(PictureTest, RefusesAPipe) {
  int ends[2] = {};
  ASSERT_EQ(pipe(ends), 0);
  EXPECT_THAT(ErrorOf([&] { ReadPicture("/dev/fd/" + std::to_string(ends[0])); }),
              FailsWith("INVALID_FILE", "regular file"));
  for (const int end : ends) close(end);
}

TEST(ToArrayTest, ResizesAndTurnsGreyAsPillowDoes) {
  const Picture picture = Decode(BytesOf("turned.png"));
  const Safetensors fitted(TestFile("fitted.safetensors"));
  ASSERT_EQ(fitted.Names().size(), 6);
  for (const std::string& name : fitted.Names()) {
    const Array want = fitted.Read(name);
    EXPECT_THAT(ToArray(picture, want.type()).ToDoubles(),
                Pointwise(DoubleNear(1e-6), want.ToDoubles()))
        << name;
  }
}

TEST(ToArrayTest, FindsTheChannelsAndFillsTheBatch) {
  const auto values = [](const TensorType& type) { return ToArray(TwoPixels(), type).ToDoubles(); };
  EXPECT_THAT(values({DType::kFloat16, {1, 3, 1, 2}}), ElementsAre(1, 0, 0, 0, 0, 1));
  EXPECT_THAT(values({DType::kUint8, {1, 2, 1, 3}}), ElementsAre(128, 0, 128, 128, 0, 128));
  EXPECT_THAT(values({DType::kInt32, {2, 1, 1, 2}}), ElementsAre(76, 29, 76, 29));
}

TEST(ToArrayTest, DynamicSizesFollowThePicture) {
  const std::pair<Shape, Shape> cases[] = {{{-1, -1, -1, -1}, {1, 3, 1, 2}},
                                           {{-1, -1, -1, 3}, {1, 1, 2, 3}},
                                           {{-1, 3, 5, -1}, {1, 3, 5, 10}},
                                           {{-1, 8, 1}, {4, 8, 1}},
                                           {{1, 8, 9, -1}, {1, 8, 9, 3}}};
  for (const auto& [declared, shape] : cases) {
    EXPECT_EQ(ToArray(TwoPixels(), {DType::kFloat32, declared}).type().shape, shape);
  }
}

TEST(ToArrayTest, NormalizesEachChannel) {
  EXPECT_THAT(ToArray(TwoPixels(), {DType::kFloat32, {3, 1, 2}}, {{0.5, 1, 0}, {0.25}}).ToDoubles(),
              ElementsAre(2, -2, -4, -4, 0, 4));
  const Picture white = {{1, 1}, 1, {}, {kWhite}};
  EXPECT_THAT(ToArray(white, {DType::kFloat32, {3, 2, 2}}, {.mean = {3}}).ToDoubles(), Each(-2));
}

TEST(ToArrayTest, RefusesAnInputThatTakesNoPicture) {
  const auto error = [](const TensorType& type, const Normalization& normalization = {}) {
    return ErrorOf([&] { ToArray(TwoPixels(), type, normalization); });
  };
  EXPECT_THAT(error({DType::kFloat32, {1, 784}}), FailsWith("SHAPE_MISMATCH", "float32[1,784]"));
  EXPECT_THAT(error({DType::kFloat32, {1, 5, 8, 8}}), FailsWith("SHAPE_MISMATCH", "1 or 3"));
  EXPECT_THAT(error({DType::kInt8, {3, 8, 8}}), FailsWith("DTYPE_MISMATCH", "0 to 255"));
  EXPECT_THAT(error({DType::kUint8, {3, 8, 8}}, {{0.5}}), FailsWith("DTYPE_MISMATCH", "floats"));
  EXPECT_THAT(error({DType::kFloat32, {1, 8, 8}}, {{1, 2, 3}}),
              FailsWith("INVALID_REQUEST", "the mean has 3 values, but the input has 1 channel"));
  EXPECT_THAT(error({DType::kFloat32, {3, 0, 8}}), FailsWith("INVALID_FILE", "8x0"));
  EXPECT_THAT(error({DType::kFloat32, {INT64_MAX, 3, 8, 8}}), FailsWith("INVALID_FILE", "of 8x8"));
}

}  // namespace
}  // namespace opserve::client::picture
