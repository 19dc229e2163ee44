// From a network's ops to the primitives of one stage.
#pragma once

#include "kernels/compiler/compile_reservation.h"
#include "kernels/compiler/network.h"
#include "kernels/compiler/passes/fold.h"
#include "kernels/compiler/stage.h"

namespace opserve {

struct Lowered {
  Graph graph;  // Under a vmap, of one slice.
  Boundary boundary;
};

struct LowerOptions {
  bool force_fp16;           // Each float32 value between two ops is stored as float16.
  std::string_view backend;  // The one that will run the graph, for which plugins may have kernels.
  Evaluate evaluate;
};

// The stage that starts where `frame` is, in time proportional to that stage.
absl::StatusOr<Lowered> Lower(const Network& network, const Frame& frame,
                              const LowerOptions& options, CompileReservation& reservation);

}  // namespace opserve
