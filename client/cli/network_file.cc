#include "client/cli/network_file.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <random>

#include "client/lib/bridge.h"
#include "client/workload/workload.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;
using internal::Throw;

Shape ParseShape(const std::string& text) {
  Shape shape;
  for (const std::string_view size : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back())) {
      Throw(Reason::kInvalidRequest, "--shape takes sizes such as 1,3,224,224, got {:?}", text);
    }
  }
  return shape;
}

// Floats are standard normal. Integers are 0 or 1, which also suits those that are indices.
Operand RandomOperand(const TensorType& type, uint64_t seed) {
  const opserve::TensorType core = internal::ToCore(type);
  internal::Check(ValidateType(core));
  if (IsFloat(core.dtype)) return Init{type, "normal", {{"sigma", 1}}, seed};
  std::mt19937_64 bits(seed);
  std::vector<double> values(core.element_count());
  for (double& value : values) value = static_cast<double>(bits() & 1);
  return Array::FromDoubles(type, values);
}

class InputLoader {
 public:
  InputLoader(const workload::Workload& workload, const NetworkBuilder& network)
      : workload_(workload), declared_(network.inputs()) {}

  Inputs Load(const NetworkFlags& flags, MissingInputs missing) && {
    for (const std::string& assignment : flags.inputs) {
      const auto [name, path] = SplitAssignment("--input", assignment);
      Add(name, workload::LoadAs(path, DTypeOfInput(name)));
    }
    for (const std::string& assignment : flags.shapes) {
      const auto [name, sizes] = SplitAssignment("--shape", assignment);
      AddRandom(name, ParseShape(sizes));
    }
    if (inputs_.empty() && workload_.case_count() > 0) inputs_ = workload_.InputsOf(0);
    for (const NamedType& input : declared_) {
      if (missing == MissingInputs::kRandom && !inputs_.contains(input.name)) {
        AddRandom(input.name, ShapeOfMissing(input));
      }
    }
    return std::move(inputs_);
  }

 private:
  DType DTypeOfInput(const std::string& name) const {
    std::vector<std::string_view> names;
    for (const NamedType& input : declared_) {
      if (input.name == name) return input.type.dtype;
      names.push_back(input.name);
    }
    Throw(Reason::kInvalidRequest, "the network has no input {:?}; it has {}", name, names);
  }

  // The first case's shape, or else the declared one with dynamic sizes of 1.
  Shape ShapeOfMissing(const NamedType& input) const {
    if (workload_.case_count() > 0) {
      const Inputs first_case = workload_.InputsOf(0);
      if (first_case.contains(input.name)) return TypeOf(first_case.at(input.name)).shape;
    }
    if (workload_.Options().vmap) {
      Throw(Reason::kInvalidRequest, "vmap: input {:?} needs a case, --input or --shape",
            input.name);
    }
    Shape shape = input.type.shape;
    std::ranges::replace(shape, kDynamic, 1);
    return shape;
  }

  void AddRandom(const std::string& name, const Shape& shape) {
    Add(name, RandomOperand({DTypeOfInput(name), shape}, /*seed=*/inputs_.size()));
  }

  void Add(const std::string& name, Operand value) {
    if (!inputs_.emplace(name, std::move(value)).second) {
      Throw(Reason::kInvalidRequest, "input {:?} is given twice", name);
    }
  }

  const workload::Workload& workload_;
  const std::vector<NamedType>& declared_;
  Inputs inputs_;
};

}  // namespace

NetworkFile LoadNetworkFile(const NetworkFlags& flags, const std::string& precision,
                            MissingInputs missing) {
  return InContext(flags.path, [&] {
    const workload::Workload workload(flags.path);
    NetworkFile file{.network = workload.Network(), .options = workload.Options()};
    file.inputs = InputLoader(workload, file.network).Load(flags, missing);
    if (!precision.empty()) file.options.precision = precision;
    return file;
  });
}

TensorType TypeOf(const Operand& operand) {
  if (const auto* array = std::get_if<Array>(&operand)) return array->type();
  if (const auto* init = std::get_if<Init>(&operand)) return init->type;
  return std::get<Tensor>(operand).Type();
}

std::pair<std::string, std::string> SplitAssignment(std::string_view flag,
                                                    const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == 0 || equals == std::string::npos) {
    Throw(Reason::kInvalidRequest, "{} takes NAME=VALUE, got {:?}", flag, assignment);
  }
  return {assignment.substr(0, equals), assignment.substr(equals + 1)};
}

}  // namespace opserve::client::cli
