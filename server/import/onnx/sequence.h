// A sequence of tensors, as values of the network. A network itself has only tensors.
#pragma once

#include <memory>

#include "server/import/onnx/steps.h"

namespace opserve::onnx_import {

// Immutable, and cheap to copy. It takes the cheapest of three forms:
//
// - a list of values, if its length is known. That costs nothing in a run;
// - the parts of one tensor, which are read from it when they are wanted;
// - packed, as kernels/ops/onnx/packed_sequence.h describes.
//
// Methods add nodes. A position is the name of an integer, and one out of range fails the run.
class Sequence {
 public:
  // The length and the end of `values` follow from the others' shapes. But a loop that read those
  // would need a plan for each length.
  struct Packed {
    void AppendTo(NameList& names) const {
      names.insert(names.end(), {values, table, length, end});
    }

    std::string values, table, length, end;
  };

  static Sequence Listed(Steps& steps, std::optional<DType> dtype, NameList tensors);
  static Sequence FromPacked(Steps& steps, Packed packed);
  // `split` may be left out.
  static Sequence Split(Steps& steps, const std::string& input, const std::string& split,
                        int64_t axis, bool keeps_axis);

  std::optional<DType> dtype() const { return state_->dtype; }
  // Unset unless it is a list.
  std::optional<std::span<const std::string>> list() const;
  const Packed& Pack() const;

  std::string Length() const;
  std::string At(const std::string& position) const;
  // With no position, these work at the end.
  Sequence Insert(const std::string& tensor, const std::string& position = "") const;
  Sequence Erase(const std::string& position) const;
  void Concat(int64_t axis, bool new_axis, const std::string& output) const;

 private:
  struct Parts {
    std::string input, values, table, starts, sizes;
    int64_t axis;
    bool are_single, keep_axis;
  };

  struct State {
    std::optional<DType> dtype;
    // Where it is defined. It is packed there, and not anew by each iteration that reads it.
    Subgraph* home;
    // Lists share their beginnings, so that a chain of appends takes linear time.
    std::shared_ptr<NameList> shared_list;
    size_t length = 0;
    std::optional<Parts> parts;
    std::optional<Packed> packed;  // Also once another form has been packed.
  };

  Sequence(Steps& steps, std::optional<DType> dtype);

  // The place in a list that a constant position names, if it is below `end`.
  std::optional<size_t> PlaceOf(const std::string& position, size_t end) const;
  std::string AsScalar(const std::string& position) const;
  // From the front. It must be below `end`.
  std::string Checked(const std::string& position, const std::string& end) const;
  Packed Extended(const Packed& base, std::span<const std::string> tensors) const;
  std::string PartAt(const std::string& position) const;
  std::string PackedAt(const std::string& position) const;

  Steps* steps_;
  std::shared_ptr<State> state_;
};

}  // namespace opserve::onnx_import
