// Writes networks tersely, and runs them on an engine with the back ends fake, cpu and reference.
#pragma once

#include <string>
#include <vector>

#include "kernels/engine/engine.h"
#include "tests/kernels/engine/fake_accelerator.h"
#include "tests/support/graph_testing.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {

Attr Number(double value);
Attr Text(std::string value);
Attr List(const Dims& values);

TensorType Float32(Dims shape);
Tensor Literal(const TensorType& type, const std::vector<double>& values);

// Each method returns the name of the value that it defines.
struct TestNetwork {
  std::string Input(const TensorType& type);  // With random contents.
  std::string Feed(const Tensor& tensor);
  std::string Parameter(const TensorType& type);
  std::string Parameter(const Tensor& tensor);
  std::string Op(std::string op, std::vector<std::string> inputs, Attrs attrs = {});

  // With no outputs named, the last node's is the output.
  absl::StatusOr<std::shared_ptr<const Network>> Create() const;

  NetworkSpec spec;
  std::vector<Tensor> inputs;
};

class EngineTest : public ::testing::Test {
 protected:
  // With the default options it is called by the first use of engine().
  void Start(FakeAcceleratorOptions fake = {}, int64_t max_queue = 64);
  void Start(std::unique_ptr<Engine> engine) { engine_ = std::move(engine); }
  Engine& engine();

  // The outputs, on the host.
  absl::StatusOr<std::vector<Tensor>> RunGraph(const TestNetwork& net, const RunOptions& options);
  absl::StatusOr<std::vector<Tensor>> RunEagerly(const TestNetwork& net, const RunOptions& options);

  ::testing::AssertionResult AgreesWithReference(const TestNetwork& net, const std::string& backend,
                                                 Tolerance tolerance = {1e-4, 1e-4});

  // On the cpu back end, with the copies that change layouts left out.
  std::vector<std::string> StepNames(const TestNetwork& net);

  HostDevice host_;

 private:
  std::unique_ptr<Engine> engine_;
};

::testing::AssertionResult AllMatch(const absl::StatusOr<std::vector<Tensor>>& got,
                                    const absl::StatusOr<std::vector<Tensor>>& want,
                                    Tolerance tolerance);

}  // namespace opserve::testing
