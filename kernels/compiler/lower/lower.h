// From a network's ops to primitives.
#pragma once

#include <span>
#include <vector>

#include "kernels/compiler/compile_reservation.h"
#include "kernels/compiler/network.h"
#include "kernels/compiler/passes/fold.h"

namespace opserve {

// Lowering stops at a question: a value that decides shapes, and that only a run can compute.
struct Lowered {
  // With dead nodes, so that a value has the same number whatever the number of answers.
  Graph graph;
  // If there is a question, it is the graph's one output, and this is the node that asks it.
  std::optional<int> consumer;
  Values read_later;  // After the question.
};

// For inputs of these static types, with the answers to the first questions. With `force_fp16`,
// each float32 value between two ops is stored as float16. `backend` names the one that will run
// the graph, for which plugins may have kernels.
absl::StatusOr<Lowered> Lower(const Network& network, std::span<const TensorType> inputs,
                              std::span<const Tensor> answers, bool force_fp16, Evaluate evaluate,
                              std::string_view backend, CompileReservation& room);

}  // namespace opserve
