// A MindSpore checkpoint, which is read by itself and then as a model's weights.

#include <absl/log/check.h>

#include "proto/mindspore/checkpoint.pb.h"
#include "server/import/mindir/import.h"
#include "tests/parser_fuzz/bytes.h"
#include "tests/parser_fuzz/mutate_message.h"
#include "tests/parser_fuzz/run_network.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

using mindspore_files::Checkpoint;

constexpr char kFolder[] = "tests/workloads/mindir/2.0.0";
constexpr char kModel[] = "tests/workloads/mindir/2.0.0/lenet.mindir";

// The first parameter becomes two entries, as a large one does.
Checkpoint WithParts(Checkpoint whole) {
  Checkpoint parts;
  const std::string elements = whole.entries(0).array().elements();
  *parts.add_entries() = whole.entries(0);
  parts.mutable_entries(0)->mutable_array()->set_elements(elements.substr(0, 4));
  whole.mutable_entries(0)->mutable_array()->set_elements(elements.substr(4));
  parts.MergeFrom(whole);
  return parts;
}

}  // namespace

absl::Status Read(std::string_view input) {
  static const ByteSource& model = *new ByteSource(ByteSource::Open(kModel, kModel).value());
  model_import::Source source{
      .allocate = [](const TensorType& type) { return Tensor::Allocate(type, SmallHost()); }};
  ASSIGN_OR_RETURN(const NetworkSpec spec, mindir_import::ImportCheckpoint(source, input));
  int64_t bytes = 0;
  for (const NamedTensor& parameter : spec.parameters) bytes += parameter.tensor.type().byte_size();
  CHECK_LE(bytes, std::ssize(input));
  source.model = model;
  return mindir_import::Import(source, input).status();
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = FilesUnder("tests/workloads", ".ckpt");
  Checkpoint checkpoint;
  CHECK(checkpoint.ParseFromString(seeds.front()));
  seeds.push_back(WithParts(checkpoint).SerializeAsString());
  return seeds;
}

void Mutate(std::string& input, Mutator& mutator) {
  // A file with a checksum is no message.
  static const MessageMutator checkpoints(Checkpoint(), FilesUnder(kFolder, ".ckpt"));
  mutator.OneIn(4) ? mutator.MutateBytes(input) : checkpoints.Mutate(input, mutator);
}

}  // namespace opserve::fuzzers
