#include "kernels/cpu/evaluator.h"

#include <absl/log/check.h>

#include <algorithm>
#include <utility>

namespace opserve::cpu {
namespace {

// A typical program has four or five tiles alive at once.
constexpr int64_t kTileBytes = 4 << 10;

int64_t WidestElement(const Program& program) {
  int64_t bytes = 1;
  for (const Instruction& instruction : program.instructions) {
    bytes = std::max(bytes, ByteSize(instruction.dtype));
  }
  return bytes;
}

// In nanoseconds per element, roughly.
double CostOf(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (opcode >= Opcode::kExp && opcode <= Opcode::kGelu) {
    return instruction.dtype == DType::kFloat64 ? 6 : 0.6;
  }
  if (opcode == Opcode::kPow || (opcode == Opcode::kDiv && !IsFloat(instruction.dtype))) return 3;
  return opcode == Opcode::kConstant ? 0 : 0.07;
}

bool IsLeaf(Opcode opcode) { return OperandCount(opcode) == 0; }

bool IsWholeArray(TileStrides strides, TileSize size) {
  return strides.is_dense(size) && size.count() >= kBlock;
}

}  // namespace

UniformBlock::UniformBlock(double value, DType dtype) {
  std::array<double, kBlock> values;
  values.fill(value);
  const Operand source{reinterpret_cast<const std::byte*>(values.data())};
  CastLoopFor(DType::kFloat64, dtype)(source, source, bytes_.data(), kBlock);
}

int64_t TileProgram::Capacity(const Program& program) {
  return kTileBytes / WidestElement(program);
}

TileProgram::TileProgram(const Program& program, TileSize tile)
    : buffer_bytes_(RoundUp(RoundUp(tile.count(), kBlock) * WidestElement(program), 64)) {
  CHECK_LE(program.instructions.size(), Program::kMaxInstructions + size_t{1});
  for (const Instruction& instruction : program.instructions) {
    const auto& [opcode, dtype, a, b, constant] = instruction;
    Step step{opcode, a, OperandCount(opcode) == 2 ? b : a, ByteSize(dtype)};
    if (IsLeaf(opcode)) {
      step.copy = TileCopyFor(step.element_bytes);
    } else {
      step.loop = opcode == Opcode::kCast ? CastLoopFor(program.instructions[a].dtype, dtype)
                                          : LoopFor(opcode, dtype);
      CHECK(step.loop != nullptr) << NameOf(opcode) << " on " << NameOf(dtype);
    }
    if (opcode == Opcode::kConstant) {
      step.a = static_cast<int>(constants_.size());
      constants_.emplace_back(constant, dtype);
    }
    steps_.push_back(step);
    tile_cost_ += CostOf(instruction) * static_cast<double>(tile.count());
  }
  AssignBuffers();
}

// Results reuse the buffers of dead results, to stay in L1. Inputs keep theirs from tile to tile.
void TileProgram::AssignBuffers() {
  const int last = static_cast<int>(steps_.size()) - 1;
  std::vector<int> last_use(steps_.size());
  for (int i = 0; i <= last; ++i) {
    if (!IsLeaf(steps_[i].opcode)) last_use[steps_[i].a] = last_use[steps_[i].b] = i;
  }
  std::vector<int> unused;
  for (int i = 0; i < last; ++i) {
    Step& step = steps_[i];
    if (step.opcode == Opcode::kInput) step.buffer = buffer_count_++;
    if (IsLeaf(step.opcode)) continue;
    if (unused.empty()) unused.push_back(buffer_count_++);
    step.buffer = unused.back();
    unused.pop_back();
    for (const int operand : {step.a, step.b}) {
      if (IsLeaf(steps_[operand].opcode) || last_use[operand] != i) continue;
      unused.push_back(steps_[operand].buffer);
      last_use[operand] = 0;
    }
  }
}

const std::byte* Evaluator::Evaluate(const TileWalker& tile, std::byte* destination) {
  const Step& last = program_.steps_.back();
  if (IsLeaf(last.opcode)) return Expand(last, tile, destination);

  const TileSize size = tile.size();
  const int64_t count = std::max(size.count(), kBlock);
  Operand* value = values_.data();
  for (const Step* step = program_.steps_.data(); step != &last; ++step, ++value) {
    if (step->opcode == Opcode::kInput) {
      *value = Load(*step, tile, size);
    } else if (step->opcode == Opcode::kConstant) {
      *value = program_.constants_[step->a].operand();
    } else {
      const Operand a = values_[step->a], b = values_[step->b];
      const bool is_uniform = a.is_uniform && b.is_uniform;
      step->loop(a, b, BufferOf(*step), is_uniform ? kBlock : count);
      *value = {BufferOf(*step), is_uniform};
    }
  }
  last.loop(values_[last.a], values_[last.b], destination, count);
  return destination;
}

std::byte* Evaluator::BufferOf(const Step& step) const {
  return scratch_ + step.buffer * program_.buffer_bytes_;
}

const std::byte* Evaluator::SourceOf(const Step& step, const TileWalker& tile) const {
  return inputs_[step.a] + tile.offset(step.a) * step.element_bytes;
}

Operand Evaluator::Load(const Step& step, const TileWalker& tile, TileSize size) {
  const std::byte* source = SourceOf(step, tile);
  TileStrides strides = tile.strides(step.a);
  if (IsWholeArray(strides, size)) return {source};

  const bool is_uniform = strides.is_uniform(size);
  Loaded& loaded = loaded_[step.a];
  if (loaded.source != source || loaded.size.rows != size.rows ||
      loaded.size.columns != size.columns) {
    loaded = {source, size};
    if (is_uniform) {
      strides = {0, 0};
      size = {1, kBlock};
    }
    step.copy(source, strides, BufferOf(step), TileStrides::Dense(size), size);
  }
  return {BufferOf(step), is_uniform};
}

const std::byte* Evaluator::Expand(const Step& leaf, const TileWalker& tile,
                                   std::byte* destination) const {
  const TileSize size = tile.size();
  const bool is_input = leaf.opcode == Opcode::kInput;
  const std::byte* source =
      is_input ? SourceOf(leaf, tile) : program_.constants_[leaf.a].operand().data;
  const TileStrides strides = is_input ? tile.strides(leaf.a) : TileStrides{0, 0};
  if (IsWholeArray(strides, size)) return source;
  leaf.copy(source, strides, destination, TileStrides::Dense(size), size);
  return destination;
}

}  // namespace opserve::cpu
