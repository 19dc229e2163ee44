// A .ckpt file: the types of its parameters, and where their bytes lie.
#pragma once

#include <deque>
#include <optional>

#include "proto/mindspore/checkpoint.pb.h"
#include "server/import/mindir/model_file.h"

namespace opserve::mindir_import {

class Checkpoint {
 public:
  struct Parameter {
    std::string name;
    std::string dtype;                        // In lower case.
    std::optional<TensorType> type;           // Unset unless that is one of ours.
    std::vector<model_import::Extent> parts;  // They have the type's size.
  };

  Checkpoint() = default;
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;

  // The forecast gains what is parsed, but not the parameters.
  absl::Status Parse(const ByteSource& bytes, const Source& source,
                     model_import::MemoryForecast& forecast);

  // In the file's order, and of distinct names. Text and the states of random ops are left out.
  const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  using Entry = file::Checkpoint::Entry;

  absl::Status Add(const Entry& entry, model_import::Range range, const ByteSource& bytes);
  absl::Status Complete();

  std::deque<Entry> entries_;  // Small parts lie in these.
  std::vector<Parameter> parameters_;
};

}  // namespace opserve::mindir_import
