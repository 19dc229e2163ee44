// How a run's seed reaches ONNX's random ops: as one more input of each plan that draws. So no plan
// depends on the seed, and no draw is folded.
#pragma once

#include <optional>

#include "kernels/compiler/schedule.h"
#include "kernels/compiler/stage.h"

namespace opserve {

// That input's number in the frame.
inline constexpr int kRunKeysValue = -1;

// Two keys of prim::RandomBits: for the nodes with no seed of their own, and for those with one.
// Under a vmap, each slice has its own two.
TensorType RunKeysType(std::optional<int64_t> slice_count = std::nullopt);

bool Draws(const Stage& stage);

// Only lowering tells for sure, since a Dropout draws only in training.
bool MayDraw(const Op& op, size_t input_count);
bool MayDraw(const Schedule& schedule);

// What tells the draws of one of the schedule's calls from those of the others. It does not depend
// on the other nodes, so a node draws the same when it is cut out of its network.
uint64_t SeedOfCall(const NetworkSpec& spec, const Schedule& schedule, const Call& call);

}  // namespace opserve
