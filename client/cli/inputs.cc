#include "client/cli/inputs.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <random>

#include "client/lib/bridge.h"
#include "client/picture/decode.h"
#include "client/workload/files.h"
#include "client/workload/npz.h"
#include "client/workload/workload.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;
using internal::Throw;

using Names = std::vector<std::string>;

[[noreturn]] void ThrowNoSuchInput(std::string_view name, const Names& names) {
  Throw(Reason::kInvalidRequest, "the network has no input {:?}; it has {}", name, names);
}

[[noreturn]] void ThrowGivenTwice(std::string_view name) {
  Throw(Reason::kInvalidRequest, "input {:?} is given twice", name);
}

// Where the input's name ends, if the argument has one. Both it and the value may hold "=".
std::optional<size_t> EndOfName(const std::string& argument, const Names& names) {
  for (size_t end = argument.size(); end-- > 0;) {
    if (argument[end] == '=' && std::ranges::count(names, argument.substr(0, end)) > 0) return end;
  }
  const size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    ThrowNoSuchInput(argument.substr(0, equals), names);
  }
  return std::nullopt;
}

std::map<std::string, std::string> ByInput(std::string_view flag, const Names& arguments,
                                           const Names& names) {
  const auto is_named = [&](const std::string& each) { return EndOfName(each, names).has_value(); };
  const bool is_in_order = names.size() == 1 || (arguments.size() == names.size() &&
                                                 std::ranges::none_of(arguments, is_named));
  std::map<std::string, std::string> values;
  for (const std::string& argument : arguments) {
    const std::optional<size_t> end = EndOfName(argument, names);
    if (!end && !is_in_order) {
      Throw(Reason::kInvalidRequest,
            "{} {} needs NAME= before it, as the network has the inputs {}; or give one for each, "
            "in that order",
            flag, argument, names);
    }
    const std::string name =
        end ? argument.substr(0, *end) : names[std::min(values.size(), names.size() - 1)];
    if (!values.emplace(name, argument.substr(end ? *end + 1 : 0)).second) ThrowGivenTwice(name);
  }
  return values;
}

// Takes the archives out of `arguments`. numpy.savez calls arrays that it gets in order arr_0,
// arr_1 and so on.
std::map<std::string, Array> TakeArchives(Names& arguments, const Names& names) {
  std::map<std::string, std::string> input_of;
  for (size_t i = 0; i < names.size(); ++i) input_of[fmt::format("arr_{}", i)] = names[i];
  for (const std::string& name : names) input_of[name] = name;
  std::map<std::string, Array> arrays;
  std::erase_if(arguments, [&](const std::string& path) {
    if (!absl::EndsWithIgnoreCase(path, ".npz")) return false;
    if (EndOfName(path, names)) {
      Throw(Reason::kInvalidRequest,
            "--input {}: an archive has its own names, so drop NAME=", path);
    }
    InContext(path, [&] {
      for (const auto& [name, array] : workload::ParseNpz(workload::ReadFile(path))) {
        if (!input_of.contains(name)) ThrowNoSuchInput(name, names);
        if (!arrays.emplace(input_of.at(name), array).second) ThrowGivenTwice(input_of.at(name));
      }
    });
    return true;
  });
  return arrays;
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
  Names names(declared.size()), arguments = flags.files;
  std::ranges::transform(declared, names.begin(), &NamedType::name);
  const auto archived = TakeArchives(arguments, names);
  const auto files = ByInput("--input", arguments, names);
  const auto shapes = ByInput("--shape", flags.shapes, names);
  Inputs inputs;
  bool has_picture = false;
  for (auto [name, type] : declared) {
    if (shapes.contains(name)) type.shape = ParseShape(shapes.at(name));
    if (archived.contains(name)) {
      if (files.contains(name) || shapes.contains(name)) ThrowGivenTwice(name);
      inputs.emplace(name, workload::FromStored(archived.at(name), type.dtype));
    } else if (!files.contains(name)) {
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

std::vector<InputFlags> SplitSamples(const InputFlags& flags,
                                     const std::vector<NamedType>& declared) {
  Names names(declared.size());
  std::ranges::transform(declared, names.begin(), &NamedType::name);
  std::vector<InputFlags> samples;
  std::map<std::string, size_t> counts;
  size_t unnamed = 0;
  for (const std::string& argument : flags.files) {
    const std::optional<size_t> end = EndOfName(argument, names);
    const bool is_whole = names.empty() || absl::EndsWithIgnoreCase(argument, ".npz");
    const std::string name = is_whole ? ""
                             : end    ? argument.substr(0, *end)
                                      : names[unnamed++ % names.size()];
    const size_t sample = counts[name]++;
    if (sample == samples.size()) samples.push_back({{}, flags.shapes, flags.normalization});
    samples[sample].files.push_back(argument);
  }
  return samples;
}

Operand RandomOperand(const TensorType& type, uint64_t seed) {
  const opserve::TensorType core = internal::ToCore(type);
  internal::Check(ValidateType(core));
  if (IsInexact(core.dtype)) return Init{type, "normal", {{"sigma", 1}}, seed};
  std::mt19937_64 bits(seed);
  std::vector<double> values(core.element_count());
  for (double& value : values) value = static_cast<double>(bits() & 1);
  return Array::FromDoubles(type, values);
}

}  // namespace opserve::client::cli
