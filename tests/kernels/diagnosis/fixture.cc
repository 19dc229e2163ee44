#include "tests/kernels/diagnosis/fixture.h"

#include "kernels/cpu/backend.h"
#include "kernels/diagnosis/compare.h"
#include "kernels/reference/backend.h"
#include "tests/support/forwarding_backend.h"

namespace opserve::testing {
namespace {

class FaultyBackend final : public ForwardingBackend {
 public:
  FaultyBackend(const Backend& inner, const Fault& fault)
      : ForwardingBackend(inner), fault_(fault) {}

  std::string_view name() const override { return "faulty"; }

  KernelOr Prepare(const KernelRequest& request) const override {
    KernelOr prepared = ForwardingBackend::Prepare(request);
    if (!prepared.ok() || !fault_.strikes || !fault_.strikes(request)) return prepared;
    const std::shared_ptr<Kernel> kernel = *std::move(prepared);
    return MakeKernel(
        kernel->spec(), [this, kernel, request](const KernelArgs& args, Stream& stream) {
          absl::Status status = kernel->Run(args, stream);
          const size_t result = fault_.result;
          const int64_t count =
              (result == 0 ? request.output : request.extra_outputs.at(result - 1)).element_count();
          std::byte* output = result == 0 ? args.output : args.extra_outputs[result - 1];
          float& last = reinterpret_cast<float*>(output)[count - 1];
          last = fault_.change(last);
          return status;
        });
  }

 private:
  const Fault& fault_;
};

}  // namespace

DiagnosisTest::DiagnosisTest() : cpu_(cpu::CreateBackend(host_, 2)) {
  EngineConfig config;
  config.backends.push_back(CreateFakeAccelerator(
      {.declines = [this](const Primitive& node) { return fake_.declines && fake_.declines(node); },
       .composites = cpu_.get()}));
  config.backends.push_back(std::make_unique<FaultyBackend>(*cpu_, fault_));
  config.backends.push_back(std::make_unique<ForwardingBackend>(*cpu_));
  config.backends.push_back(reference::CreateBackend(host_, 1));
  engine_ = std::make_unique<Engine>(std::move(config));
}

diagnosis::Comparison DiagnosisTest::Compare(const TestNetwork& net, const RunOptions& options,
                                             std::optional<diagnosis::Tolerance> tolerance) {
  return diagnosis::Compare({engine(), *net.Create().value(), net.inputs, options, tolerance})
      .value();
}

diagnosis::Reproducer DiagnosisTest::Reproduce(const TestNetwork& net, const RunOptions& options) {
  const auto network = net.Create().value();
  const diagnosis::Subject subject{engine(), *network, net.inputs, options};
  return diagnosis::Reproduce(subject, diagnosis::Compare(subject).value()).value();
}

std::vector<std::string> Findings(const diagnosis::Comparison& comparison) {
  using enum diagnosis::Verdict;
  std::vector<std::string> texts;
  for (const diagnosis::Finding& finding : comparison.findings) {
    std::string& text = texts.emplace_back(finding.verdict == kWrong      ? "wrong"
                                           : finding.verdict == kOverflow ? "overflow"
                                                                          : "imprecise");
    for (const int node : finding.nodes) text += fmt::format(" v{}", node);
  }
  return texts;
}

std::vector<diagnosis::Verdict> Verdicts(const diagnosis::Comparison& comparison) {
  std::vector<diagnosis::Verdict> verdicts(comparison.nodes.size());
  std::ranges::transform(comparison.nodes, verdicts.begin(), &diagnosis::NodeComparison::verdict);
  return verdicts;
}

Tensor Floats(const std::vector<double>& values) {
  return Literal(Float32({std::ssize(values)}), values);
}

}  // namespace opserve::testing
