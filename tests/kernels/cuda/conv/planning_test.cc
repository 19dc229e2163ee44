// Which kernel a convolution gets. Engines differ between GPUs, so none is named.
#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "kernels/cuda/conv/cudnn.h"
#include "tests/kernels/cuda/backend_fixture.h"
#include "tests/kernels/cuda/conv/conv_case.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using enum DType;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class ConvPlanningTest : public CudaBackendTest {
 protected:
  KernelOr Prepare(const ConvCase& conv, bool allow_tf32 = false) const {
    KernelRequest request{.primitive = prim::Conv{conv.window(), conv.groups(), conv.epilogue},
                          .inputs = {Layout::RowMajor({conv.dtype, conv.x}),
                                     Layout::RowMajor({conv.dtype, conv.weight})},
                          .output = Layout::RowMajor(conv.output()),
                          .allow_tf32 = allow_tf32};
    if (conv.epilogue.bias)
      request.inputs.push_back(Layout::RowMajor({conv.dtype, {conv.weight[0]}}));
    if (conv.epilogue.residual) request.inputs.push_back(request.output);
    request.is_constant.resize(request.inputs.size());
    return backend().Prepare(request);
  }

  KernelSpec SpecOf(const ConvCase& conv, bool allow_tf32 = false) const {
    return Prepare(conv, allow_tf32).value()->spec();
  }

  Tensor Filled(const TensorType& type, double value) const {
    const std::vector values(type.element_count(), value);
    return Tensor::FromValues(type, values).value().To(device()).value();
  }

  // Runs a convolution with no epilogue of tensors that are the same in any layout. With
  // `replay`, it gives what a recording of it writes.
  absl::StatusOr<std::vector<double>> Run(const Kernel& kernel, const Tensor& x,
                                          const Tensor& weight, bool replay = false) const {
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device().NewStream());
    ASSIGN_OR_RETURN(const auto scratch, device().Allocate(kernel.spec().scratch_bytes + 1));
    const std::array<const std::byte*, 2> inputs = {x.data(), weight.data()};
    const Tensor first = Filled(kernel.spec().output, -1), second = Filled(first.type(), -1);
    RETURN_IF_ERROR(kernel.Run({inputs, first.data(), scratch->data()}, *stream));
    std::unique_ptr<Recording> recording;
    if (replay) {
      ASSIGN_OR_RETURN(recording, stream->recorder()->Capture([&] {
        return kernel.Run({inputs, second.data(), scratch->data()}, *stream);
      }));
      RETURN_IF_ERROR(recording->Replay());
    }
    RETURN_IF_ERROR(stream->Synchronize());
    ASSIGN_OR_RETURN(const Tensor result, (replay ? second : first).To(UnmeteredHost()));
    return result.ToValues();
  }
};

// Each distinct layer of ResNet-18 and ResNet-50 after the first.
std::vector<ConvCase> ResNetLayers(DType dtype, int64_t batch) {
  std::vector<ConvCase> layers;
  const auto add = [&](int64_t size, int64_t channels, int64_t filters, int64_t taps,
                       int64_t stride) {
    const Epilogue epilogue{
        .bias = true,
        .residual = layers.size() % 2 == 0,
        .activation = layers.size() % 3 ? Activation(Opcode::kRelu) : Program()};
    ConvCase layer{dtype, {batch, channels, size, size}, {filters, channels, taps, taps}, epilogue};
    layers.push_back(layer.Steps(stride, taps / 2));
  };
  add(56, 64, 64, 1, 1);
  for (int64_t size = 56, width = 64; size >= 7; size /= 2, width *= 2) {
    add(size, width, width, 3, 1);
    add(size, width, 4 * width, 1, 1);
    add(size, 4 * width, width, 1, 1);
    if (size == 7) break;
    add(size, width, 2 * width, 3, 2);
    add(size, width, 2 * width, 1, 2);
    add(size, 4 * width, 2 * width, 1, 1);
    add(size, 2 * width, 2 * width, 3, 2);
    add(size, 4 * width, 8 * width, 1, 2);
  }
  return layers;
}

TEST_F(ConvPlanningTest, StrictFloat32ResNetsAvoidTensorCores) {
  for (const int64_t batch : {1, 8}) {
    std::vector<ConvCase> layers = ResNetLayers(kFloat32, batch);
    ConvCase stem{
        kFloat32, {batch, 3, 224, 224}, {64, 3, 7, 7}, {true, false, Activation(Opcode::kRelu)}};
    layers.push_back(stem.Steps(2, 3));
    for (const ConvCase& layer : layers) {
      const KernelSpec spec = SpecOf(layer);
      EXPECT_THAT(spec.name, AllOf(StartsWith("cuDNN"), Not(HasSubstr("TF32"))))
          << format_as(layer);
      EXPECT_TRUE(spec.output.is_row_major()) << format_as(layer);
    }
  }
}

TEST_F(ConvPlanningTest, Float16AndTf32ResNetsAreChannelsLastAndMayUseTensorCores) {
  for (const DType dtype : {kFloat16, kFloat32}) {
    int on_tensor_cores = 0;
    for (const ConvCase& layer : ResNetLayers(dtype, 8)) {
      const KernelSpec spec = SpecOf(layer, /*allow_tf32=*/true);
      EXPECT_THAT(spec.name, StartsWith("cuDNN")) << format_as(layer);
      EXPECT_TRUE(spec.output.is_channels_last()) << format_as(layer);
      on_tensor_cores += spec.name.ends_with(dtype == kFloat32 ? "TF32" : "tensor cores");
    }
    EXPECT_GT(on_tensor_cores, 0) << NameOf(dtype);
  }
}

TEST_F(ConvPlanningTest, TheBenchmarksGetOurOwnKernels) {
  ConvCase seed{kFloat16, {16, 3, 10, 32, 32}, {32, 3, 4, 3, 3}};
  seed.Steps(1, 1).pad_after[0] = 2;
  EXPECT_EQ(SpecOf(seed).name, "tensor-core 4x3x3");
  seed.dtype = kFloat32;
  EXPECT_EQ(SpecOf(seed).name, "few channels 4x3x3");
  for (const Dims& x : {Dims{8, 1, 48, 48, 48}, Dims{2, 1, 5, 5, 4}}) {
    EXPECT_EQ(SpecOf(ConvCase{kFloat32, x, {1, 1, 5, 5, 5}}.Steps(1, 2)).name,
              "few channels 5x5x5");
  }
  EXPECT_EQ(SpecOf(ConvCase{kFloat32, {3, 128, 127, 114}, {128, 1, 2, 3}}.Steps(4, 0)).name,
            "depthwise 2x3");
}

TEST_F(ConvPlanningTest, WorkspaceIsCapped) {
  // cuDNN's first choices would pad these odd channels into a copy of over a gigabyte.
  const KernelSpec spec =
      SpecOf(ConvCase{kFloat16, {64, 65, 400, 400}, {65, 65, 3, 3}}.Steps(1, 1));
  EXPECT_THAT(spec.name, StartsWith("cuDNN"));
  EXPECT_LE(spec.scratch_bytes, cuda::Cudnn::kMaxWorkspaceBytes);
}

TEST_F(ConvPlanningTest, OnlyTf32DropsTheLowBitsOfFloat32) {
  const ConvCase conv{kFloat32, {2, 64, 16, 16}, {64, 64, 3, 3}};
  const Tensor x = Filled({kFloat32, conv.x}, 1 + 0x1p-12),
               weight = Filled({kFloat32, conv.weight}, 1);
  for (const bool allow_tf32 : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const auto kernel, Prepare(conv, allow_tf32));
    ASSERT_OK_AND_ASSIGN(const std::vector<double> y, Run(*kernel, x, weight));
    const bool is_tf32 = kernel->spec().name.ends_with("TF32");
    EXPECT_TRUE(allow_tf32 || !is_tf32);
    EXPECT_THAT(y, Each(is_tf32 ? 576 : 576 * (1 + 0x1p-12)));
  }
}

TEST_F(ConvPlanningTest, ExecutionSlotsShareAPlanAndCaptureIt) {
  const ConvCase conv{
      kFloat16, {1, 8, 6, 6}, {8, 8, 3, 3}, {.activation = Activation(Opcode::kRelu)}};
  ASSERT_OK_AND_ASSIGN(const auto kernel, Prepare(conv));
  std::vector<std::jthread> lanes;
  for (const double value : {1.0, 2.0}) {
    lanes.emplace_back([&, value] {
      const Tensor x = Filled({kFloat16, conv.x}, value),
                   weight = Filled({kFloat16, conv.weight}, 1);
      for (int i = 0; i < 10; ++i) {
        ASSERT_OK_AND_ASSIGN(const std::vector<double> y, Run(*kernel, x, weight, /*replay=*/true));
        EXPECT_THAT(y, Each(72 * value));
      }
    });
  }
}

}  // namespace
}  // namespace opserve::testing
