#include "kernels/core/npy.h"

#include <cstring>
#include <numeric>
#include <sstream>

#include "tests/support/status_testing.h"

namespace opserve {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using testing::FailsWith;

std::string File(const std::string& header, const std::string& values, char version = 1) {
  const auto length = static_cast<uint32_t>(header.size() + 1);
  return "\x93NUMPY"s + version + '\0' +
         std::string(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4) + header + '\n' +
         values;
}

std::string Header(std::string_view descr, std::string_view shape, bool fortran = false) {
  return fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr,
                     fortran ? "True" : "False", shape);
}

absl::StatusOr<Tensor> Read(const std::string& file) {
  std::istringstream stream(file);
  return ReadNpy(stream);
}

std::string Write(const TensorType& type, const std::vector<double>& values) {
  const Tensor tensor = Tensor::FromValues(type, values).value();
  std::ostringstream stream;
  WriteNpy(type, std::span(tensor.data(), type.byte_size()), stream);
  return stream.str();
}

TEST(NpyTest, ReadsEveryHeaderVersion) {
  for (const char version : {'\1', '\2', '\3'}) {
    ASSERT_OK_AND_ASSIGN(const Tensor tensor,
                         Read(File(Header("<i2", "(2,)"), "\x01\x02\xff\xff", version)));
    EXPECT_EQ(tensor.type(), (TensorType{DType::kInt16, {2}}));
    EXPECT_THAT(tensor.ToValues(), ElementsAre(513, -1));
  }
  EXPECT_THAT(Read(File(Header("<i2", "()"), "ab", 4)), FailsWith(Reason::kInvalidFile, "version"));
}

TEST(NpyTest, ReadsTheHeadersOfOtherWriters) {
  ASSERT_OK_AND_ASSIGN(
      const Tensor tensor,
      Read(File(R"({"shape":(1L,2L),"fortran_order":False,"descr":"u1"})", "\x07\x09")));
  EXPECT_EQ(tensor.type(), (TensorType{DType::kUint8, {1, 2}}));
}

TEST(NpyTest, ReadsBigEndianFortranOrder) {
  std::string values;
  for (const auto* high :
       {"\x00\x00", "\x40\x40", "\x3f\x80", "\x40\x80", "\x40\x00", "\x40\xa0"}) {
    values += std::string(high, 2) + "\0\0"s;  // 0, 3, 1, 4, 2 and 5.
  }
  ASSERT_OK_AND_ASSIGN(const Tensor tensor, Read(File(Header(">f4", "(2, 3)", true), values)));
  EXPECT_THAT(tensor.ToValues(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(NpyTest, ReadsFortranOrderOfRankThree) {
  std::string values;
  for (int at = 0; at < 24; ++at)
    values += static_cast<char>(at % 2 * 12 + at / 2 % 3 * 4 + at / 6);
  std::vector<double> expected(24);
  std::iota(expected.begin(), expected.end(), 0);
  ASSERT_OK_AND_ASSIGN(const Tensor tensor, Read(File(Header("|u1", "(2, 3, 4)", true), values)));
  EXPECT_EQ(tensor.ToValues(), expected);
}

TEST(NpyTest, ReadsScalarsAndEmptyArrays) {
  ASSERT_OK_AND_ASSIGN(const Tensor scalar, Read(File(Header("|i1", "()", true), "\x05")));
  EXPECT_EQ(scalar.shape(), Dims{});
  EXPECT_THAT(scalar.ToValues(), ElementsAre(5));
  ASSERT_OK_AND_ASSIGN(const Tensor empty, Read(File(Header(">f8", "(3, 0)", true), "")));
  EXPECT_EQ(empty.shape(), (Dims{3, 0}));
}

TEST(NpyTest, NormalisesBoolBytes) {
  ASSERT_OK_AND_ASSIGN(const Tensor tensor, Read(File(Header("|b1", "(3,)"), "\x00\x02\xff"s)));
  EXPECT_THAT(tensor.elements<uint8_t>(), ElementsAre(0, 1, 1));
}

TEST(NpyTest, RefusesOtherDTypesByName) {
  for (const auto& [descr, name] : {std::pair{"|O", "object"},
                                    {"<c32", "long complex"},
                                    {"<U4", "string"},
                                    {"<M8[ns]", "datetime"},
                                    {"<f16", "long double"},
                                    {"<i3", "i3"}}) {
    EXPECT_THAT(Read(File(Header(descr, "(0,)"), "")), FailsWith(Reason::kInvalidFile, name));
  }
  EXPECT_THAT(Read(File("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}", "abcd")),
              FailsWith(Reason::kInvalidFile, "structured"));
}

TEST(NpyTest, RefusesBadSizesBeforeAllocating) {
  for (const auto& [shape, cause] : {std::pair{"(1000000000000,)", "cut off"},
                                     {"(4294967296, 4294967296)", "overflows"},
                                     {"(99999999999999999999,)", "overflows"},
                                     {"(-1,)", "negative"},
                                     {"(0,)", "too long"}}) {
    EXPECT_THAT(Read(File(Header("<f4", shape), "abcd")), FailsWith(Reason::kInvalidFile, cause));
  }
  EXPECT_THAT(Read("\x93NUMPY\x02\x00\xff\xff\xff\xff"s), FailsWith(Reason::kInvalidFile, "limit"));
}

TEST(NpyTest, RefusesAFileCutOffAnywhere) {
  const std::string file = File(Header("<f4", "(2,)"), "abcdefgh");
  ASSERT_OK(Read(file));
  for (size_t length = 0; length < file.size(); ++length) {
    EXPECT_THAT(Read(file.substr(0, length)),
                FailsWith(Reason::kInvalidFile, length < 6 ? "not a .npy" : "cut off"));
  }
}

TEST(NpyTest, RefusesMalformedHeaders) {
  for (const auto* header :
       {"", "{", "{'descr': '<f4'}", "{'descr' '<f4'}", "{'descr': '<f4", "{'shape': (1",
        "{'x': 1}", "{'descr': '<f4', 'fortran_order': 0, 'shape': ()}"}) {
    EXPECT_THAT(Read(File(header, "abcd")), FailsWith(Reason::kInvalidFile, "header")) << header;
  }
  EXPECT_THAT(Read("PK\x03\x04 and so on"), FailsWith(Reason::kInvalidFile, ".npz"));
}

TEST(NpyTest, WritesWhatNumPyWrites) {
  std::string header = Header("<i2", "(2,)");
  header.resize(117, ' ');
  EXPECT_EQ(Write({DType::kInt16, {2}}, {513, -1}), File(header, "\x01\x02\xff\xff"));
}

TEST(NpyTest, RoundTripsEveryDTypeWithBFloat16AsFloat32) {
  for (const DType dtype : kAllDTypes) {
    const std::vector<double> values =
        ValuesOfReals(dtype, std::array<double, 4>{1, 0, 0, IsInexact(dtype) ? -2.5 : 1});
    ASSERT_OK_AND_ASSIGN(const Tensor tensor, Read(Write({dtype, {2, 2}}, values)));
    EXPECT_EQ(tensor.type(),
              (TensorType{dtype == DType::kBFloat16 ? DType::kFloat32 : dtype, {2, 2}}));
    EXPECT_EQ(tensor.ToValues(), values);
  }
}

TEST(NpyTest, FileErrorsNameTheFile) {
  EXPECT_THAT(ReadNpyFile("absent.npy"),
              FailsWith(Reason::kInvalidFile, "absent.npy: cannot read"));
}

}  // namespace
}  // namespace opserve
