#include "kernels/cuda/attention/prepare.h"

#include "kernels/cuda/attention/kernels.h"
#include "kernels/cuda/error.h"
#include "kernels/cuda/program/assemble.h"
#include "kernels/cuda/program/source.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/nan_guard.h"

namespace opserve::cuda {
namespace {

using composites::Attention;
using Arithmetic = AttentionArgs::Arithmetic;

// A block takes all the keys of its queries. So with few queries, as in decoding, separate products
// spread many keys better over the GPU, and their scores are few.
constexpr int64_t kFewQueries = 16, kMaxKeysOfFewQueries = 256;
// Each block of a wider result computes the scores again.
constexpr int64_t kMaxWidth = int64_t{4} * AttentionArgs::kColumns;
constexpr int64_t kMaxDepth = 1024;

absl::Status Decline(std::string_view why) {
  return Error(Reason::kUnsupported, "attention is not fused, since {}", why);
}

Arithmetic ArithmeticOf(const KernelRequest& request) {
  switch (request.output.dtype) {
    case DType::kFloat16: return Arithmetic::kFloat16;
    case DType::kBFloat16: return Arithmetic::kBFloat16;
    default: return request.allow_tf32 ? Arithmetic::kTf32 : Arithmetic::kFloat32;
  }
}

// All of them in turn, with their operands numbered on. Nothing if that is too long for a Program.
std::optional<Program> Joined(std::span<const Attention::Adjustment> adjustments, DType dtype) {
  Program joined = Program::Copy(dtype, dtype);
  int last_input = 0, result = 0;
  for (const Attention::Adjustment& adjustment : adjustments) {
    std::vector<int> numbers;
    for (const Instruction& original : adjustment.program.instructions) {
      Instruction instruction = original.Renumbered(numbers);
      if (instruction.opcode == Opcode::kInput) {
        if (instruction.a == 0) {
          numbers.push_back(result);
          continue;
        }
        instruction.a += last_input;
      }
      numbers.push_back(static_cast<int>(joined.instructions.size()));
      joined.instructions.push_back(instruction);
    }
    result = numbers.back();
    last_input += adjustment.operand_count();
  }
  if (last_input >= Program::kMaxInputs || joined.instructions.size() > Program::kMaxInstructions)
    return std::nullopt;
  return joined;
}

Dims WithoutLast(const Dims& all, int count) { return {all.begin(), all.end() - count}; }

// Over all axes of `sizes`, which are the first of the tensor's or those that they broadcast to.
absl::StatusOr<Walk> AddWalk(const Dims& sizes, const Layout& tensor, Code& code) {
  const std::optional<Walk> walk =
      code.walks.Add(sizes, tensor.BroadcastStrides(), Iota(std::ssize(sizes)));
  if (!walk) return Decline("its tensors have too many axes");
  return *walk;
}

absl::StatusOr<AttentionArgs::Matrices> MatricesOf(const Layout& tensor, const Dims& heads,
                                                   Code& code) {
  ASSIGN_OR_RETURN(const Walk walk, AddWalk(heads, tensor, code));
  return AttentionArgs::Matrices{nullptr, walk, static_cast<uint32_t>(tensor.strides.end()[-2]),
                                 static_cast<uint32_t>(tensor.strides.back())};
}

absl::Status AssembleAdjustments(const Attention& attention, const Program& program,
                                 const KernelRequest& request, AttentionArgs& args) {
  const std::span<const Layout> operands =
      std::span(request.inputs).subspan(Attention::kFirstOperand);
  // Each operand has its own shape of the rows, so the walks follow.
  std::vector<Layout> scalars = {Layout::RowMajor({request.output.dtype, {}})};
  for (const Layout& operand : operands) scalars.push_back(Layout::RowMajor({operand.dtype, {}}));
  ASSIGN_OR_RETURN(args.code, Assemble(Machine::kFloat, program, scalars, {}, {}));
  for (int input = 1; const Attention::Adjustment& adjustment : attention.of_scores) {
    for (int i = 0; i < adjustment.operand_count(); ++i, ++input) {
      Layout operand = operands[input - 1];  // One that was a bias is a vector.
      const size_t missing = adjustment.shape.size() - operand.shape.size();
      operand.shape.insert(operand.shape.begin(), missing, 1);
      operand.strides.insert(operand.strides.begin(), missing, 0);
      ASSIGN_OR_RETURN(args.code.inputs[input].walk,
                       AddWalk(WithoutLast(adjustment.shape, 1), operand, args.code));
      args.key_strides[input] = operand.BroadcastStrides().back();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<AttentionArgs> Describe(const Attention& attention, const Program& program,
                                       const KernelRequest& request) {
  const Layout &query = request.inputs[Attention::kQuery], &key = request.inputs[Attention::kKey],
               &output = request.output;
  if (query.dim(-2) != output.dim(-2)) return Decline("its two products have different rows");
  if (query.dim(-2) < kFewQueries && key.dim(-1) > kMaxKeysOfFewQueries)
    return Decline("it has few queries");
  if (query.dim(-1) > kMaxDepth || output.dim(-1) > kMaxWidth)
    return Decline("its heads are too large");

  const Dims heads = WithoutLast(output.shape, 2);
  Dims heads_of_scores = WithoutLast(query.shape, 2);
  for (int axis = 0; axis < std::ssize(heads_of_scores); ++axis) {
    heads_of_scores[axis] = std::max(query.dim(axis), key.dim(axis));
  }
  AttentionArgs args{
      .heads = static_cast<uint32_t>(Product(heads)),
      .queries = static_cast<uint32_t>(query.dim(-2)),
      .keys = static_cast<uint32_t>(key.dim(-1)),
      .depth = static_cast<uint32_t>(query.dim(-1)),
      .width = static_cast<uint32_t>(output.dim(-1)),
      .depth_words = static_cast<int>(
          RoundUp(CeilDiv(query.dim(-1) * ByteSize(query.dtype), 4), AttentionArgs::kGroupWords)),
      .query_blocks = Divisor(CeilDiv(query.dim(-2), AttentionArgs::kQueries)),
      .arithmetic = ArithmeticOf(request),
      .zeroes_nan = !attention.of_weights.empty()};
  RETURN_IF_ERROR(AssembleAdjustments(attention, program, request, args));
  ASSIGN_OR_RETURN(args.query, MatricesOf(query, heads_of_scores, args.code));
  ASSIGN_OR_RETURN(args.key, MatricesOf(key, heads_of_scores, args.code));
  const auto rounded = [&](double scale) {
    return std::bit_cast<float>(
        static_cast<uint32_t>(LaneBits(Machine::kFloat, query.dtype, scale)));
  };
  args.query.scale = rounded(attention.query_scale);
  args.key.scale = rounded(attention.key_scale);
  std::swap(args.key.row_stride, args.key.column_stride);
  ASSIGN_OR_RETURN(args.value, MatricesOf(request.inputs[Attention::kValue], heads, args.code));
  ASSIGN_OR_RETURN(args.output, MatricesOf(output, heads, args.code));
  if (!FitsSharedMemory(args)) return Decline("its heads are too large");
  return args;
}

// No size is in the source, so one kernel serves every length.
Specialization Specialize(const KernelRequest& request, const Program& program,
                          const AttentionArgs& args) {
  constexpr int64_t kQueries = 19, kKeys = 75, kDepth = 24;
  const auto matrix = [](DType dtype, int64_t rows, int64_t columns) {
    return Layout::RowMajor({dtype, {rows, columns}});
  };
  const DType dtype = request.output.dtype;
  const Attention attention{.of_scores = {{{kQueries, kKeys}, program}},
                            .weights_shape = {kQueries, kKeys}};
  KernelRequest sample{.primitive = attention.ToComposite({}),
                       .inputs = {matrix(dtype, kQueries, kDepth), matrix(dtype, kDepth, kKeys),
                                  matrix(dtype, kKeys, kDepth)},
                       .output = matrix(dtype, kQueries, kDepth),
                       .allow_tf32 = request.allow_tf32};
  for (const Layout& operand : std::span(request.inputs).subspan(Attention::kFirstOperand)) {
    sample.inputs.push_back(matrix(operand.dtype, kQueries, kKeys));
  }
  const std::string units = args.arithmetic == Arithmetic::kFloat32
                                ? "FloatUnits"
                                : fmt::format("TensorCores<{}>", DeviceTypeOf(dtype));
  return {KernelSource("attention/body.h", "AttentionArgs", Code::kThreads,
                       fmt::format("Attend<{}, Evaluator>", units),
                       EvaluatorSource(program, args.code, /*has_whole_vectors=*/false)),
          sample};
}

}  // namespace

SpecializableOr PrepareAttention(const KernelRequest& request) {
  const Attention attention = Attention::Of(request.primitive).value();
  const auto is_guard = [](const Attention::Adjustment& each) { return IsNanGuard(each.program); };
  if (!std::ranges::all_of(attention.of_weights, is_guard))
    return Decline("its weights are scaled");
  const std::optional<Program> program = Joined(attention.of_scores, request.output.dtype);
  if (!program) return Decline("its scores take too many steps");
  ASSIGN_OR_RETURN(const AttentionArgs prepared, Describe(attention, *program, request));

  const auto run = [prepared](const KernelArgs& args, CudaStream& stream, cudaKernel_t generated) {
    AttentionArgs launch = prepared;
    Bind(args.inputs.subspan(Attention::kFirstOperand - 1), launch.code);  // Input 0 is not read.
    launch.query.data = args.inputs[Attention::kQuery];
    launch.key.data = args.inputs[Attention::kKey];
    launch.value.data = args.inputs[Attention::kValue];
    launch.output.data = args.output;
    return ToStatus(LaunchAttention(launch, stream.handle(), generated), "launching attention");
  };
  const char* name = prepared.arithmetic == Arithmetic::kFloat32 ? "attention"
                     : prepared.arithmetic == Arithmetic::kTf32  ? "tensor-core attention TF32"
                                                                 : "tensor-core attention";
  return Specializable{
      KernelSpec::AsOffered(name, request), run, Product(attention.weights_shape),
      [&request, program = *program, prepared] { return Specialize(request, program, prepared); }};
}

}  // namespace opserve::cuda
