// The order in which layers give up speed for accuracy.
#pragma once

#include <vector>

#include "kernels/tuning/scales.h"

namespace opserve::tuning {

struct Option {
  Format format;
  double ms;
  double square_error;  // That it alone gives the network's outputs. These roughly add up.
};

// The format of each layer.
using Choice = std::vector<Format>;

// Starts from each layer's fastest option, and ends with those that have no error. Each move is the
// one that removes the most error for the time that it adds.
class Retreat {
 public:
  explicit Retreat(const std::vector<std::vector<Option>>& options);

  size_t move_count() const { return moves_.size(); }
  Choice After(size_t moves) const;

 private:
  struct Move {
    size_t layer;
    Format format;
    double price;  // In time, for a unit of square error.
  };

  Choice fastest_;
  std::vector<Move> moves_;
};

}  // namespace opserve::tuning
