#include "tests/kernels/cuda/doubles/device_values.h"

#include <bit>
#include <cstring>

#include "tests/kernels/cuda/harness/fake_runtime.h"

namespace opserve::testing {
namespace {

// From the first byte to just past the last.
int64_t ExtentOf(const DeviceArray& array) {
  int64_t elements = 1;
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    elements += (array.shape[axis] - 1) * array.strides[axis];
  }
  return elements * ByteSize(array.dtype);
}

// The offset of each element, in row-major order.
Dims OffsetsOf(const DeviceArray& array) {
  Dims offsets = {0};
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    Dims longer;
    longer.reserve(offsets.size() * array.shape[axis]);
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < array.shape[axis]; ++i) {
        longer.push_back(offset + i * array.strides[axis]);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

}  // namespace

void Require(bool condition, const char* message) {
  if (!condition) emu::Fail(message);
}

void DeviceArray::Check(int64_t alignment) const {
  Require(emu::IsDeviceMemory(data, ExtentOf(*this)), "an operand is not within device memory");
  Require(std::bit_cast<int64_t>(data) % alignment == 0,
          "an operand is less aligned than declared");
}

bool DeviceArray::Overlaps(const DeviceArray& other) const {
  const auto a = std::bit_cast<int64_t>(data), b = std::bit_cast<int64_t>(other.data);
  return a < b + ExtentOf(other) && b < a + ExtentOf(*this);
}

std::vector<double> DeviceArray::Read() const {
  std::vector<double> values;
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    for (const int64_t offset : OffsetsOf(*this)) {
      values.push_back(static_cast<double>(static_cast<const T*>(data)[offset]));
    }
  });
  return values;
}

void DeviceArray::Write(std::span<const double> values) const {
  const Dims offsets = OffsetsOf(*this);
  Require(offsets.size() == values.size(), "the result does not have the output's shape");
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    T* elements = static_cast<T*>(const_cast<void*>(data));
    for (size_t i = 0; i < offsets.size(); ++i) elements[offsets[i]] = static_cast<T>(values[i]);
  });
}

void TruncateToTf32(std::span<double> values) {
  constexpr uint32_t kKeptBits = ~uint32_t{0} << 13;
  for (double& value : values) {
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) & kKeptBits);
  }
}

cudaError_t EnqueueLibraryWork(cudaStream_t stream, const std::string& name,
                               std::span<const DeviceArray> inputs, const DeviceArray& output,
                               void* workspace, int64_t workspace_bytes,
                               std::function<std::vector<double>()> compute) {
  std::vector written = {output};
  if (workspace_bytes > 0) {
    const DeviceArray scratch{workspace, DType::kUint8, {workspace_bytes}, {1}};
    scratch.Check(256);
    Require(!scratch.Overlaps(output), "the workspace overlaps the output");
    written.push_back(scratch);
  }
  for (const DeviceArray& input : inputs) {
    for (const DeviceArray& target : written) {
      Require(!input.Overlaps(target), "an input overlaps what is written");
    }
  }
  return emu::Enqueue(stream, name, [=, compute = std::move(compute)] {
    if (workspace_bytes > 0) std::memset(workspace, emu::kPoison, workspace_bytes);
    output.Write(compute());
  });
}

}  // namespace opserve::testing
