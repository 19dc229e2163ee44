// Composites whose bodies write tensors of indices and read through them. A kernel works the
// indices out as it goes.
#pragma once

#include <string_view>

#include "kernels/ir/attributes.h"

namespace opserve::composites {

// x of any dtype, and indices as for prim::Gather, with the sizes of x on all other axes.
// Attributes: the axis. Each element of the result is that of x at its own position, but for its
// index on that axis.
inline constexpr std::string_view kGatherElements = "GatherElements";

// x of numbers, int64 positions [T,M] within its axis, and float weights [T,M]. Attributes: the
// axis, which gets the size M. Each element is the sum of its T taps times their weights, in the
// weights' dtype. A tap of no weight counts as 0, even if it is not finite.
inline constexpr std::string_view kResample = "Resample";

// Numbers [N,C,...]. Attributes: a Window, and the sizes of the result. Gives the largest value of
// each window, and with two results its first position in the flattened x, as int64. NaN always
// wins. A window of padding alone gives the lowest value and -1.
inline constexpr std::string_view kWindowMaxima = "WindowMaxima";

// uint8 of 0 and 1 gives the int64 coordinates of its ones, in row-major order and with a row for
// each axis. Attributes: their count.
inline constexpr std::string_view kPositionsOfOnes = "PositionsOfOnes";

// Indices as for prim::Gather, of any shape. Attributes: the size of their axis, and whether they
// may be negative. Gives them as int64, counted from its front.
inline constexpr std::string_view kCheckedIndices = "CheckedIndices";

// x, and a vector of int64 indices for each attribute: prim::Gather on each of those axes, which
// all differ.
inline constexpr std::string_view kGatherAxes = "GatherAxes";

// The transpose of kResample, whose operands it has, but the weights may be absent. Attributes: the
// axis, of size M, and its size in the result. Each slice is added at its T positions, times their
// weights, to zeros.
inline constexpr std::string_view kSpread = "Spread";

// Numbers. Attributes: an axis, whether the largest is sought or the smallest, and whether the last
// of equals wins. Gives its int64 position, with size 1 on that axis. NaN wins.
inline constexpr std::string_view kArgExtreme = "ArgExtreme";

// Ascending rows of numbers [...,N], and values whose first axes are the rows' leading ones.
// Attributes: whether a value goes after its equals. Gives the int64 place of each in its row.
inline constexpr std::string_view kSearchSorted = "SearchSorted";

// Numbers [N,M] give the int64 positions [N] of the rows in ascending lexicographic order. Numbers
// and equal rows rank as in prim::TopK.
inline constexpr std::string_view kOrderOfRows = "OrderOfRows";

// Rows of numbers [R,N], and an int64 rank [R,1] in [0, N) for each. Attributes: whether the
// largest come first. Gives the int64 position that prim::TopK would put at that rank.
inline constexpr std::string_view kPositionAtRank = "PositionAtRank";

// Numbers. Attributes: an axis, and whether the largest is sought or the smallest. Gives the int64
// position of the extreme so far along it. The last of equals wins, and so does NaN.
inline constexpr std::string_view kRunningArgExtreme = "RunningArgExtreme";

// Numbers [N,M], then for each of K entries of a sparse matrix its int64 column in [0, N), its
// int64 row, and its value in the same dtype. Attributes: the count of rows. Gives that matrix
// times the first input.
inline constexpr std::string_view kSparseProduct = "SparseProduct";

// Numbers [N,M] and K int64 positions of rows, then again. Gives the K dot products of those pairs.
inline constexpr std::string_view kSampledProduct = "SampledProduct";

void VisitWindow(Window& window, const auto& visit) {
  for (Dims* list :
       {&window.size, &window.stride, &window.dilation, &window.pad_before, &window.pad_after}) {
    VisitDims(*list, visit);
  }
}

}  // namespace opserve::composites
