// Models go through the client library to a real server.
#pragma once

#include <numeric>

#include "tests/client/lib/testing.h"
#include "tests/e2e/server_process.h"
#include "tests/server/import/models.h"

namespace opserve::client {

// 1, 2, 3 and so on.
inline Array Counting(const TensorType& type) {
  std::vector<double> values(
      std::reduce(type.shape.begin(), type.shape.end(), int64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), 1);
  return Array::FromDoubles(type, values);
}

class ImportTest : public ::testing::Test {
 protected:
  Network Load(const std::filesystem::path& path) {
    return client_.Build(client_.ImportOnnx(path));
  }
  Network Load(const onnx::ModelProto& model) {
    return Load(WriteScratch("model/m.onnx", model.SerializeAsString()));
  }
  std::optional<Error> LoadError(const auto& model) {
    return ErrorOf([&] { Load(model); });
  }

  // The first output, on inputs that count.
  Array Run(const auto& model, const std::string& backend = "cpu") {
    const Network network = Load(model);
    Inputs inputs;
    for (const auto& [name, type] : network.inputs()) inputs.emplace(name, Counting(type));
    return network.Run(inputs, {.backend = backend}).outputs.at(network.outputs()[0].name);
  }

  ServerProcess server_{{.flags = {"--memory-limit", "256MiB"}}};
  Client client_{server_.address()};
};

}  // namespace opserve::client
