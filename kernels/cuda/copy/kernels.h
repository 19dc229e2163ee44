// The kernels that only move elements. They know an element by its size: 1, 2, 4 or 8 bytes.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/bad_index.h"
#include "kernels/cuda/walk.h"

namespace opserve::cuda {

// Copies views into parts of one output.
struct CopyArgs {
  static constexpr int kMaxPieces = WalkTable::kCapacity / 2;
  // What a block copies. Each piece starts a new one.
  static constexpr int kBlockBytes = 4096;

  struct Piece {
    const void* source;
    Walk from, to;
    uint32_t output_offset;
    uint32_t count;
    uint32_t end_block;
  };

  int element_bytes;
  int piece_count = 0;
  void* output;
  Piece pieces[kMaxPieces];
  WalkTable walks;
};

[[nodiscard]] cudaError_t LaunchCopy(const CopyArgs& args, cudaStream_t stream);

// Transposes matrices. The input's rows are contiguous, and so are the output's.
struct TransposeArgs {
  int element_bytes;
  uint32_t matrices, rows, columns;  // Of the input.
  uint32_t input_pitch, output_pitch;
  Walk from, to;  // From a matrix's number to its first element.
  const void* input;
  void* output;
  WalkTable walks;
};

[[nodiscard]] cudaError_t LaunchTranspose(const TransposeArgs& args, cudaStream_t stream);

// Writes each element of a dense output once: a zero, or one of the input.
struct PadArgs {
  // An output of up to kMaxElements has no more axes that are longer than 1.
  static constexpr int kMaxAxes = 30;

  struct Axis {
    Divisor output_size;
    Divisor spacing;  // Of the input's elements in the output.
    uint32_t before, input_size, input_stride;
  };

  int element_bytes;
  int axis_count = 0;
  uint32_t count;
  const void* input;
  void* output;
  Axis axes[kMaxAxes];  // The innermost first.
};

[[nodiscard]] cudaError_t LaunchPad(const PadArgs& args, cudaStream_t stream);

// Dense tensors: [outer][size][inner] to [outer][picks][inner]. A bad index gives zeros.
struct GatherArgs {
  int element_bytes;
  bool wide_indices;  // int64 rather than int32.
  bool is_uniform;    // The input is instead a vector that repeats one stored element.
  Divisor picks, inner;
  uint32_t size;
  uint32_t count;  // Of the output.
  const void* input;
  const void* indices;
  void* output;
  BadIndex* bad_index;
};

[[nodiscard]] cudaError_t LaunchGather(const GatherArgs& args, cudaStream_t stream);

}  // namespace opserve::cuda
