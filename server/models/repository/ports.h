// Tensors as callers see them, to and from the forms that a model has. A caller is a client, or a
// step of an ensemble.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/models/repository/signature.h"

namespace opserve::serving {

absl::StatusOr<const Port*> FindInput(const Signature& signature, const std::string& name);
absl::StatusOr<const Port*> FindOutput(const Signature& signature, const std::string& name);

// The shape in which callers get an output.
absl::StatusOr<Dims> OuterShape(const Port& port, const TensorType& computed);

// Checks and gathers the inputs of one request. Its arguments outlive it.
class InputCollector {
 public:
  InputCollector(const Signature& signature, Device& host)
      : signature_(signature), host_(host), given_(signature.inputs.size()) {}

  // The type in which to Add an input that was sent with `shape`.
  absl::StatusOr<TensorType> InnerType(const Port& port, Dims shape);
  absl::Status Add(const Port& port, Tensor tensor);
  bool Has(const Port& port) const { return given_[port.index].has_value(); }
  // Whether a scalar was sent as the network has it, and not as Triton shows it.
  bool saw_bare_scalar() const { return saw_bare_scalar_; }

  absl::StatusOr<std::vector<Tensor>> Finish() {
    return CompleteInputs(signature_, std::move(given_));
  }

  // The model's inputs, from those that are `given` at their ports' indices. Optional ones come
  // last: if none of them is given they are left out, and else the others get their defaults.
  static absl::StatusOr<std::vector<Tensor>> CompleteInputs(
      const Signature& signature, std::vector<std::optional<Tensor>> given);

 private:
  absl::Status CheckRows(int64_t rows, int64_t max_rows);

  const Signature& signature_;
  Device& host_;
  std::vector<std::optional<Tensor>> given_;
  std::optional<int64_t> rows_;
  bool saw_bare_scalar_ = false;
};

}  // namespace opserve::serving
