// The attributes and the rules that RNN, GRU, LSTM and DynamicQuantizeLSTM share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/recurrent.h"

namespace opserve::ops::onnx {

class RecurrentRules {
 public:
  explicit RecurrentRules(Recurrence::Cell cell) : recurrence_{.cell = cell} {}

  void Attrs(AttrVisitor& v);
  absl::Status Check() const;

  // The inputs and the outputs have ONNX's axes.
  absl::StatusOr<Exprs> Layer(RecurrentInputs inputs) const;

  // X to initial_h, then for an LSTM initial_c and P. `weight` gives the schema of W and of R.
  std::vector<InputSchema> Inputs(InputSchema (*weight)(const char* name)) const;
  std::vector<OutputSchema> Outputs() const;

 private:
  int64_t directions() const { return direction_ == "bidirectional" ? 2 : 1; }
  int64_t activations_per_direction() const;
  Recurrence Resolved() const;
  absl::Status CheckShapes(const RecurrentInputs& inputs) const;

  Recurrence recurrence_;  // With the attributes that it holds as they are given.
  std::optional<std::vector<std::string>> activations_;
  std::optional<std::vector<double>> alphas_, betas_;
  std::optional<double> clip_;
  std::string direction_ = "forward";
  std::optional<int64_t> hidden_size_;
  bool is_batch_first_ = false;
};

}  // namespace opserve::ops::onnx
