// oneDNN in our terms: layouts, statuses, scratch that the runtime owns, and our threads.
#pragma once

#include <absl/functional/function_ref.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <string>

#include "kernels/backend/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace opserve::cpu::onednn {

// "oneDNN 3.13.4"
std::string Version();

const dnnl::engine& Engine();

inline dnnl::memory::dims ToDims(const Dims& dims) { return {dims.begin(), dims.end()}; }

// These three may throw, so call them from the `describe` of Primitive::Create. They take float16,
// bfloat16 and float32.
dnnl::memory::desc Describe(const Layout& layout);
// Leaves the layout to the primitive.
dnnl::memory::desc DescribeAny(const TensorType& type);
// Scratch from the caller, and the residual and hard-swish of `epilogue` as post-ops. The residual
// has the layout `residual`. The bias is an argument of the primitive, and any other activation is
// left to the caller.
dnnl::primitive_attr Attributes(const Epilogue& epilogue, const Layout& residual);

// The id of the residual among a primitive's arguments.
inline constexpr int kResidualArgument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1;

struct Argument {
  int id;  // Such as DNNL_ARG_SRC.
  const std::byte* data;
};

// Copyable and thread-safe. The pool outlives it.
class Primitive {
 public:
  // `describe` makes a descriptor with Attributes(), which is planned for the pool's threads. If
  // oneDNN refuses it, the reason is kUnsupported.
  static absl::StatusOr<Primitive> Create(ThreadPool& pool,
                                          absl::FunctionRef<dnnl::primitive_desc()> describe);

  // As oneDNN names it: "brg_matmul:avx2".
  std::string implementation() const { return descriptor_.impl_info_str(); }
  // Whether that is one of its plain loops, which are orders of magnitude slower.
  bool is_reference() const { return implementation().find("ref") != std::string::npos; }
  int64_t scratch_bytes() const;
  dnnl::memory::desc DescriptionOf(int argument) const;

  // Prepacks weights from the layout `source` into the format that this primitive chose. If it
  // gives their gradient, that is the format of the gradient.
  Packing WeightPacking(const Layout& source) const;

  // `scratch` holds scratch_bytes().
  absl::Status Run(std::span<const Argument> arguments, std::byte* scratch) const;

 private:
  Primitive(ThreadPool& pool, int task_count, dnnl::primitive_desc descriptor)
      : pool_(&pool),
        task_count_(task_count),
        descriptor_(std::move(descriptor)),
        primitive_(descriptor_) {}

  ThreadPool* pool_;
  int task_count_;  // How many threads oneDNN believes that it has.
  dnnl::primitive_desc descriptor_;
  dnnl::primitive primitive_;
};

}  // namespace opserve::cpu::onednn
