// How the direct convolution cuts up its work.
//
// It keeps tensors row-major and puts vectors along the width. The output is cut into boxes. For
// each box, the input pixels that it reads are first staged: copied to a buffer that fits a cache,
// with the padding written out, 16-bit floats widened and strides undone. After that every tap of
// every window is one unaligned load at a fixed offset, so the same few register tiles serve all
// strides, dilations, paddings and dtypes.
#pragma once

#include "kernels/cpu/conv/geometry.h"

namespace opserve::cpu {

// One axis of a staged box: runs of `length` pixels, one after another. Pixel `j` of run `r` is the
// input pixel `j * stride + run_starts[r]`, counted from the origin of the box's first output.
// Output `o` of the box reads staged pixel `o + tap_pixels[t]` through tap `t`.
struct StagedAxis {
  // Taps share a run where they can, unless a run per tap is smaller, as under a wide dilation. So
  // the size never exceeds `taps` runs of `outputs`, whatever the attributes are.
  static StagedAxis For(const ConvAxis& axis, int64_t outputs, int64_t length_multiple = 1);
  // With runs of exactly `outputs` pixels.
  static StagedAxis WithoutHalo(const ConvAxis& axis, int64_t outputs);

  int64_t length = 0;
  // Runs come in sets of this many, which start at neighbouring pixels and can be read together.
  int64_t phases = 1;
  Dims run_starts;
  Dims tap_pixels;

  int64_t runs() const { return std::ssize(run_starts); }
  int64_t pixels() const { return runs() * length; }
};

// The register tiles.
enum class Tile {
  kChannels,  // kTileChannels output channels by a few vectors. Each load serves all the channels.
  kRows,      // kTileRows rows of one channel. Each load serves all the taps of a window's column.
  kWinograd,  // As kChannels, but each vector stands for kWinogradRows rows, at one of their
              // points. Tiles that the guard rejects use kChannels.
  kVectors,   // A few vectors of one channel, for windows whose rows share no loads.
};

inline constexpr int kTileChannels = 4;
inline constexpr int kTileRows = 8;
inline constexpr int kMaxRowTileTaps = 7;
inline constexpr int kWinogradRows = 4, kWinogradPoints = 6;

struct Extent {
  int64_t depth = 0, height = 0, width = 0;

  int64_t count() const { return depth * height * width; }
};

// A vector of a box's outputs: where it is in a staged plane, and in a plane of the output.
struct Slot {
  int64_t staged, output, row;
};

struct DirectPlan {
  // `lanes` is of a vector of AccumulatorOf(dtype).
  DirectPlan(const ConvGeometry& geometry, DType dtype, Epilogue epilogue, int lanes,
             int thread_count, bool may_use_winograd);

  ConvGeometry geometry;
  DType dtype;
  Epilogue epilogue;
  int lanes;
  Tile tile;
  // Whether staged rows are exactly as long as the output's, so that a vector can run on into the
  // next row. That fills the lanes of narrow images, but stages each column of taps apart.
  bool joins_rows;
  int64_t input_size;  // In elements.

  Extent box;    // In outputs. The last box along an axis may be cut short.
  Extent boxes;  // Of one image and group.
  StagedAxis depth, height, width;
  // The staged offset of each tap, in the order of the packed weights:
  // [depth][channel][column][row].
  Dims tap_offsets;
  // For Tile::kWinograd, those into the transformed box, as [depth][channel][column], and those
  // into its peaks, as [depth][column].
  Dims point_offsets, peak_offsets;
  // Also for kWinograd: the byte offsets of the plain weights and the guard in the packed ones.
  int64_t plain_weights_at = 0, guard_at = 0;

  // A worker's scratch, in bytes from its start, where the staged box is.
  struct {
    int64_t transformed, peaks, slots, admitted, rejected, end;
  } scratch;

  int64_t box_count() const { return geometry.batch * geometry.groups * boxes.count(); }
  int tile_channels() const {
    return tile == Tile::kChannels || tile == Tile::kWinograd ? kTileChannels : 1;
  }
  // The output channels of a group, rounded up to whole tiles.
  int64_t packed_channels() const { return RoundUp(geometry.out_channels, tile_channels()); }
  // In staged pixels, laid out as [channel][plane][run of the width][row][pixel of the run].
  int64_t row_pitch() const { return width.length; }
  int64_t run_pitch() const { return height.pixels() * row_pitch(); }
  int64_t plane_pitch() const { return width.runs() * run_pitch(); }
  int64_t channel_pitch() const { return depth.pixels() * plane_pitch(); }
  int64_t staged_pixels() const { return geometry.in_channels * channel_pitch(); }
  // Of the box that the tiles read. A transformed one has kWinogradPoints rows for each tile.
  int64_t read_run_pitch() const {
    return tile == Tile::kWinograd ? box.height / kWinogradRows * kWinogradPoints * row_pitch()
                                   : run_pitch();
  }
  int64_t read_plane_pitch() const { return width.runs() * read_run_pitch(); }
  int64_t read_channel_pitch() const { return depth.pixels() * read_plane_pitch(); }
  // A rough time for one box, in nanoseconds.
  double box_cost() const;

 private:
  void SetBox(Extent extent);
  void ChooseBox(int thread_count);
  void ListTaps();
  void LayOutScratch();
};

// The code for one instruction set and type of sums.
struct DirectRoutine {
  int lanes;
  void (*run)(const DirectPlan& plan, const KernelArgs& args, std::byte* scratch, int64_t first_box,
              int64_t end_box);
};

}  // namespace opserve::cpu
