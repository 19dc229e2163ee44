// What a model's configuration says of its queue, its batches and its sequences.
#pragma once

#include "server/models/repository/servable.h"

namespace opserve::serving {

// Whether requests may share a batch.
bool Batches(const inference::ModelConfig& config);
BatchPolicy PolicyOf(const inference::ModelConfig& config);
// Instances share the weights here, so their number is just how many batches may run at once.
int64_t ConcurrencyOf(const inference::ModelConfig& config, const Backend& backend);
SequenceTable::Rules SequenceRulesOf(const inference::ModelConfig& config, const Runtime& runtime);

void ApplyQueuePolicy(const inference::ModelDynamicBatching& batching, Urgency urgency, Job& job);

}  // namespace opserve::serving
