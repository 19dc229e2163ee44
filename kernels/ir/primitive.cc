#include "kernels/ir/primitive.h"

#include <absl/strings/escaping.h>

namespace opserve {
namespace {

// Constants up to this size are told apart by their contents, so that equal literals merge.
constexpr int64_t kMaxLiteralBytes = 512;

std::string Suffix(const Epilogue& epilogue) {
  static constexpr std::array kActivations = {"", "+Relu", "+Relu6", "+HardSwish"};
  return fmt::format("{}{}{}", epilogue.bias ? "+Bias" : "", epilogue.residual ? "+Add" : "",
                     kActivations[static_cast<size_t>(epilogue.activation)]);
}

std::string Text(const Window& w) {
  return fmt::format("{}{}{}{}{}", w.size, w.stride, w.dilation, w.pad_before, w.pad_after);
}

std::string Text(const Tensor& tensor) {
  const int64_t bytes = tensor.type().byte_size();
  if (bytes > kMaxLiteralBytes) {
    return fmt::format("{}@{}#{}", tensor.type(), fmt::ptr(&tensor.device()),
                       tensor.buffer()->id());
  }
  const std::string_view contents(reinterpret_cast<const char*>(tensor.data()), bytes);
  return fmt::format("{}={}", tensor.type(), absl::BytesToHexString(contents));
}

}  // namespace

Epilogue* EpilogueOf(Primitive& primitive) {
  return std::visit(
      [](auto& alternative) -> Epilogue* {
        if constexpr (requires { alternative.epilogue; }) return &alternative.epilogue;
        return nullptr;
      },
      primitive);
}

const Epilogue* EpilogueOf(const Primitive& primitive) {
  return EpilogueOf(const_cast<Primitive&>(primitive));
}

std::string NameOf(const Primitive& primitive) {
  using namespace prim;
  using Name = std::string;
  return std::visit(
      Overloaded{[](const Input&) -> Name { return "Input"; },
                 [](const Constant&) -> Name { return "Constant"; },
                 [](const Reshape&) -> Name { return "Reshape"; },
                 [](const Broadcast&) -> Name { return "Broadcast"; },
                 [](const Transpose&) -> Name { return "Transpose"; },
                 [](const Slice&) -> Name { return "Slice"; },
                 [](const Map& map) -> Name {
                   const std::vector<std::string_view> names = map.program.OperationNames();
                   return names.empty() ? "Copy" : fmt::to_string(fmt::join(names, "+"));
                 },
                 [](const Reduce& reduce) -> Name {
                   static constexpr std::array kNames = {"ReduceSum", "ReduceMean", "ReduceProd",
                                                         "ReduceMin", "ReduceMax"};
                   std::vector<std::string_view> names = reduce.producer.OperationNames();
                   names.emplace_back(kNames[static_cast<size_t>(reduce.reduction)]);
                   return fmt::to_string(fmt::join(names, "+"));
                 },
                 [](const Conv& conv) { return "Conv" + Suffix(conv.epilogue); },
                 [](const DeformConv& conv) { return "DeformConv" + Suffix(conv.epilogue); },
                 [](const MatMul& product) { return "MatMul" + Suffix(product.epilogue); },
                 [](const Pool& pool) -> Name {
                   return pool.pooling == Pooling::kMax ? "MaxPool" : "AvgPool";
                 },
                 [](const Pad&) -> Name { return "Pad"; },
                 [](const Concat&) -> Name { return "Concat"; },
                 [](const Gather&) -> Name { return "Gather"; },
                 [](const Scatter&) -> Name { return "Scatter"; },
                 [](const CumSum&) -> Name { return "CumSum"; },
                 [](const TopK&) -> Name { return "TopK"; },
                 [](const Suppress&) -> Name { return "Suppress"; },
                 [](const Custom& custom) { return custom.name; }},
      primitive);
}

std::string Signature(const Primitive& primitive) {
  using namespace prim;
  const std::string attributes = std::visit(
      Overloaded{
          [](const Input& p) { return fmt::to_string(p.index); },
          [](const Constant& p) { return Text(p.tensor); },
          [](const Reshape&) { return std::string(); },
          [](const Broadcast&) { return std::string(); },
          [](const Transpose& p) { return fmt::to_string(p.permutation); },
          [](const Slice& p) { return fmt::format("{},{}", p.axis, p.start); },
          [](const Map& p) { return format_as(p.program); },
          [](const Reduce& p) { return fmt::format("{}{}{}", p.axes, p.domain, p.producer); },
          [](const Conv& p) { return fmt::format("{}{}", Text(p.window), p.groups); },
          [](const DeformConv& p) {
            return fmt::format("{}{},{}", Text(p.window), p.groups, p.offset_groups);
          },
          [](const MatMul&) { return std::string(); },
          [](const Pool& p) {
            return fmt::format("{}{}{}", fmt::underlying(p.pooling), Text(p.window), p.divisor);
          },
          [](const Pad& p) { return fmt::format("{}{}{}", p.before, p.after, p.between); },
          [](const Concat& p) { return fmt::to_string(p.axis); },
          [](const Gather& p) { return fmt::to_string(p.axis); },
          [](const Scatter& p) {
            return p.reduction ? fmt::to_string(fmt::underlying(*p.reduction)) : "";
          },
          [](const CumSum& p) { return fmt::to_string(p.axis); },
          [](const TopK& p) { return fmt::to_string(p.largest); },
          [](const Suppress&) { return std::string(); },
          [](const Custom& p) { return p.attributes; }},
      primitive);
  return fmt::format("{}<{}>", NameOf(primitive), attributes);
}

}  // namespace opserve
