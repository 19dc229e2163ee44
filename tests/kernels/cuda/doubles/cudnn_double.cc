// Stands in for the calls of cuDNN that need a GPU, through the linker's --wrap. Descriptors,
// heuristics and plans are the real library's, for the H100 of h100.json. A plan is executed from
// its JSON form, so what runs is what cuDNN understood rather than what the back end meant.
#include <cudnn.h>
#include <sanitizer/lsan_interface.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "kernels/cuda/conv/cudnn_descriptor.h"
#include "tests/kernels/cuda/doubles/device_values.h"

#pragma weak __lsan_disable
#pragma weak __lsan_enable

struct cudnnContext {
  void* memory = nullptr;  // As the real one does, it allocates on the device that was current.
  cudaStream_t stream = nullptr;
};

namespace opserve::testing {
namespace {

using Json = nlohmann::json;
using Values = std::vector<double>;

constexpr std::string_view kH100 =
#include "tests/kernels/cuda/doubles/h100.inc"
    ;

// With no driver, cuDNN's search leaks the libraries and the cuBLASLt handles that it tries.
// Descriptors are allocated elsewhere, so a leaked one is still reported.
cudnnStatus_t IgnoringLeaks(const std::function<cudnnStatus_t()>& call) {
  if (__lsan_disable != nullptr) __lsan_disable();
  const cudnnStatus_t status = call();
  if (__lsan_enable != nullptr) __lsan_enable();
  return status;
}

// A variant pack cannot be read back, so it is recorded as it is set.
struct Pack {
  Dims ids;
  std::vector<void*> addresses;
  void* workspace = nullptr;
};

struct Packs {
  std::mutex mutex;
  std::map<cudnnBackendDescriptor_t, Pack> by_descriptor;
};

Packs& AllPacks() {
  static Packs& packs = *new Packs;
  return packs;
}

void Record(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name, int64_t count,
            const void* values) {
  const std::scoped_lock lock(AllPacks().mutex);
  auto& packs = AllPacks().by_descriptor;
  const auto* ids = static_cast<const int64_t*>(values);
  const auto* addresses = static_cast<void* const*>(values);
  switch (name) {
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: packs[descriptor].ids.assign(ids, ids + count); break;
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
      packs[descriptor].addresses.assign(addresses, addresses + count);
      break;
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: packs[descriptor].workspace = *addresses; break;
    default: break;
  }
}

Pack Recorded(cudnnBackendDescriptor_t descriptor) {
  const std::scoped_lock lock(AllPacks().mutex);
  return AllPacks().by_descriptor.at(descriptor);
}

template <typename T>
std::vector<T> Get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, std::vector<T> values) {
  int64_t count = 0;
  Require(cudnnBackendGetAttribute(descriptor, name, type, std::ssize(values), &count,
                                   static_cast<void*>(values.data())) == CUDNN_STATUS_SUCCESS,
          "cuDNN cannot read a plan back");
  values.resize(count);
  return values;
}

auto GetPart(cudnnBackendDescriptor_t whole, cudnnBackendAttributeName_t name,
             cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t part = nullptr;
  cudnnBackendCreateDescriptor(type, &part);
  Get(whole, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{part});
  return std::shared_ptr<void>(part, cudnnBackendDestroyDescriptor);
}

bool UsesTensorCores(cudnnBackendDescriptor_t plan) {
  const auto config =
      GetPart(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  const auto engine =
      GetPart(config.get(), CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  const auto notes = Get(engine.get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                         std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  return std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

DType DTypeOf(const std::string& name) {
  if (name == "CUDNN_DATA_HALF") return DType::kFloat16;
  if (name == "CUDNN_DATA_BFLOAT16") return DType::kBFloat16;
  if (name == "CUDNN_DATA_DOUBLE") return DType::kFloat64;
  Require(name == "CUDNN_DATA_FLOAT", "cuDNN was given an unknown dtype");
  return DType::kFloat32;
}

struct Axis {
  int64_t in = 1, out = 1, taps = 1, stride = 1, dilation = 1, pad = 0;
};

// Depth, height and width.
std::array<Axis, 3> AxesOf(const Json& node, const Dims& x, const Dims& weight, const Dims& y) {
  const Json& before = node.contains("pad") ? node.at("pad") : node.at("pad_lower");
  std::array<Axis, 3> axes;
  for (size_t i = 0; i < before.size(); ++i) {
    axes[3 - before.size() + i] = {
        x[i + 2], y[i + 2], weight[i + 2], node.at("stride")[i], node.at("dilation")[i], before[i]};
  }
  return axes;
}

// Calls `term(x, weight, y)` on the elements of each product of one channel and one filter.
void ForEachTerm(const std::array<Axis, 3>& axes, double* x, double* weight, double* y,
                 const auto& term) {
  const auto& [depth, height, width] = axes;
  const auto each_pixel = [](const Axis& axis, int64_t tap, auto visit) {
    for (int64_t out = 0; out < axis.out; ++out) {
      const int64_t in = out * axis.stride + tap * axis.dilation - axis.pad;
      visit(in, out, in >= 0 && in < axis.in);
    }
  };
  for (int64_t tap = 0; tap < depth.taps * height.taps * width.taps; ++tap) {
    each_pixel(depth, tap / width.taps / height.taps, [&](int64_t in_d, int64_t out_d, bool has_d) {
      each_pixel(height, tap / width.taps % height.taps,
                 [&](int64_t in_h, int64_t out_h, bool has_h) {
                   const int64_t row = (in_d * height.in + in_h) * width.in;
                   double* to = y + (out_d * height.out + out_h) * width.out;
                   // An implicit GEMM loads zeros for the padding.
                   each_pixel(width, tap % width.taps, [&](int64_t in, int64_t out, bool has_w) {
                     double zero = 0;
                     term(has_d && has_h && has_w ? x[row + in] : zero, weight[tap], to[out]);
                   });
                 });
    });
  }
}

// A plan's graph, with the addresses of one call.
class Graph {
 public:
  Graph(cudnnBackendDescriptor_t plan, const Pack& pack) : tensor_cores_(UsesTensorCores(plan)) {
    const std::vector<char> text = Get(plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                                       CUDNN_TYPE_CHAR, std::vector<char>(1 << 16));
    Json whole = Json::parse(text.begin(), text.end());
    const Json graph = whole.at("operationGraph");
    whole.erase("operationGraph");
    name_ = fmt::format("cudnn configuration {:x}", std::hash<Json>()(whole));
    nodes_ = graph.at("nodes");
    size_t bound = 0;
    for (const Json& tensor : graph.at("tensors")) {
      DeviceArray& array = tensors_[tensor.at("name")];
      array = {nullptr, DTypeOf(tensor.at("dataType")), tensor.at("dim"), tensor.at("stride")};
      if (tensor.at("isVirtual")) {
        Require(!IsFloat16Bit(array.dtype), "cuDNN was told to round a partial result");
        continue;
      }
      const auto id = std::ranges::find(pack.ids, std::stoll(tensor.at("name").get<std::string>()));
      Require(id != pack.ids.end(), "the variant pack lacks a tensor");
      array.data = pack.addresses.at(id - pack.ids.begin());
      array.Check(tensor.at("ptrAlignment"));
      ++bound;
    }
    Require(bound == pack.ids.size() && bound == pack.addresses.size(),
            "the variant pack has more than the graph's tensors");
  }

  const std::string& name() const { return name_; }
  const DeviceArray& output() const {
    const Json& last = nodes_.back();
    return tensor(last, last.contains("dX") ? "dX" : last.contains("dW") ? "dW" : "Y");
  }

  std::vector<DeviceArray> inputs() const {
    std::vector<DeviceArray> result;
    for (const auto& [name, array] : tensors_) {
      if (array.data != nullptr && &array != &output()) result.push_back(array);
    }
    return result;
  }

  // The graph is a chain: each node takes the result of the one before.
  Values Compute() const {
    Values values = Convolve(nodes_.front());
    for (size_t i = 1; i < nodes_.size(); ++i) {
      Require(nodes_[i].at("X") == nodes_[i - 1].at("Y"), "cuDNN's graph is not a chain");
      ApplyPointwise(nodes_[i], values);
    }
    return values;
  }

 private:
  const DeviceArray& tensor(const Json& node, const char* role) const {
    return tensors_.at(node.at(role));
  }

  Values Convolve(const Json& node) const {
    const auto value_or_gradient = [&](const std::string& role) -> const DeviceArray& {
      return tensors_.at(node.at(node.contains(role) ? role : "d" + role));
    };
    const DeviceArray &x = value_or_gradient("X"), &weight = value_or_gradient("W"),
                      &y = value_or_gradient("Y");
    const bool gives_x = node.contains("dX"), gives_weight = node.contains("dW");
    Require(node.at("mode") == "CUDNN_CROSS_CORRELATION", "cuDNN was told to flip the kernel");
    Require(node.at("alpha") == 1 && node.at("beta") == 0, "cuDNN was told to scale");
    Require(DTypeOf(node.at("mathPrec")) == AccumulatorOf(x.dtype), "cuDNN sums in the wrong type");
    const auto start = [&](const DeviceArray& array, bool is_result) {
      Values values = is_result ? Values(Product(array.shape)) : array.Read();
      if (tensor_cores_ && x.dtype == DType::kFloat32) TruncateToTf32(values);
      return values;
    };
    Values pixels = start(x, gives_x), taps = start(weight, gives_weight);
    Values sums = start(y, !gives_x && !gives_weight);
    const auto term = [=](double& pixel, double& tap, double& sum) {
      if (gives_x) {
        pixel += sum * tap;
      } else if (gives_weight) {
        tap += sum * pixel;
      } else {
        sum += pixel * tap;
      }
    };
    const std::array<Axis, 3> axes = AxesOf(node, x.shape, weight.shape, y.shape);
    const auto plane = [](const DeviceArray& array, int64_t outer, int64_t inner) {
      return (outer * array.shape[1] + inner) * Product(array.shape) / array.shape[0] /
             array.shape[1];
    };
    const int64_t group_filters = y.shape[1] / node.value("groupCount", 1);
    for (int64_t n = 0; n < y.shape[0]; ++n) {
      for (int64_t o = 0; o < y.shape[1]; ++o) {
        for (int64_t c = 0; c < weight.shape[1]; ++c) {
          ForEachTerm(axes, &pixels[plane(x, n, o / group_filters * weight.shape[1] + c)],
                      &taps[plane(weight, o, c)], &sums[plane(y, n, o)], term);
        }
      }
    }
    return gives_x ? pixels : gives_weight ? taps : sums;
  }

  void ApplyPointwise(const Json& node, Values& values) const {
    Require(node.at("alpha1") == 1 && node.at("alpha2") == 1, "cuDNN was told to scale");
    Require(node.at("pointwiseMode") == "CUDNN_POINTWISE_ADD", "cuDNN's activations may drop NaN");
    DeviceArray addend = tensor(node, "B");
    for (size_t axis = 0; axis < addend.shape.size(); ++axis) {
      if (addend.shape[axis] == 1) addend.strides[axis] = 0;
    }
    addend.shape = tensor(node, "Y").shape;
    std::ranges::transform(values, addend.Read(), values.begin(), std::plus());
  }

  bool tensor_cores_;
  std::string name_;
  Json nodes_;
  std::map<std::string, DeviceArray> tensors_;
};

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;

// In place of a handle, which the real library cannot make without a GPU.
static cudnnStatus_t DescribeH100(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendAttributeName_t name) {
  static const cudnnBackendDescriptor_t device = [] {
    cudnnBackendDescriptor_t made = nullptr;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    __real_cudnnBackendSetAttribute(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                    CUDNN_TYPE_CHAR, kH100.size() + 1, kH100.data());
    Require(cudnnBackendFinalize(made) == CUDNN_STATUS_SUCCESS, "cuDNN refuses h100.json");
    return made;
  }();
  return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                         static_cast<const void*>(&device));
}

cudnnStatus_t __wrap_cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return IgnoringLeaks([&] { return __real_cudnnBackendFinalize(descriptor); });
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t limit,
                                              int64_t* count, void* values) {
  return IgnoringLeaks([&] {
    return __real_cudnnBackendGetAttribute(descriptor, name, type, limit, count, values);
  });
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  Require(name != CUDNN_ATTR_ENGINEHEUR_DEVICEPROP && name != CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
          "on a GPU, a plan that is made without a handle may fail to execute");
  if (type == CUDNN_TYPE_HANDLE) {
    DeviceArray{(*static_cast<const cudnnHandle_t*>(values))->memory}.Check(1);
    if (name == cuda::kGraphHandle) return CUDNN_STATUS_SUCCESS;
    Require(name == cuda::kPlanHandle, "cuDNN was given a handle that it does not need");
    return DescribeH100(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) {
    DescribeH100(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  }
  Record(descriptor, name, count, values);
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const std::scoped_lock lock(AllPacks().mutex);
  AllPacks().by_descriptor.erase(descriptor);
  return __real_cudnnBackendDestroyDescriptor(descriptor);
}

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  void* memory = nullptr;
  if (const cudaError_t error = cudaMalloc(&memory, 1); error != cudaSuccess) {
    return error == cudaErrorMemoryAllocation ? CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
                                              : CUDNN_STATUS_NOT_INITIALIZED;
  }
  *handle = new cudnnContext{memory};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnDestroy(cudnnHandle_t handle) {
  cudaFree(std::unique_ptr<cudnnContext>(handle)->memory);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                         cudnnBackendDescriptor_t variant_pack) {
  // The real one checks its launches with cudaGetLastError, so it takes others' errors for its own.
  if (cudaGetLastError() != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  DeviceArray{handle->memory}.Check(1);
  const Pack pack = Recorded(variant_pack);
  const auto graph = std::make_shared<const Graph>(plan, pack);
  if (graph->output().shape[0] > kMaxLibraryBatch) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  const int64_t workspace_bytes =
      Get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::vector<int64_t>(1))
          .at(0);
  const cudaError_t error =
      EnqueueLibraryWork(handle->stream, graph->name(), graph->inputs(), graph->output(),
                         pack.workspace, workspace_bytes, [graph] { return graph->Compute(); });
  return error == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace opserve::testing
