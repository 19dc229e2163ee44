#include "kernels/cuda/self_check/memory_image.h"

#include <algorithm>
#include <cmath>

namespace opserve::cuda {
namespace {

constexpr std::byte kGuard{0xff};
constexpr int64_t kGuardBytes = 1024;

// Of each element, in row-major order.
Dims OffsetsOf(const Layout& layout) {
  Dims offsets(layout.element_count());
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    for (int64_t axis = layout.rank() - 1, rest = i; axis >= 0; rest /= layout.shape[axis--]) {
      offsets[i] += rest % layout.shape[axis] * layout.strides[axis];
    }
  }
  return offsets;
}

}  // namespace

Values DrawValues(const TensorType& type, std::mt19937& random) {
  Values values(type.element_count());
  for (double& value : values) {
    const double uniform = std::uniform_real_distribution(-1.0, 1.0)(random);
    value = VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) -> double {
      if constexpr (std::is_same_v<T, bool>) {
        return uniform > -0.5;
      } else if constexpr (std::is_integral_v<T>) {
        return std::trunc(10 * (std::is_signed_v<T> ? uniform : std::abs(uniform)));
      } else {
        return static_cast<double>(static_cast<T>(uniform));
      }
    });
  }
  return values;
}

MemoryImage::MemoryImage(const Kernel& kernel, std::span<const Values> inputs,
                         std::span<const Layout> extra_outputs)
    : kernel_(kernel), bytes_(kGuardBytes, kGuard), output_layouts_{kernel.spec().output} {
  const KernelSpec& spec = kernel.spec();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [layout, alignment, packing] = spec.inputs[i];
    const Dims offsets = OffsetsOf(layout);
    const Region region =
        inputs_.emplace_back(Append((offsets.back() + 1) * ByteSize(layout.dtype)));
    VisitDType(layout.dtype, [&]<typename T>(std::type_identity<T>) {
      T* elements = reinterpret_cast<T*>(&bytes_[region.offset]);
      for (size_t j = 0; j < offsets.size(); ++j)
        elements[offsets[j]] = static_cast<T>(inputs[i][j]);
    });
    packed_.push_back(packing ? Append(packing->bytes) : Region{});
  }
  scratch_ = Append(spec.scratch_bytes);
  output_layouts_.insert(output_layouts_.end(), extra_outputs.begin(), extra_outputs.end());
  for (const Layout& output : output_layouts_) outputs_.push_back(Append(output.byte_size()));
}

MemoryImage::Region MemoryImage::Append(int64_t size) {
  const Region region{std::ssize(bytes_), size};
  bytes_.resize(RoundUp(region.offset + size, Device::kAlignment) + kGuardBytes, kGuard);
  return region;
}

absl::Status MemoryImage::Enqueue(std::byte* memory, Stream& stream) const {
  std::vector<const std::byte*> inputs(inputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = memory + inputs_[i].offset;
    if (const std::optional<Packing>& packing = kernel_.spec().inputs[i].packing) {
      RETURN_IF_ERROR(packing->pack(inputs[i], memory + packed_[i].offset, stream));
      inputs[i] = memory + packed_[i].offset;
    }
  }
  std::vector<std::byte*> outputs(outputs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = memory + outputs_[i].offset;
  return kernel_.Run({inputs, outputs[0], memory + scratch_.offset, std::span(outputs).subspan(1)},
                     stream);
}

absl::StatusOr<Values> MemoryImage::OutputIn(std::span<const std::byte> after) const {
  std::vector<std::byte> allowed = bytes_;
  std::vector<Region> writable = packed_;
  writable.insert(writable.end(), outputs_.begin(), outputs_.end());
  writable.push_back(scratch_);
  for (const auto [offset, size] : writable) {
    std::ranges::copy(after.subspan(offset, size), allowed.begin() + offset);
  }
  if (!std::ranges::equal(after, allowed)) {
    return Error(Reason::kInternal, "it wrote outside its output and workspace");
  }
  Values values;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    VisitDType(output_layouts_[i].dtype, [&]<typename T>(std::type_identity<T>) {
      // As a byte, since a bool that was not written is neither true nor false.
      using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      const auto* elements = reinterpret_cast<const Stored*>(&after[outputs_[i].offset]);
      for (const int64_t offset : OffsetsOf(output_layouts_[i])) {
        values.push_back(static_cast<double>(elements[offset]));
      }
    });
  }
  return values;
}

absl::StatusOr<Values> MemoryImage::RunOn(CudaStream& stream, bool replayed) const {
  CudaDevice& device = stream.device();
  std::vector<std::byte> bytes = bytes_;
  ASSIGN_OR_RETURN(const DeviceMemory memory, AllocateOnDevice(std::ssize(bytes), device.name()));
  RETURN_IF_ERROR(device.Upload(bytes.data(), memory.get(), std::ssize(bytes)));
  const auto enqueue = [&] { return Enqueue(memory.get(), stream); };
  std::unique_ptr<Recording> recording;
  if (replayed) {
    ASSIGN_OR_RETURN(recording, stream.Capture(enqueue));
  }
  const absl::Status enqueued = replayed ? recording->Replay() : enqueue();
  RETURN_IF_ERROR(stream.Synchronize());
  RETURN_IF_ERROR(enqueued);
  RETURN_IF_ERROR(device.Download(memory.get(), bytes.data(), std::ssize(bytes)));
  return OutputIn(bytes);
}

}  // namespace opserve::cuda
