#include "kernels/cpu/program/evaluator.h"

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
double CostOf(const Instruction& instruction, bool is_vectorized) {
  const scalar::Cost cost = TraitsOf(instruction.opcode).cost;
  if (cost == scalar::Cost::kCheap) return instruction.opcode == Opcode::kConstant ? 0 : 0.07;
  if (is_vectorized) return cost == scalar::Cost::kDivision ? 0.07 : 0.6;
  return instruction.dtype == DType::kFloat64 ? 6 : 3;
}

bool IsLeaf(Opcode opcode) { return OperandCount(opcode) == 0; }

// Whether a function of bytes gives 0 or 1, if that is what its operands are.
bool KeepsMasks(Opcode opcode) {
  using enum Opcode;
  return opcode == kMul || opcode == kMaximum || opcode == kMinimum || opcode == kBitAnd ||
         opcode == kBitOr || opcode == kBitXor;
}

// Bools take no arithmetic, so logic is done in uint8, between casts that change no byte.
Program WithoutIdleCasts(const Program& program) {
  using enum Opcode;
  Program kept;
  absl::InlinedVector<int, Program::kMaxInstructions> numbers;
  absl::InlinedVector<bool, Program::kMaxInstructions> is_mask;  // A byte that is 0 or 1.
  for (const Instruction& instruction : program.instructions) {
    const auto& [opcode, dtype, a, b, c, constant] = instruction;
    const bool is_byte = dtype == DType::kBool || dtype == DType::kUint8;
    const bool is_idle = is_byte && opcode == kCast && is_mask[a];
    const bool compares = opcode == kEqual || opcode == kLess || opcode == kLessEqual;
    if (!is_idle) kept.instructions.push_back(instruction.Renumbered(numbers));
    numbers.push_back(is_idle ? numbers[a] : static_cast<int>(kept.instructions.size()) - 1);
    is_mask.push_back(dtype == DType::kBool || is_idle ||
                      (is_byte && (compares || (KeepsMasks(opcode) && is_mask[a] && is_mask[b]))));
  }
  return kept;
}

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

TileProgram::TileProgram(const Program& given, TileSize tile)
    : buffer_bytes_(RoundUp(RoundUp(tile.count(), kBlock) * WidestElement(given), 64)) {
  const Program program = WithoutIdleCasts(given);
  CHECK_LE(program.instructions.size(), kMaxSteps);
  steps_.reserve(program.instructions.size());
  constants_.reserve(
      std::ranges::count(program.instructions, Opcode::kConstant, &Instruction::opcode));
  for (const Instruction& instruction : program.instructions) {
    const auto& [opcode, dtype, a, b, c, constant] = instruction;
    const int operands = OperandCount(opcode);
    Step step{opcode, a, operands > 1 ? b : a, operands > 2 ? c : a, ByteSize(dtype), dtype};
    if (!IsLeaf(opcode)) step.link = Link::OperationOf(instruction, program.instructions[a].dtype);
    if (IsLeaf(opcode)) {
      step.copy = TileCopyFor(step.element_bytes);
    } else if (opcode == Opcode::kCast) {
      step.function.loop = CastLoopFor(program.instructions[a].dtype, dtype);
    } else {
      CHECK(TraitsOf(opcode).Takes(dtype)) << NameOf(opcode) << " on " << NameOf(dtype);
      step.function = FunctionLoopFor(opcode, dtype);
    }
    if (opcode == Opcode::kConstant) {
      step.a = static_cast<int>(constants_.size());
      constants_.emplace_back(constant, dtype);
    }
    steps_.push_back(step);
    tile_cost_ +=
        CostOf(instruction, step.function.is_vectorized) * static_cast<double>(tile.count());
  }
  FindChains();
  AssignBuffers();
  for (const Step& step : steps_) pass_count_ += !IsLeaf(step.opcode) && !step.chains;
}

void TileProgram::FindChains() {
  std::array<int, kMaxSteps> users{};
  for (const Step& step : steps_) {
    if (IsLeaf(step.opcode)) continue;
    ++users[step.a];
    if (step.b != step.a) ++users[step.b];
    if (step.c != step.a && step.c != step.b) ++users[step.c];
  }
  int previous = -1;
  for (int i = 0; i < std::ssize(steps_); ++i) {
    if (IsLeaf(steps_[i].opcode)) continue;
    if (steps_[i].a == previous ||
        (steps_[i].b == previous && steps_[i].opcode != Opcode::kSelect)) {
      steps_[previous].chains = users[previous] == 1 && steps_[previous].link && steps_[i].link;
    }
    previous = i;
  }
}

// Results reuse the buffers of dead results, to stay in L1. Inputs keep theirs from tile to tile.
void TileProgram::AssignBuffers() {
  const int last = static_cast<int>(steps_.size()) - 1;
  std::array<int, kMaxSteps> last_use{};
  for (int i = last, chain_end = last; i >= 0; --i) {
    const Step& step = steps_[i];
    if (IsLeaf(step.opcode)) continue;
    if (!step.chains) chain_end = i;  // A chain reads all its operands at its end.
    for (const int operand : {step.a, step.b, step.c}) {
      last_use[operand] = std::max(last_use[operand], chain_end);
    }
  }
  absl::InlinedVector<int, kMaxSteps> unused;
  for (int i = 0; i < last; ++i) {
    Step& step = steps_[i];
    if (step.opcode == Opcode::kInput) step.buffer = buffer_count_++;
    if (IsLeaf(step.opcode)) continue;
    if (unused.empty()) unused.push_back(buffer_count_++);
    step.buffer = unused.back();
    unused.pop_back();
    for (int earlier = 0; earlier < i; ++earlier) {
      if (last_use[earlier] == i && !IsLeaf(steps_[earlier].opcode)) {
        unused.push_back(steps_[earlier].buffer);
      }
    }
  }
}

void Evaluator::RunSteps(const auto& load, std::byte* destination, int64_t count) {
  const Step& last = program_.steps_.back();
  Operand* value = values_.data();
  for (const Step* step = program_.steps_.data(); step != &last; ++step, ++value) {
    if (step->opcode == Opcode::kInput) {
      *value = load(*step);
    } else if (step->opcode == Opcode::kConstant) {
      *value = program_.constants_[step->a].operand();
    } else {
      *value = Compute(*step, BufferOf(*step), count, /*may_be_uniform=*/true);
    }
  }
  Compute(last, destination, count, /*may_be_uniform=*/false);
  ahead_count_ = 0;
}

void Evaluator::FetchSome() {
  for (auto& [next, lines] : std::span(ahead_).first(ahead_count_)) {
    for (int64_t i = 0; i < lines; ++i, next += 64) __builtin_prefetch(next, 0, 2);
  }
}

template <typename Tile>
const std::byte* Evaluator::Evaluate(const Tile& tile, std::byte* destination) {
  const Step& last = program_.steps_.back();
  if (IsLeaf(last.opcode)) return Expand(last, tile, destination);
  const TileSize size = tile.size();
  RunSteps([&](const Step& step) { return Load(step, tile, size); }, destination,
           std::max(size.count(), kBlock));
  return destination;
}

void Evaluator::EvaluateArray(const std::byte* input, std::byte* destination, int64_t count) {
  RunSteps([&](const Step&) { return Operand{input}; }, destination, count);
}

Operand Evaluator::Compute(const Step& step, std::byte* result, int64_t count,
                           bool may_be_uniform) {
  if (!step.chains) FetchSome();
  const Operand a = values_[step.a], b = values_[step.b];
  const bool is_uniform = a.is_uniform() && b.is_uniform() && values_[step.c].is_uniform();
  const bool selects = step.opcode == Opcode::kSelect;
  if (link_count_ == 0 && (!step.chains || is_uniform || (selects && a.is_uniform()))) {
    if (is_uniform && may_be_uniform) count = kBlock;
    if (step.function.ternary != nullptr) {
      step.function.ternary(a, b, values_[step.c], result, count);
    } else {
      step.function.loop(a, b, result, count);
    }
    return {result, is_uniform ? 0 : 1};
  }

  const bool runs_through_b = link_count_ == 0 ? a.is_uniform() : a.data != nullptr;
  if (link_count_ == 0) {
    chain_.first = runs_through_b ? b.data : a.data;
    chain_.first_dtype = program_.steps_[step.a].dtype;
  }
  const Link::Operation operation = step.link.value();
  links_[link_count_++] = selects ? Link(b, values_[step.c])
                          : step.a == step.b
                              ? Link(operation)
                              : Link(operation, runs_through_b ? a : b, runs_through_b);
  if (step.chains) return {nullptr};
  chain_.links = {links_.data(), std::exchange(link_count_, 0)};
  chain_.result_dtype = step.dtype;
  program_.chain_loop_(chain_, result, count);
  return {result};
}

std::byte* Evaluator::BufferOf(const Step& step) const {
  return scratch_ + step.buffer * program_.buffer_bytes_;
}

const std::byte* Evaluator::SourceOf(const Step& step, const auto& tile) const {
  return inputs_[step.a] + tile.offset(step.a) * step.element_bytes;
}

Operand Evaluator::Load(const Step& step, const auto& tile, TileSize size) {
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
  return {BufferOf(step), is_uniform ? 0 : 1};
}

const std::byte* Evaluator::Expand(const Step& leaf, const auto& tile,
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

template const std::byte* Evaluator::Evaluate(const TileWalker&, std::byte*);
template const std::byte* Evaluator::Evaluate(const GivenTile&, std::byte*);

}  // namespace opserve::cpu
