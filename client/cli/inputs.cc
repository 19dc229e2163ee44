#include "client/cli/inputs.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <random>

#include "client/lib/bridge.h"
#include "client/picture/decode.h"
#include "client/workload/workload.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;
using internal::Throw;

// The input's name, and the value. Either may hold "=" itself.
std::pair<std::string, std::string> SplitName(std::string_view flag, const std::string& argument,
                                              const std::vector<std::string>& names) {
  for (size_t end = argument.size(); end-- > 0;) {
    if (argument[end] == '=' && std::ranges::count(names, argument.substr(0, end)) > 0) {
      return {argument.substr(0, end), argument.substr(end + 1)};
    }
  }
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    Throw(Reason::kInvalidRequest, "the network has no input {:?}; it has {}",
          argument.substr(0, equals), names);
  }
  if (names.size() != 1) {
    Throw(Reason::kInvalidRequest, "{} {} needs NAME= before it, as the network has the inputs {}",
          flag, argument, names);
  }
  return {names.front(), argument};
}

std::map<std::string, std::string> ByInput(std::string_view flag,
                                           const std::vector<std::string>& arguments,
                                           const std::vector<NamedType>& declared) {
  std::vector<std::string> names(declared.size());
  std::ranges::transform(declared, names.begin(), &NamedType::name);
  std::map<std::string, std::string> values;
  for (const std::string& argument : arguments) {
    const auto [entry, is_new] = values.insert(SplitName(flag, argument, names));
    if (!is_new) Throw(Reason::kInvalidRequest, "input {:?} is given twice", entry->first);
  }
  return values;
}

Shape ParseShape(const std::string& text) {
  Shape shape;
  for (const std::string_view size : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 0) {
      Throw(Reason::kInvalidRequest, "--shape takes sizes such as 1,3,224,224, got {:?}", text);
    }
  }
  return shape;
}

std::optional<Array> LoadPicture(const std::string& path, const TensorType& type,
                                 const picture::Normalization& normalization) {
  return InContext(path, [&]() -> std::optional<Array> {
    const std::optional<picture::Picture> picture = picture::ReadPicture(path);
    if (!picture) return std::nullopt;
    return ToArray(*picture, type, normalization);
  });
}

}  // namespace

Inputs LoadInputs(const InputFlags& flags, const std::vector<NamedType>& declared) {
  const auto files = ByInput("--input", flags.files, declared);
  const auto shapes = ByInput("--shape", flags.shapes, declared);
  Inputs inputs;
  bool has_picture = false;
  for (auto [name, type] : declared) {
    if (shapes.contains(name)) type.shape = ParseShape(shapes.at(name));
    if (!files.contains(name)) {
      if (shapes.contains(name)) inputs.emplace(name, RandomOperand(type, /*seed=*/inputs.size()));
    } else if (const auto picture = LoadPicture(files.at(name), type, flags.normalization)) {
      inputs.emplace(name, *picture);
      has_picture = true;
    } else if (shapes.contains(name)) {
      Throw(Reason::kInvalidRequest, "input {:?} is given twice, by --input and by --shape", name);
    } else {
      inputs.emplace(name, workload::LoadAs(files.at(name), type.dtype));
    }
  }
  if (!has_picture && !flags.normalization.empty()) {
    Throw(Reason::kInvalidRequest, "--mean and --std are for pictures, and no --input is one");
  }
  return inputs;
}

Operand RandomOperand(const TensorType& type, uint64_t seed) {
  const opserve::TensorType core = internal::ToCore(type);
  internal::Check(ValidateType(core));
  if (IsFloat(core.dtype)) return Init{type, "normal", {{"sigma", 1}}, seed};
  std::mt19937_64 bits(seed);
  std::vector<double> values(core.element_count());
  for (double& value : values) value = static_cast<double>(bits() & 1);
  return Array::FromDoubles(type, values);
}

}  // namespace opserve::client::cli
