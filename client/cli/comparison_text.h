// The words of a comparison, which the terminal and the page share. They are not escaped.
#pragma once

#include <string>
#include <vector>

#include "opserve/comparison.h"

namespace opserve::client::cli {

// "3.1e-07", "0" or "inf"
std::string FormatError(double error);

// `Square, output "y"`, or for a group `Conv2D + ReLU, outputs "c", "r"`.
std::string TitleOf(const Finding& finding);

// "1 of 9 values is off; worst at index [0,2]: got 34, want 33"
std::string Describe(const Difference& difference);

// The outputs' errors, and where the first NaN or infinity is.
std::vector<std::string> NotesOn(const Comparison& comparison);

// The outcome, in one line.
std::string SummaryOf(const Comparison& comparison);

}  // namespace opserve::client::cli
