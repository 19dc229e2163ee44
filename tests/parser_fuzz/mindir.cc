// A MindIR model, which is imported and then run.

#include "proto/mindspore/mindir.pb.h"
#include "server/import/mindir/import.h"
#include "tests/parser_fuzz/bytes.h"
#include "tests/parser_fuzz/mutate_message.h"
#include "tests/parser_fuzz/run_network.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

using mindspore_files::Model;

constexpr char kSideFile[] = "m_variables/data_0";

Model WithExternalData(Model model) {
  for (mindspore_files::Tensor& parameter : *model.mutable_graph()->mutable_parameters()) {
    parameter.mutable_external_data()->set_location(kSideFile);
    parameter.mutable_external_data()->set_offset(64);
    parameter.mutable_external_data()->set_length(parameter.elements().size());
    parameter.clear_elements();
  }
  return model;
}

}  // namespace

absl::Status Read(std::string_view input) {
  static const std::string& weights = *new std::string(1024, '\x3c');
  ASSIGN_OR_RETURN(NetworkSpec spec,
                   mindir_import::Import({.model = input,
                                          .files = {{kSideFile, std::string_view(weights)}},
                                          .allocate = [](const TensorType& type) {
                                            return Tensor::Allocate(type, SmallHost());
                                          }}));
  return RunNetwork(std::move(spec));
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const std::string& file : FilesUnder("tests/workloads", ".mindir")) {
    Model model;
    if (!model.ParseFromString(file)) continue;
    model.DiscardUnknownFields();
    seeds.push_back(model.SerializeAsString());
    if (model.graph().parameters().empty()) continue;
    seeds.push_back(WithExternalData(model).SerializeAsString());
  }
  return seeds;
}

void Mutate(std::string& input, Mutator& mutator) {
  static const MessageMutator models(Model(), Seeds());
  mutator.OneIn(20) ? mutator.MutateBytes(input) : models.Mutate(input, mutator);
}

}  // namespace opserve::fuzzers
