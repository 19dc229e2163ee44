// A saved network. What it holds must survive being written and read again.

#include <absl/crc/crc32c.h>
#include <absl/log/check.h>

#include "proto/wire/convert.h"
#include "server/models/repository/saved_network.h"
#include "tests/parser_fuzz/bytes.h"
#include "tests/parser_fuzz/mutate_message.h"
#include "tests/parser_fuzz/run_network.h"
#include "tests/parser_fuzz/seed_networks.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

// The layout is that of docs/saved-networks.md.
constexpr std::string_view kStart("OPSERVE\0\1\0\0\0", 12);
constexpr size_t kDescriptionOffset = kStart.size() + sizeof(uint32_t);
constexpr int64_t kMostParameterBytes = 2048;

std::string WithChecksum(const std::string& contents) {
  return contents + BytesOf(static_cast<uint32_t>(absl::ComputeCrc32c(contents)));
}

std::string FileOf(const std::string& description) {
  std::string file =
      std::string(kStart) + BytesOf(static_cast<uint32_t>(description.size())) + description;
  v1::Network network;
  if (!network.ParseFromString(description)) network.Clear();
  for (const v1::Tensor& parameter : network.parameters()) {
    const absl::StatusOr<TensorType> type = wire::TypeOf(parameter);
    const int64_t bytes = type.ok() ? std::min(type->byte_size(), kMostParameterBytes) : 0;
    // Ones, to an integer dtype.
    for (int64_t i = 0; i < bytes; ++i) file += i % ByteSize(type->dtype) == 0 ? '\1' : '\0';
  }
  return WithChecksum(file);
}

std::vector<std::string> Descriptions() {
  const auto declare = [](const auto& tensors, auto& declared) {
    for (const v1::Workload::Tensor& tensor : tensors) {
      v1::Tensor& type = *declared.Add();
      type.set_name(tensor.name());
      type.set_dtype(tensor.dtype());
      *type.mutable_shape() = tensor.shape();
    }
  };
  std::vector<std::string> descriptions;
  for (const v1::Workload& seed : SeedNetworks()) {
    v1::Network network;
    declare(seed.network().inputs(), *network.mutable_inputs());
    declare(seed.network().parameters(), *network.mutable_parameters());
    *network.mutable_nodes() = seed.network().nodes();
    *network.mutable_outputs() = seed.network().outputs();
    descriptions.push_back(network.SerializeAsString());
  }
  return descriptions;
}

void CheckSurvivesSaving(const serving::SavedNetwork& saved) {
  const auto& [spec, options] = saved;
  std::string file;
  CHECK_OK(serving::WriteSavedNetwork(spec, options, [&](std::string_view bytes) {
    file += bytes;
    return absl::OkStatus();
  }));
  const auto read = serving::ReadSavedNetwork(std::string_view(file), UnmeteredHost());
  CHECK_OK(read);
  CHECK(read->options.precision == options.precision && read->options.exact == options.exact);
  const NetworkSpec* again = &read->spec;
  CHECK(again->outputs == spec.outputs);
  CHECK_EQ(again->nodes.size(), spec.nodes.size());
  CHECK_EQ(again->parameters.size(), spec.parameters.size());
  for (size_t i = 0; i < spec.parameters.size(); ++i) {
    const Tensor &before = spec.parameters[i].tensor, &after = again->parameters[i].tensor;
    CHECK(before.type() == after.type());
    CHECK(std::equal(before.data(), before.data() + before.type().byte_size(), after.data()));
  }
}

}  // namespace

absl::Status Read(std::string_view input) {
  ASSIGN_OR_RETURN(serving::SavedNetwork saved, serving::ReadSavedNetwork(input, SmallHost()));
  CheckSurvivesSaving(saved);
  return RunNetwork(std::move(saved.spec));
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = FilesUnder("tests/server/models/saved", ".opserve");
  for (const std::string& description : Descriptions()) seeds.push_back(FileOf(description));
  return seeds;
}

// Nothing gets past a wrong checksum, so it is nearly always put right.
void Mutate(std::string& input, Mutator& mutator) {
  static const MessageMutator networks(v1::Network(), Descriptions());
  if (input.size() < kDescriptionOffset || mutator.OneIn(20)) return mutator.MutateBytes(input);
  if (mutator.OneIn(2)) {
    input.resize(input.size() - sizeof(uint32_t));
    MutateHeader<uint32_t>(input, kStart.size(), mutator);
    input = WithChecksum(input);
    return;
  }
  uint32_t length = 0;
  std::memcpy(&length, input.data() + kStart.size(), sizeof length);
  std::string description = input.substr(kDescriptionOffset, length);
  networks.Mutate(description, mutator);
  input = FileOf(description);
}

}  // namespace opserve::fuzzers
