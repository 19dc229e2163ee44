// Five of MindSpore's GPU tests, on opserve. Each names the file that its case comes from.

#include <opserve/nn.h>
#include <opserve/ops.h>
#include <opserve/testing.h>

namespace opserve::client {
namespace {

using enum DType;
using MindSporeTest = OpTest;

// tests/st/ops/gpu/test_conv2d_depthwiseconv2d.py
TEST_F(MindSporeTest, DepthwiseConv2d) {
  const Tensor x = Filled({3, 128, 127, 114}, "one");
  const Initializer initializers[] = {
      "normal", {"normal", {{"sigma", 1}}}, Filled({128, 1, 2, 3}, "arange")};
  for (const Initializer& init : initializers) {
    const nn::Conv2d conv(128, 128, {2, 3},
                          {.stride = 4, .pad_mode = "valid", .group = 128, .weight_init = init});
    const Tensor y = conv(x);
    EXPECT_THAT(y, HasShape({3, 128, 32, 28}));
    // Over ones, a filter gives the sum of its weights.
    EXPECT_THAT(ops::ReduceMax(y, {.axis = {0, 2, 3}}),
                IsClose(ops::ReduceSum(conv.weight, {.axis = {1, 2, 3}}), {.atol = 1e-5}));
  }
}

// tests/st/ops/gpu/test_maxpool_gpu_op.py
TEST_F(MindSporeTest, MaxPool) {
  const Tensor x = Floats(
      {1, 1, 6, 6}, {0,  1,  2,  3,  -4, -5, 6,  7,  8,  9,  -10, -11, 12, 13, 14, -15, -16, -17,
                     18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,  29,  30, 31, 32, 33,  34,  35});
  EXPECT_THAT(ops::MaxPool(x, {.kernel_size = 2, .stride = 2}),
              IsClose({7, 9, -4, 19, 21, 23, 31, 33, 35}));
  EXPECT_THAT(ops::MaxPool(x, {.kernel_size = 3, .stride = 2, .pad_mode = "same"}),
              IsClose({14, 14, -4, 26, 28, 29, 32, 34, 35}));
  EXPECT_THAT(ops::MaxPool3D(Filled({2, 3, 2, 3, 4}, "arange"), {.kernel_size = 2, .stride = 3}),
              IsClose({17, 41, 65, 89, 113, 137}));
}

// tests/st/ops/gpu/test_deformable_conv.py
TEST_F(MindSporeTest, DeformableConv2d) {
  const Tensor x = Floats({1, 1, 1, 2}, {-0.41675785, -0.05626683});
  const Tensor weight = Floats({1, 1, 1, 1}, {-2.1361961});
  const Tensor offsets =
      Floats({1, 3, 1, 2}, {1.6402708, -1.7934356, -0.84174734, 0.5028814, -1.2452881, -1.0579522});
  EXPECT_THAT(ops::DeformableConv2D(x, weight, offsets, /*kernel_size=*/{1, 1}, {0, 0, 0, 0}),
              IsClose({-0.00852099, -0.09671781}));
}

// tests/st/ops/gpu/test_padding.py
TEST_F(MindSporeTest, Padding) {
  const auto pad = [](const Tensor& x) { return ops::Padding(x, {.pad_dim_size = 2}); };
  for (const DType dtype : {kFloat16, kFloat32, kUint32}) {
    const Tensor x = Floats({2, 2, 1}, {1, 2, 3, 4}, dtype);
    EXPECT_THAT(pad(x), HasType(dtype, {2, 2, 2}));
    EXPECT_THAT(pad(x), IsClose({1, 0, 2, 0, 3, 0, 4, 0}));
    EXPECT_THAT(ops::Vmap(pad)(x), IsClose(pad(x)));
    EXPECT_THAT(ops::Vmap(pad, {0}, 1)(x), IsClose({1, 0, 3, 0, 2, 0, 4, 0}));
    EXPECT_THAT(ops::Vmap(pad, {1}, 0)(x), IsClose({1, 0, 3, 0, 2, 0, 4, 0}));
  }
}

// tests/st/nn/test_Conv3d.py
TEST_F(MindSporeTest, Conv3dInFloat16) {
  const nn::Conv3d conv(3, 32, {4, 3, 3}, {.dtype = kFloat16});
  EXPECT_THAT(conv(Filled({16, 3, 10, 32, 32}, "one", kFloat16)),
              HasType(kFloat16, {16, 32, 10, 32, 32}));
}

TEST_F(MindSporeTest, Conv3dNetworkUnderForceFp16) {
  const nn::Conv3d conv(1, 1, 5, {.weight_init = "one"});
  nn::BatchNorm norm(5);
  const auto network = [&](const CallOptions& options) {
    const Scope scope(options);
    const Tensor normal = norm(Filled({1, 5, 5, 5, 4}, "one"));
    const Tensor squares = ops::Square(ops::Abs(ops::ReLU(normal)));
    const Tensor sums =
        ops::ReduceSum(normal, {.axis = 1, .keep_dims = true}) + Filled({1, 5, 5, 4}, "one");
    const ops::ReduceMinAttrs over_channels{.axis = 1, .keep_dims = true};
    return ops::ReLU(conv(ops::Concat(
        {ops::ReduceMin(squares, over_channels), ops::ReduceMin(sums, over_channels)})));
  };
  EXPECT_THAT(network({.precision = "force_fp16"}),
              IsClose(network({.backend = "cpu"}), {.rtol = 1e-3, .atol = 1e-3}));
}

}  // namespace
}  // namespace opserve::client
