// One block's tile of a HaloTiling. For .cu files.
#pragma once

#include "kernels/cuda/conv/kernels.h"
#include "kernels/cuda/elements.h"

namespace opserve::cuda {

struct Position {
  int d, h, w;
};

class HaloTile {
 public:
  static constexpr int kOutside = -1;

  __device__ HaloTile(const ConvProblem& problem, const HaloTiling& tiling)
      : p_(problem), tiling_(tiling) {
    const auto [rows, w] = tiling.width_tiles.Divide(blockIdx.x);
    const auto [planes, h] = tiling.height_tiles.Divide(rows);
    const auto [image, d] = tiling.depth_tiles.Divide(planes);
    image_ = image;
    origin_ = {static_cast<int>(d << tiling.depth_bits), static_cast<int>(h << tiling.height_bits),
               static_cast<int>(w << tiling.width_bits)};
  }

  // A thread loads this many pixels before it stores one, so that it waits for memory only once.
  static constexpr int kPixelsAtOnce = 4;

  // Where a pixel of the halo is in the first channel of x. kOutside in the padding, and beyond the
  // halo.
  __device__ int SourceOf(int pixel) const {
    const auto [rows, column] = tiling_.halo_width.Divide(pixel);
    const auto [plane, row] = tiling_.halo_height.Divide(rows);
    const int d = p_.depth.PixelAt(origin_.d, 0) + static_cast<int>(plane);
    const int h = p_.height.PixelAt(origin_.h, 0) + static_cast<int>(row);
    const int w = p_.width.PixelAt(origin_.w, 0) + static_cast<int>(column);
    const bool inside =
        pixel < tiling_.halo_pixels && p_.depth.Holds(d) && p_.height.Holds(h) && p_.width.Holds(w);
    return inside ? image_ * p_.x.n + d * p_.x.d + h * p_.x.h + w * p_.x.w : kOutside;
  }

  // An output of the tile reads, through a tap, the halo's pixel at the sum of these two.
  __device__ int PixelOfOutput(Position at) const { return PixelOf(at, &ConvAxis::stride); }
  __device__ int PixelOfTap(Position at) const { return PixelOf(at, &ConvAxis::dilation); }

  // How many outputs there are from one of the tile's to the end of its row. At most 0 outside.
  __device__ int RestOfRow(Position at) const {
    const bool inside = origin_.d + at.d < p_.depth.out && origin_.h + at.h < p_.height.out;
    return inside ? p_.width.out - origin_.w - at.w : 0;
  }

  __device__ int IndexOfOutput(int filter, Position at) const {
    return image_ * p_.y.n + filter * p_.y.c + (origin_.d + at.d) * p_.y.d +
           (origin_.h + at.h) * p_.y.h + origin_.w + at.w;
  }

 private:
  __device__ int PixelOf(Position at, int64_t ConvAxis::* step) const {
    const int row = at.d * static_cast<int>(p_.depth.*step) * tiling_.halo_height.value() +
                    at.h * static_cast<int>(p_.height.*step);
    return row * tiling_.halo_width.value() + at.w * static_cast<int>(p_.width.*step);
  }

  const ConvProblem& p_;
  const HaloTiling& tiling_;
  int image_;
  Position origin_;
};

}  // namespace opserve::cuda
