// The tail of a composites::FusedProduct, which a GEMM runs on each block of its sums.
#pragma once

#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/program/evaluator.h"
#include "kernels/ir/fused_product.h"

namespace opserve::cpu {

// Thread-safe.
class Tail {
 public:
  // For a request that IsFusedProduct.
  explicit Tail(const KernelRequest& request);

  // The request of the product alone.
  const KernelRequest& product() const { return product_; }
  // Turns the spec of the product into that of the whole.
  void Extend(KernelSpec& spec) const;
  KernelArgs ArgsOfProduct(KernelArgs args) const {
    args.inputs = args.inputs.first(product_.inputs.size());
    return args;
  }

  // For each thread. A multiple of 64.
  int64_t scratch_bytes() const { return program_.buffer_bytes() + program_.scratch_bytes(); }
  // In nanoseconds, roughly.
  double element_cost() const { return program_.tile_cost() / static_cast<double>(capacity_); }

  // Writes a block of the output from its sums, whose rows are `pitch` elements apart. They may be
  // that block itself.
  void Run(const KernelArgs& args, Range rows, Range columns, const std::byte* sums, int64_t pitch,
           std::byte* scratch) const;

 private:
  Tail(const KernelRequest& request, const composites::FusedProduct& fused);

  KernelRequest product_;
  DType result_dtype_;
  int64_t columns_;
  std::vector<Layout> operands_;
  std::array<TileStrides, Program::kMaxInputs> strides_{};  // By input of the program.
  int64_t capacity_;
  TileProgram program_;
  TileCopy copy_;
};

}  // namespace opserve::cpu
