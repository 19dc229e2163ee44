#include "server/import/onnx/steps.h"

namespace opserve::onnx_import {
namespace {

constexpr int64_t kMaxBytes = int64_t{64} << 20;
constexpr int64_t kNodeBytes = 512, kNameBytes = 32;

}  // namespace

std::string Steps::NewName(std::string_view step) {
  // Cut at a character's start. Nested steps would otherwise repeat a long name many times over.
  constexpr size_t kLongestSubject = 200;
  size_t length = std::min(subject_.size(), kLongestSubject);
  while (length < subject_.size() && (subject_[length] & 0xC0) == 0x80) ++length;
  return writer_.NewName(fmt::format("{}/{}", std::string_view(subject_).substr(0, length), step));
}

bool Steps::Charge(std::span<const std::string> names) {
  for (const std::string& name : names) bytes_ += kNameBytes + std::ssize(name);
  if (bytes_ <= kMaxBytes) return true;
  writer_.Fail(Error(Reason::kLimitExceeded,
                     "the nodes for its subgraphs and sequences pass the fixed limit of {}",
                     FormatBytes(kMaxBytes)));
  return false;
}

void Steps::Add(OnnxNode node, Attrs attrs) {
  bytes_ += kNodeBytes;
  if (Charge(node.inputs)) writer_.Add(std::move(node), std::move(attrs));
}

std::string Steps::Op(std::string op, NameList inputs, Attrs attrs) {
  if (bytes_ > kMaxBytes) return op;
  std::string output = NewName(op);
  Add({std::move(op), std::move(inputs), {output}}, std::move(attrs));
  return output;
}

// One element fits the shape 1, but not the shape 0. A shape is computed even if nothing reads the
// result, and costs no stage where it follows from other shapes.
void Steps::Require(const std::string& condition, std::string_view what) {
  const std::string check = NewName(fmt::format("requires {}", what));
  Add({"Reshape", {IntVector(0), AsInt64(condition)}, {check}}, {{"allowzero", {1.0}}});
}

std::string Steps::Filled(const TensorType& type, int64_t value) {
  std::string& name = constants_[fmt::format("{}{}", type, value)];
  if (name.empty()) {
    name = writer_.Reals(type, std::vector(type.element_count(), static_cast<double>(value)));
  }
  return name;
}

std::string Steps::AsInt64(const std::string& value) {
  if (writer_.DTypeOf(value) == DType::kInt64) return value;
  return Op("Cast", {value}, {{"to", {double{onnx::TensorProto::INT64}}}});
}

std::string Steps::Reshape(const std::string& value, const std::string& shape) {
  return Op("Reshape", {value, shape}, {{"allowzero", {1.0}}});
}

}  // namespace opserve::onnx_import
