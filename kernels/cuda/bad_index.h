// How a kernel tells the host of an index that is out of range.
#pragma once

#include <cstdint>

namespace opserve::cuda {

// It is in host memory that the device can write, so a run with good indices pays nothing.
struct BadIndex {
  int64_t index = 0;
  int64_t size = 0;  // Of the axis. 0 until an index is bad.
  // If so it is the length of a sequence, which is to be from 0 to `size`.
  bool is_length = false;
};

}  // namespace opserve::cuda
