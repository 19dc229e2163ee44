#include "kernels/tuning/conversion.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace opserve::tuning {
namespace {

using enum DType;
using Names = std::vector<std::string>;

// Rounds to nearest even. The compiler's own conversion is a slow call.
uint16_t BFloat16Bits(float finite) {
  const auto bits = std::bit_cast<uint32_t>(finite);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

class Converter {
 public:
  Converter(const Layer& layer, const Scales& scales, std::string prefix, const Allocate& allocate)
      : layer_(layer), scales_(scales), prefix_(std::move(prefix)), allocate_(allocate) {}

  absl::StatusOr<Conversion> To16Bits(DType dtype) && {
    result_.input = Cast(Cast(layer_.input, dtype), kFloat32);
    for (const Product& product : layer_.products) {
      ASSIGN_OR_RETURN(const Tensor narrow, allocate_(product.weights.type().WithDType(dtype)));
      const std::span<const float> weights = product.weights.elements<float>();
      if (dtype == kBFloat16) {
        std::ranges::transform(weights, narrow.elements<uint16_t>().begin(), BFloat16Bits);
      } else {
        std::ranges::transform(weights, narrow.elements<Float16>().begin(),
                               [](float weight) { return static_cast<Float16>(weight); });
      }
      result_.weights.push_back(Cast(Parameter(narrow), kFloat32));
    }
    return std::move(result_);
  }

  absl::StatusOr<Conversion> ToBytes(Format format) && {
    ASSIGN_OR_RETURN(result_.input, layer_.is_convolution ? QuantizedImage() : QuantizedRows());
    for (const Product& product : layer_.products) {
      const std::vector<float> steps = scales_.StepsOf(product, format);
      ASSIGN_OR_RETURN(const Tensor bytes, allocate_(product.weights.type().WithDType(kInt8)));
      int8_t* const codes = bytes.elements<int8_t>().data();
      product.ForEachWeight([&](int64_t i, int64_t output, int64_t channel, float weight) {
        codes[i] =
            static_cast<int8_t>(std::lrint(weight * scales_.factors[channel] / steps[output]));
      });
      ASSIGN_OR_RETURN(const std::string scale, Vector(kFloat32, {steps.begin(), steps.end()}));
      result_.weights.push_back(Op("DequantizeLinear", {Parameter(bytes), scale},
                                   {{"axis", {static_cast<double>(product.output_axis)}}}));
    }
    return std::move(result_);
  }

 private:
  // With the samples' range, so that the step before can quantise as it writes.
  absl::StatusOr<std::string> QuantizedImage() {
    std::vector<double> steps(scales_.is_smoothed ? scales_.factors.size() : 1);
    for (size_t c = 0; c < steps.size(); ++c) steps[c] = scales_.step * scales_.factors[c];
    const auto zero = static_cast<double>(scales_.zero_point);
    ASSIGN_OR_RETURN(const std::string scale, Vector(kFloat32, steps));
    ASSIGN_OR_RETURN(const std::string zero_points,
                     Vector(kUint8, std::vector(steps.size(), zero)));
    ASSIGN_OR_RETURN(const std::string step, Vector(kFloat32, {scales_.step}));
    ASSIGN_OR_RETURN(const std::string zero_point, Vector(kUint8, {zero}));
    const std::string bytes = Op("QuantizeLinear", {layer_.input, scale, zero_points});
    return Op("DequantizeLinear", {bytes, step, zero_point});
  }

  // With each row's own range, since one token's may be a hundred times another's.
  absl::StatusOr<std::string> QuantizedRows() {
    std::string x = layer_.input;
    if (scales_.is_smoothed) {
      std::vector<double> inverses(scales_.factors.size());
      for (size_t c = 0; c < inverses.size(); ++c) inverses[c] = 1.0 / scales_.factors[c];
      ASSIGN_OR_RETURN(const std::string smoothing, Vector(kFloat32, inverses));
      x = Op("Mul", {x, smoothing});
    }
    const Names parts = {NewName(), NewName(), NewName()};
    result_.nodes.push_back({"onnx.DynamicQuantizeLinear", {x}, parts, {{"per_row", {true}}}});
    return Op("Mul", {Op("Sub", {Cast(parts[0], kFloat32), Cast(parts[2], kFloat32)}), parts[1]});
  }

  std::string NewName() { return prefix_ + std::to_string(name_count_++); }

  std::string Op(const std::string& op, Names inputs, Attrs attrs = {}) {
    result_.nodes.push_back({"onnx." + op, std::move(inputs), {NewName()}, std::move(attrs)});
    return result_.nodes.back().outputs[0];
  }

  std::string Cast(const std::string& x, DType dtype) {
    return Op("Cast", {x}, {{"to", {std::string(opserve::NameOf(dtype))}}});
  }

  std::string Parameter(const Tensor& tensor) {
    return result_.parameters.emplace_back(NewName(), tensor).name;
  }

  absl::StatusOr<std::string> Vector(DType dtype, const std::vector<double>& values) {
    ASSIGN_OR_RETURN(const Tensor made, Tensor::FromValues({dtype, {std::ssize(values)}}, values));
    ASSIGN_OR_RETURN(const Tensor kept, allocate_(made.type()));
    std::copy_n(made.data(), made.type().byte_size(), kept.data());
    return Parameter(kept);
  }

  const Layer& layer_;
  const Scales& scales_;
  const std::string prefix_;
  const Allocate& allocate_;
  int name_count_ = 0;
  Conversion result_;
};

}  // namespace

absl::StatusOr<Conversion> Conversion::Of(const Layer& layer, const Scales& scales, Format format,
                                          const std::string& prefix, const Allocate& allocate) {
  Converter converter(layer, scales, prefix, allocate);
  if (format >= Format::kInt8) return std::move(converter).ToBytes(format);
  return std::move(converter).To16Bits(format == Format::kFloat16 ? kFloat16 : kBFloat16);
}

void Conversion::ApplyTo(NetworkSpec& spec, const Layer& layer) const {
  spec.parameters.insert(spec.parameters.end(), parameters.begin(), parameters.end());
  spec.nodes.insert(spec.nodes.end(), nodes.begin(), nodes.end());
  for (size_t i = 0; i < weights.size(); ++i) {
    Names& inputs = spec.nodes[layer.products[i].node].inputs;
    inputs[0] = input;
    inputs[1] = weights[i];
  }
}

}  // namespace opserve::tuning
