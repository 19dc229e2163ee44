// Options, statistics and plans into and out of messages.
#pragma once

#include <span>

#include "proto/opserve/v1/service.pb.h"
#include "server/native/call.h"

namespace opserve::rpc {

// `defaults` gives the precision and `exact` where the message leaves them open.
absl::StatusOr<RunOptions> ReadOptions(const v1::RunOptions& proto,
                                       const RunOptions& defaults = {});

v1::RunStats StatsOf(const RunResult& result);

// `step_times` has one entry per step, or none.
v1::Plan DescribePlan(const Network& network, const CompiledPlan& compiled,
                      std::span<const double> step_times);

}  // namespace opserve::rpc
