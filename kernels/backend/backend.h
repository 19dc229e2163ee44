// What a back end provides: a device, and a kernel for each primitive that it takes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend/layout.h"
#include "kernels/core/device.h"
#include "kernels/ir/primitive.h"

namespace opserve {

// A node to prepare a kernel for. It is never a leaf or a view. No tensor of it is empty, unless it
// is a plugin's.
struct KernelRequest {
  Primitive primitive;
  // With their current strides, so any view: transposed, sliced or broadcast.
  std::vector<Layout> inputs;
  // Dense. A Map must write exactly this, from inputs of any strides: it is how the runtime
  // changes layouts and dtypes. For any other primitive it is the layout that would need no copy
  // afterwards.
  Layout output;
  // Per input, whether it is the same in every run.
  std::vector<bool> is_constant;
  // Whether float32 matmuls and convolutions may be computed in TF32.
  bool allow_tf32 = false;
  // Whether a convolution may use Winograd's method.
  bool allow_winograd = false;
  // Whether the result leaves the plan, so that any layout but `output` is sure to cost a copy.
  bool is_last = false;
  // Per input, how many bytes it starts after an address aligned to Device::kAlignment. Inputs
  // beyond the end of the list start at one.
  std::vector<int64_t> byte_offsets;
  // The results after the first. They are row-major, and a kernel must write exactly these.
  std::vector<Layout> extra_outputs;
  // A 16-bit float to which float32 products may round their operands. See OperandDTypeOf.
  std::optional<DType> operand_dtype;
};

// Prepacks a weight for a kernel. The result is kept with the tensor that it came from, so all
// plans and eager calls share it. Weights that are computed during a run are packed in each run.
struct Packing {
  // Packings of equally laid out inputs that share a format must give the same bytes.
  std::string format;
  int64_t bytes = 0;
  std::function<absl::Status(const std::byte* source, std::byte* packed, Stream&)> pack;
  // If set, it writes every element of the source back, bit for bit. A served model then keeps
  // only the packed form.
  std::function<absl::Status(const std::byte* packed, std::byte* source, Stream&)> unpack;
  // If set, the kernel computes with the source rounded to this dtype.
  std::optional<DType> rounds_to;
};

// How a kernel wants an input. If its layout is different, the runtime copies it first.
struct InputSpec {
  // The offered layout, or a dense one of the same shape, in any dtype.
  Layout layout;
  // Of the first element, in bytes, up to Device::kAlignment. It is always aligned for its dtype.
  int64_t alignment = 1;
  // If set, the kernel gets the packed bytes in place of the tensor.
  std::optional<Packing> packing;
};

struct KernelSpec {
  std::string name;  // For people: "depthwise 3x3".
  std::vector<InputSpec> inputs;
  // Dense. If its dtype is not the requested one, the runtime converts the result.
  Layout output;
  int64_t scratch_bytes = 0;

  // A kernel that takes its inputs with their strides and writes the requested layout.
  static KernelSpec AsOffered(std::string name, const KernelRequest& request);
  // A kernel that reads and writes row-major tensors.
  static KernelSpec RowMajor(std::string name, const KernelRequest& request);
};

// Addresses on the back end's device. The outputs and the scratch overlap nothing, are aligned to
// Device::kAlignment and start with arbitrary contents. No byte outside a tensor may be touched.
struct KernelArgs {
  std::span<const std::byte* const> inputs;
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;
  std::span<std::byte* const> extra_outputs;

  template <typename T>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <typename T>
  T* output_as() const {
    return reinterpret_cast<T*>(output);
  }
};

// One primitive, ready for one set of layouts.
class Kernel {
 public:
  explicit Kernel(KernelSpec spec) : spec_(std::move(spec)) {}
  virtual ~Kernel() = default;

  const KernelSpec& spec() const { return spec_; }

  // Enqueues the work on a stream of the back end's device. Thread-safe, allocates no tensor
  // memory, and gives the same bits every time. It may be captured, so it never waits for the
  // stream.
  virtual absl::Status Run(const KernelArgs& args, Stream& stream) const = 0;

 private:
  KernelSpec spec_;
};

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// A kernel from a callable, for those that need no class of their own.
std::unique_ptr<Kernel> MakeKernel(KernelSpec spec,
                                   std::function<absl::Status(const KernelArgs&, Stream&)> run);

// Thread-safe, and outlives its kernels.
class Backend {
 public:
  virtual ~Backend() = default;

  // As requests spell it: "cpu".
  virtual std::string_view name() const = 0;
  // For people: the processor, and the libraries in use.
  virtual std::string description() const = 0;
  virtual Device& device() const = 0;
  // How many plans may run at once.
  virtual int slot_count() const = 0;
  // The families of its kernels that are switched off, each with the reason.
  virtual std::map<std::string, std::string> disabled_kernels() const { return {}; }

  // Does all the work that depends only on shapes. Reason::kUnsupported declines the node and says
  // why, which hands it to the next back end. Any other error fails the compile. A declined
  // composite is inlined instead, so only its types may decide that, and not its layouts. Equal
  // requests may share one kernel.
  virtual KernelOr Prepare(const KernelRequest& request) const = 0;
};

}  // namespace opserve
