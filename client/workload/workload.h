// Reads workload files, whose format is in docs/workloads.md.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/workload/executor.h"
#include "opserve/client.h"
#include "opserve/mismatch.h"

namespace opserve::v1 {
class Workload;
}  // namespace opserve::v1

namespace opserve::client::workload {

struct ExpectedError {
  Code code;
  std::vector<std::string> mentions;
};

struct Expectation {
  TensorType type;
  std::optional<Array> values;  // Unset checks the type alone.
};

struct ModelFile {
  std::filesystem::path path;
  bool is_mindir = false;            // Or else ONNX.
  std::filesystem::path checkpoint;  // For MindIR, if there is one.

  NetworkBuilder ImportWith(const Client& client) const {
    return is_mindir ? client.ImportMindir(path, checkpoint) : client.ImportOnnx(path);
  }
};

// Only a network that is a model's file needs a server to be read.
using Importer = std::function<NetworkBuilder(const ModelFile&)>;

// Tensors are decoded when they are asked for, so that one case is in memory at a time, and so
// that a file can expect the error of a bad one. Methods throw Error. Its message leaves out the
// path, and its reason is INVALID_FILE unless the server could have found the same fault.
class Workload {
 public:
  explicit Workload(const std::filesystem::path& path);
  // `folder` is where the files that it names are.
  Workload(std::string_view json, std::filesystem::path folder);

  const std::vector<Mode>& modes() const { return modes_; }
  const Tolerance& tolerance() const { return tolerance_; }
  const std::optional<ExpectedError>& error() const { return error_; }
  bool compare() const;
  int case_count() const;

  // The precision, the seed and the vmap.
  CallOptions Options() const;
  NetworkBuilder Network(const Importer& import_model) const;
  Inputs InputsOf(int case_index) const;
  std::map<std::string, Expectation> ExpectationsOf(int case_index,
                                                    const NetworkBuilder& network) const;

  // Throws unless running the file can fail. Only a test needs that.
  void RequireChecks() const;

 private:
  std::shared_ptr<const v1::Workload> file_;
  std::filesystem::path folder_;
  std::vector<Mode> modes_;
  Tolerance tolerance_;
  std::optional<ExpectedError> error_;
};

TensorType TypeOf(const Operand& operand);

// Reads a .npy file that is meant to hold `dtype`, which for bfloat16 is a file of float32.
Array LoadAs(const std::filesystem::path& path, DType dtype);
// The same for an array that has been read.
Array FromStored(const Array& array, DType dtype);

}  // namespace opserve::client::workload
