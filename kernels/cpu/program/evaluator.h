// Runs a program over tiles that fit L1, a loop per instruction, so that dispatch is paid per tile.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/cpu/copy/copy_tile.h"
#include "kernels/cpu/program/chain.h"
#include "kernels/cpu/program/loops.h"
#include "kernels/cpu/tiling.h"

namespace opserve::cpu {

// A block of equal elements, for a uniform operand.
class UniformBlock {
 public:
  UniformBlock(double value, DType dtype);

  Operand operand() const { return {bytes_.data(), 0}; }

 private:
  alignas(64) std::array<std::byte, kBlock * sizeof(double)> bytes_{};
};

// A program made ready for tiles of one size. Thread-safe.
class TileProgram {
 public:
  // How many elements the tiles for `program` should hold at most.
  static int64_t Capacity(const Program& program);

  TileProgram(const Program& given, TileSize tile);

  // Of a buffer for one tile of any of the program's values. A multiple of 64.
  int64_t buffer_bytes() const { return buffer_bytes_; }
  int64_t scratch_bytes() const { return buffer_count_ * buffer_bytes_; }
  // The loops over a tile.
  int64_t pass_count() const { return pass_count_; }
  // In nanoseconds, roughly.
  double tile_cost() const { return tile_cost_; }

 private:
  friend class Evaluator;

  // A reduction may add a cast to a program of the greatest length.
  static constexpr size_t kMaxSteps = Program::kMaxInstructions + 1;

  struct Step {
    Opcode opcode;
    int a, b, c;  // Earlier steps. For a leaf, `a` is the number of its input or constant.
    int64_t element_bytes;
    DType dtype;
    std::optional<Link::Operation> link;
    int buffer = 0;
    // Whether only the next step that computes uses this one, and the two can share a chain.
    bool chains = false;
    FunctionLoop function;
    TileCopy copy = nullptr;  // For leaves.
  };

  void FindChains();
  void AssignBuffers();

  std::vector<Step> steps_;
  std::vector<UniformBlock> constants_;
  ChainLoop chain_loop_ = BestChainLoop();
  int64_t buffer_bytes_;
  int buffer_count_ = 0;
  double tile_cost_ = 20;
  int64_t pass_count_ = 0;
};

// A tile whose places the caller works out, where no TileWalker does.
struct GivenTile {
  TileSize size() const { return extent; }
  int64_t offset(size_t input) const { return offsets[input]; }
  TileStrides strides(size_t input) const { return all_strides[input]; }

  TileSize extent;
  std::array<int64_t, Program::kMaxInputs> offsets;
  std::array<TileStrides, Program::kMaxInputs> all_strides;
};

// One thread's use of a program, in one run.
class Evaluator {
 public:
  // `scratch` holds the program's scratch_bytes().
  Evaluator(const TileProgram& program, std::span<const std::byte* const> inputs,
            std::byte* scratch)
      : program_(program), inputs_(inputs), scratch_(scratch) {}

  // The program's values in a tile whose first tensors are its inputs, as a dense array at least a
  // block long. They are in `destination`, which has room for that, unless an input already is such
  // an array.
  template <typename Tile>  // TileWalker or GivenTile.
  const std::byte* Evaluate(const Tile& tile, std::byte* destination);

  // Only a program's first loops read memory, and its last writes it. Through the others, the next
  // evaluation fetches these bytes, which the caller will want after it.
  void FetchAhead(const std::byte* address, int64_t bytes) {
    if (program_.pass_count_ > 1)
      ahead_[ahead_count_++] = {address, CeilDiv(bytes, 64 * program_.pass_count_)};
  }

  // For a program that computes something from one input, here the dense array `input`. `count` is
  // at most a tile's, and the rules of a Loop apply.
  void EvaluateArray(const std::byte* input, std::byte* destination, int64_t count);

 private:
  using Step = TileProgram::Step;

  // What an input's buffer holds. A broadcast input often shows the same elements to every tile.
  struct Loaded {
    const std::byte* source = nullptr;
    TileSize size{};
  };

  struct Ahead {
    const std::byte* next;
    int64_t lines_per_pass;
  };

  void FetchSome();
  // `load(step)` gives the operand of a kInput.
  void RunSteps(const auto& load, std::byte* destination, int64_t count);
  std::byte* BufferOf(const Step& step) const;
  const std::byte* SourceOf(const Step& step, const auto& tile) const;
  Operand Compute(const Step& step, std::byte* result, int64_t count, bool may_be_uniform);
  Operand Load(const Step& step, const auto& tile, TileSize size);
  const std::byte* Expand(const Step& leaf, const auto& tile, std::byte* destination) const;

  const TileProgram& program_;
  std::span<const std::byte* const> inputs_;
  std::byte* scratch_;
  std::array<Loaded, Program::kMaxInputs> loaded_;
  std::array<Operand, TileProgram::kMaxSteps> values_;
  std::array<Ahead, Program::kMaxInputs + 1> ahead_;
  size_t ahead_count_ = 0;

  // The chain that is being gathered. Until it runs, the value of its last link has no data.
  Chain chain_{};
  std::array<Link, Program::kMaxInstructions> links_;
  size_t link_count_ = 0;
};

}  // namespace opserve::cpu
