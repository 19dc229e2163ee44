// Reads a classifier's output as its best classes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "opserve/array.h"

namespace opserve::client::cli {

struct RankedClass {
  int64_t index = 0;
  double score = 0;
  // The softmax of the scores, or the score if they are probabilities already.
  double probability = 0;
  std::string label;
};

// One label a line. Throws an Error that names the file.
std::vector<std::string> ReadLabels(const std::filesystem::path& path);

// C for [C] and [N,C], also among sizes of 1 as in [N,C,1,1]. For any other shape, 0.
int64_t ClassCount(Shape shape);

// For each sample, its best `count` classes in order. ClassCount of the shape is not 0, and
// `labels` has that many, or none.
std::vector<std::vector<RankedClass>> TopClasses(const Array& scores, int64_t count,
                                                 const std::vector<std::string>& labels);

}  // namespace opserve::client::cli
