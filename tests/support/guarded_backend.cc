#include "tests/support/guarded_backend.h"

#include <absl/log/check.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "tests/support/forwarding_backend.h"

namespace opserve::testing {
namespace {

enum class Edge { kStart, kEnd };

// Memory between two unmapped pages, as close to one of them as its alignment allows.
class GuardedBlock {
 public:
  GuardedBlock(int64_t bytes, int64_t alignment, Edge edge)
      : bytes_(bytes), usable_(RoundUp(bytes, kPage)) {
    void* mapping =
        mmap(nullptr, usable_ + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    first_ = static_cast<std::byte*>(mapping) + kPage;
    CHECK(mprotect(first_, usable_, PROT_READ | PROT_WRITE) == 0);
    std::fill_n(first_, usable_, kPoison);
    data_ = first_ + (edge == Edge::kStart ? 0 : usable_ - RoundUp(bytes, alignment));
  }
  GuardedBlock(const GuardedBlock&) = delete;
  ~GuardedBlock() { munmap(first_ - kPage, usable_ + 2 * kPage); }

  std::byte* data() const { return data_; }
  std::span<const std::byte> bytes() const { return {data_, data_ + bytes_}; }

  bool MarginsAreUntouched() const {
    const auto is_poison = [](std::byte value) { return value == kPoison; };
    return std::all_of(first_, data_, is_poison) &&
           std::all_of(data_ + bytes_, first_ + usable_, is_poison);
  }

 private:
  static constexpr std::byte kPoison{0xff};  // NaN in every float type.
  static inline const int64_t kPage = sysconf(_SC_PAGESIZE);

  int64_t bytes_, usable_;
  std::byte *first_, *data_;
};

// From the first element to the last.
int64_t ExtentOf(const InputSpec& input) {
  if (input.packing) return input.packing->bytes;
  int64_t last = 0;
  for (int axis = 0; axis < input.layout.rank(); ++axis) {
    last += (input.layout.shape[axis] - 1) * input.layout.strides[axis];
  }
  return (last + 1) * ByteSize(input.layout.dtype);
}

absl::Status RunAtEdge(const Kernel& kernel, std::span<const Layout> extra_outputs,
                       const KernelArgs& args, Stream& stream, Edge edge) {
  const KernelSpec& spec = kernel.spec();
  std::deque<GuardedBlock> copies;
  std::vector<const std::byte*> inputs;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    const InputSpec& input = spec.inputs[i];
    const int64_t alignment = input.packing ? Device::kAlignment : input.alignment;
    std::byte* copy = copies.emplace_back(ExtentOf(input), alignment, edge).data();
    std::memcpy(copy, args.inputs[i], ExtentOf(input));
    inputs.push_back(copy);
  }
  std::deque<GuardedBlock> outputs;
  outputs.emplace_back(spec.output.byte_size(), Device::kAlignment, edge);
  std::vector<std::byte*> extras(extra_outputs.size());
  for (size_t i = 0; i < extras.size(); ++i) {
    extras[i] = outputs.emplace_back(extra_outputs[i].byte_size(), Device::kAlignment, edge).data();
  }
  const GuardedBlock scratch(spec.scratch_bytes, Device::kAlignment, edge);
  RETURN_IF_ERROR(kernel.Run({inputs, outputs[0].data(), scratch.data(), extras}, stream));
  if (!std::ranges::all_of(outputs, &GuardedBlock::MarginsAreUntouched) ||
      !scratch.MarginsAreUntouched()) {
    return Error(Reason::kInternal, "{} wrote outside its output or scratch", spec.name);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::span<const std::byte> bytes = outputs[i].bytes();
    std::byte* target = i == 0 ? args.output : args.extra_outputs[i - 1];
    if (edge == Edge::kEnd && !std::equal(bytes.begin(), bytes.end(), target)) {
      return Error(Reason::kInternal, "{} gave other bits the second time", spec.name);
    }
    std::ranges::copy(bytes, target);
  }
  return absl::OkStatus();
}

class GuardedBackend final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  KernelOr Prepare(const KernelRequest& request) const override {
    ASSIGN_OR_RETURN(const std::shared_ptr<Kernel> kernel, ForwardingBackend::Prepare(request));
    return MakeKernel(kernel->spec(), [kernel, extras = request.extra_outputs](
                                          const KernelArgs& args, Stream& stream) {
      RETURN_IF_ERROR(RunAtEdge(*kernel, extras, args, stream, Edge::kStart));
      return RunAtEdge(*kernel, extras, args, stream, Edge::kEnd);
    });
  }
};

}  // namespace

std::unique_ptr<Backend> Guarded(const Backend& inner) {
  return std::make_unique<GuardedBackend>(inner);
}

}  // namespace opserve::testing
