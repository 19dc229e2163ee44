// How the CLI names and ranks outputs.

#include <cmath>

#include "client/cli/classes.h"
#include "client/cli/file_names.h"
#include "tests/client/lib/testing.h"

namespace opserve::client::cli {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::FieldsAre;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;
using namespace std::string_literals;

TEST(FileNamesTest, ReplacesOnlyWhatAFileNameCannotHold) {
  EXPECT_THAT(FileNamesOf({"../up", "größe 100%:0", "a\0b\n"s, "../up"}),
              UnorderedElementsAre(Pair("../up", ".._up.npy"), Pair("a\0b\n"s, "a_b_.npy"),
                                   Pair("größe 100%:0", "größe 100%:0.npy")));
}

TEST(FileNamesTest, NoTwoOutputsShareAFile) {
  EXPECT_THAT(FileNamesOf({"a/b", "a\tb", "a_b", "a_b_2"}),
              UnorderedElementsAre(Pair("a/b", "a_b_3.npy"), Pair("a\tb", "a_b_4.npy"),
                                   Pair("a_b", "a_b.npy"), Pair("a_b_2", "a_b_2.npy")));
}

TEST(FileNamesTest, CutsALongNameBetweenCharacters) {
  const std::string stem(250, 'x');
  EXPECT_THAT(
      FileNamesOf({stem + "é1", stem + "é2"}),
      ElementsAre(Pair(stem + "é1", stem + ".npy"), Pair(stem + "é2", stem.substr(1) + "_2.npy")));
}

TEST(ClassesTest, ReadsLabelsHoweverTheirLinesEnd) {
  for (const auto* text :
       {"cat, tabby\n\nñu", "\357\273\277cat, tabby\r\n\r\nñu\r\n\r\n", "cat, tabby\r\rñu\r"}) {
    EXPECT_THAT(ReadLabels(WriteScratch("labels", text)), ElementsAre("cat, tabby", "", "ñu"));
  }
  EXPECT_THAT(ErrorOf([] { ReadLabels(WriteScratch("labels", "\xff\xfex\0"s)); }),
              FailsWith("INVALID_FILE", "UTF-16"));
  EXPECT_THAT(ErrorOf([] { ReadLabels(WriteScratch("labels", "\n")); }),
              FailsWith("INVALID_FILE", "no labels"));
}

TEST(ClassesTest, FindsTheAxisOfClasses) {
  for (const Shape& shape : {Shape{7}, Shape{2, 7}, Shape{2, 7, 1, 1}, Shape{1, 1, 1, 7}}) {
    EXPECT_EQ(ClassCount(shape), 7);
  }
  EXPECT_EQ(ClassCount({}), 0);
  EXPECT_EQ(ClassCount({1, 21, 8, 8}), 0);
}

TEST(ClassesTest, LogitsGoThroughASoftmaxAndProbabilitiesDoNot) {
  const auto near = [](double value) { return DoubleNear(value, 1e-9); };
  const Array scores({2, 3}, std::vector<double>{1000, 1000 + std::log(3), 0, 0.5, 0.125, 0.375});
  EXPECT_THAT(
      TopClasses(scores, 2, {"a", "b", "c"}),
      ElementsAre(ElementsAre(FieldsAre(1, 1000 + std::log(3), near(0.75), "b"),
                              FieldsAre(0, 1000, near(0.25), "a")),
                  ElementsAre(FieldsAre(0, 0.5, 0.5, "a"), FieldsAre(2, 0.375, 0.375, "c"))));
}

TEST(ClassesTest, TiesKeepTheirOrderAndNanComesLast) {
  const auto is = [](int64_t index) { return Field(&RankedClass::index, index); };
  EXPECT_THAT(TopClasses(Floats({NAN, 1, -INFINITY, 1}), 9, {}),
              ElementsAre(ElementsAre(is(1), is(3), is(2), is(0))));
}

}  // namespace
}  // namespace opserve::client::cli
