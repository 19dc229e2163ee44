// The composites that back ends may claim, by prim::Composite::name. attention.h, fused_product.h
// and recurrent_composite.h have more.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/ir/attributes.h"
#include "kernels/ir/primitive.h"

namespace opserve::composites {

// These five are rowwise, and their axes are negative, counting from the end.

// Floats. Attributes: the axis. exp(x - max) / sum(exp(x - max)) along it, rounded once.
inline constexpr std::string_view kSoftmax = "Softmax";

// Likewise: x - max - log(sum(exp(x - max))).
inline constexpr std::string_view kLogSoftmax = "LogSoftmax";

// Floats of one dtype: x, a scale and optionally a bias, both with the sizes of the normalised
// axes. Attributes: the first of those axes, and epsilon. Gives (x - mean) / sqrt(variance +
// epsilon) * scale + bias, rounded once. With three results it also gives the mean and 1 /
// sqrt(variance + epsilon), in the accumulator's dtype and with size 1 on those axes.
inline constexpr std::string_view kLayerNorm = "LayerNorm";

// Likewise, with no bias and one result: x / sqrt(mean square + epsilon) * scale. No op lowers to
// it.
inline constexpr std::string_view kRmsNorm = "RmsNorm";

// Floats x, with the attributes of kLayerNorm. Gives the mean as the sum of two results, and then
// 1 / sqrt(variance + epsilon), all as that composite's statistics are. The first is the pivot: the
// first element held to the least magnitude, or NaN if the second is.
inline constexpr std::string_view kRowStatistics = "RowStatistics";

// Numbers. Attributes: an axis, whether it multiplies, whether each result leaves out its own
// element, and whether they run from the end. Otherwise as prim::CumSum. Floats multiply in
// float64.
inline constexpr std::string_view kScan = "Scan";

// Floats x [B,P,M] and y [B,R,M] give [B,P,R]: the sum of the squared gaps of each pair of rows.
inline constexpr std::string_view kSquaredDistances = "SquaredDistances";

// Those, and weights [B,P,R], give [B,P,M]: for each row of x, the weighted sum of it less each of
// y.
inline constexpr std::string_view kWeightedGaps = "WeightedGaps";

// Floats [B,N,N] give their determinants [B], by elimination with the first largest pivot of each
// column. The pivots are multiplied in float64.
inline constexpr std::string_view kDeterminant = "Determinant";

// float32. Attributes: a SpecialFunction of one operand, which it computes in float64 and rounds.
inline constexpr std::string_view kRoundedSpecial = "RoundedSpecial";

// float32 x, and rowwise. Quantises each row as onnx.DynamicQuantizeLinear does, and gives uint8
// of the shape of x, then the float32 scales and the uint8 zero points, with a last size of 1.
inline constexpr std::string_view kQuantizeRows = "QuantizeRows";

// Floats: x, then a scale and a bias that are vectors along its channels, in the accumulator's
// dtype. Attributes: the channels' axis, and epsilon. Gives (x - mean) / sqrt(variance + epsilon) *
// scale + bias, rounded once, and then the mean and the biased variance of each channel, as vectors
// like the scale.
inline constexpr std::string_view kBatchNormTraining = "BatchNormTraining";

// A table [R,C] of numbers, int64 indices [P,T] of its rows, and float weights [P,T]. Gives [P,C]
// in the weights' dtype: for each point, the sum of its T rows times their weights. A row of no
// weight counts as 0, even if it is not finite. Indices are as for prim::Gather.
inline constexpr std::string_view kWeightedRows = "WeightedRows";

// float32 x [...,K] times a matrix [K,N], and rowwise. Attributes: the bits of a code, which are 2,
// 4 or 8, the size of a block, a power of 2 from 16 on, and whether a kernel may round x to 16 bits
// of the largest magnitude in its block. Each column has a row of uint8 codes
// [N,bytes] for whole blocks, from the lowest bits on, of float32 scales [N,blocks], and optionally
// of zero points like those. A weight is (code - zero point) * scale, and the default zero point
// the middle of the range.
inline constexpr std::string_view kBlockQuantizedMatMul = "BlockQuantizedMatMul";

// The rest are the gradients of a Conv with no epilogue and of a Pool, from `dy`, the gradient of
// its result. They take floats of one dtype and round once. Their attributes are a `Backward`.

// dy and the weight give the gradient of x. A kernel may skip the zeros around dy or multiply them,
// so a weight that is not finite leaves open the channel of x that it reads.
inline constexpr std::string_view kConvBackwardData = "ConvBackwardData";

// dy and x give the gradient of the weight. Likewise, an element of either that is not finite
// leaves open the other taps of the weights that it reaches.
inline constexpr std::string_view kConvBackwardFilter = "ConvBackwardFilter";

// dy, and for kMax also x, give the gradient of x. A window's gradient goes to its first maximum in
// row-major order, or to its first NaN. An element adds those of its windows in row-major order.
inline constexpr std::string_view kPoolBackward = "PoolBackward";

// The forward primitive of a gradient.
struct Backward {
  // Nothing if the primitive is not one of those three.
  static std::optional<Backward> Of(const Primitive& primitive);

  // With no body.
  prim::Composite ToComposite() const;

  std::string_view name;
  Window window;
  Dims input_sizes;                             // Of x, on its spatial axes.
  int64_t groups = 1;                           // Of a Conv.
  prim::Pooling pooling = prim::Pooling::kMax;  // These two are a Pool's.
  int64_t divisor = 1;
};

// The primitive's work, as its Traits would give it if each composite had its own.
Traits::Work WorkOf(const Primitive& primitive);

}  // namespace opserve::composites
