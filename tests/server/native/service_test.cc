// The native service's contract, with requests that the client library would never send.

#include <thread>

#include "tests/server/native/service_testing.h"

namespace opserve::testing {
namespace {

using enum Reason;
using ::testing::ElementsAre;

constexpr char kNegate[] = R"(network { inputs { name: "x" dtype: "int8" shape: -1 }
                                        nodes { op: "Neg" inputs: "x" outputs: "y" } outputs: "y" })";

TEST_F(ServiceTest, AnOpOnInlineTensorsNeedsNoSession) {
  Start();
  session_.clear();
  ASSERT_OK_AND_ASSIGN(const auto reply, Call(&Stub::RunOp, R"(op: "Add"
      inputs { dtype: "bool" shape: 3 data: "\000\001\377" } inputs { dtype: "uint8" init { kind: "one" } })"));
  EXPECT_EQ(reply.outputs(0).data(), "\1\2\2");
  EXPECT_EQ(reply.stats().backend(), "cpu");
  EXPECT_EQ(reply.stats().precision(), "strict");
  EXPECT_THAT(Call(&Stub::RunOp, R"(op: "Neg" inputs { id: 1 })"),
              FailsWith(kInvalidRequest, "session_id"));
}

TEST_F(ServiceTest, BadRequestsAreRefusedAndTheServerGoesOn) {
  Start({"--memory-limit", "64MiB", "--session-quota", "1MiB"});
  const std::tuple<std::string, Reason, std::string> faults[] = {
      {R"(inputs { dtype: "int16" shape: 2 data: "abc" })", kShapeMismatch,
       "4 bytes of data, got 3"},
      {R"(inputs { dtype: "half" })", kDtypeMismatch, "Neg: input 0: dtype"},
      {R"(inputs { dtype: "int8" shape: [4294967296, 4294967296] })", kSizeOverflow, "overflows"},
      {R"(inputs { dtype: "int8" shape: 1000000000 init { kind: "one" } })", kOutOfMemory,
       "--memory-limit"},
      {R"(inputs { dtype: "int8" shape: 2000000 init { kind: "one" } } delivery: DELIVERY_RESIDENT)",
       kQuotaExceeded, "--session-quota"},
      {R"(inputs { id: 7 })", kTensorNotFound, "7"},
      {R"(session_id: "old")", kSessionExpired, "restarted"},
      {R"(options { precision: "fp8" })", kInvalidRequest, "\"fp8\""},
      {R"(inputs { dtype: "int8" data: "a" } options { backend: "cuda" })", kBackendUnavailable,
       "--backend cpu"},
      {R"(attrs { fields { key: "axis" value { null_value: NULL_VALUE } } })", kInvalidAttribute,
       "\"axis\""},
      {R"(options { vmap { in_axes { values { number_value: 0.5 } } } })", kInvalidVmap,
       "in_axes[0]"},
  };
  for (const auto& [fields, reason, words] : faults) {
    EXPECT_THAT(Call(&Stub::RunOp, "op: 'Neg' " + fields), FailsWith(reason, words));
  }
  EXPECT_EQ(Counter("resident_bytes"), 0);
  EXPECT_OK(Call(&Stub::RunOp, R"(op: "Neg" inputs { dtype: "int8" data: "a" })"));
}

TEST_F(ServiceTest, AnErrorThatQuotesAHugeNameStillArrives) {
  Start();
  std::string name;
  for (int i = 0; i < 30'000; ++i) name += "é";
  EXPECT_THAT(Call(&Stub::RunOp, fmt::format("op: '{}'", name)),
              FailsWith(kUnknownOp, "lists them"));
}

TEST_F(ServiceTest, AReplyPastTheMessageLimitIsRefusedWithItsSize) {
  Start();
  EXPECT_THAT(
      Call(&Stub::RunOp,
           R"(op: "Identity" inputs { dtype: "int8" shape: 268435456 init { kind: "zero" } })"),
      FailsWith(kLimitExceeded, "256 MiB"));
}

TEST_F(ServiceTest, AnUploadAppearsOnlyWhenItIsWhole) {
  Start();
  const auto upload = [&](const std::vector<std::string>& chunks) -> absl::StatusOr<uint64_t> {
    grpc::ClientContext context;
    v1::UploadTensorResponse response;
    const auto writer = stub_->UploadTensor(&context, &response);
    v1::UploadTensorRequest message;
    ParseText(
        fmt::format("header {{ session_id: '{}' tensor {{ dtype: 'int16' shape: 2 }} }}", session_),
        message);
    for (const std::string& chunk : chunks) {
      message.set_chunk(chunk);
      writer->Write(message);
      message.Clear();
    }
    writer->WritesDone();
    RETURN_IF_ERROR(wire::FromGrpc(writer->Finish()));
    return response.tensor().id();
  };
  EXPECT_THAT(upload({}), FailsWith(kInvalidRequest, "header"));
  EXPECT_THAT(upload({"a", "bc"}), FailsWith(kShapeMismatch, "ended after 3"));
  EXPECT_THAT(upload({"abc", "de"}), FailsWith(kShapeMismatch, "sent more"));
  EXPECT_EQ(Counter("resident_bytes"), 0);
  ASSERT_OK_AND_ASSIGN(const uint64_t id, upload({"", "abc", "d"}));
  EXPECT_EQ(Call(&Stub::GetTensor, fmt::format("id: {}", id))->tensor().data(), "abcd");
}

TEST_F(ServiceTest, AFailedOpOnTheStreamFailsOnlyThoseThatUseIt) {
  Start();
  const std::string requests[] = {
      R"(output_ids: 1 op { op: "Neg" inputs { dtype: "int8" data: "\005" } })",
      R"(output_ids: 2 op { op: "Erf" inputs { id: 1 } })",
      R"(output_ids: 3 op { op: "Abs" inputs { id: 2 } })",
      R"(output_ids: 1 op { op: "Abs" inputs { id: 1 } })",
      R"(output_ids: [4, 5] op { op: "Abs" inputs { id: 1 } })",
      R"(output_ids: 6 op { op: "Square" inputs { id: 1 } release_ids: 1 })",
      R"(op { release_ids: [2, 3, 4, 5] })"};
  grpc::ClientContext context;
  const auto stream = stub_->RunOps(&context);
  for (const auto texts : {std::span(requests).first(2), std::span(requests).subspan(2)}) {
    v1::RunOpsRequest request;
    for (const std::string& text : texts) {
      v1::RunOpsRequest::Entry& entry = *request.add_entries();
      ParseText(text, entry);
      entry.mutable_op()->set_session_id(session_);
    }
    ASSERT_TRUE(stream->Write(request));
  }
  stream->WritesDone();
  std::vector<absl::Status> outcomes;
  for (v1::RunOpsResponse response; stream->Read(&response);) {
    for (const auto& each : response.outcomes()) outcomes.push_back(wire::FromProto(each.error()));
  }
  EXPECT_TRUE(stream->Finish().ok());
  const absl::Status ok;
  EXPECT_THAT(outcomes,
              ElementsAre(ok, FailsWith(kDtypeMismatch, "Erf"), FailsWith(kDtypeMismatch, "Erf"),
                          FailsWith(kInvalidRequest, "in use"),
                          FailsWith(kInvalidRequest, "names 2 outputs"), ok, ok));
  EXPECT_EQ(Call(&Stub::GetTensor, "id: 6")->tensor().data(), "\31");
  EXPECT_EQ(Counter("resident_tensors"), 1);
}

TEST_F(ServiceTest, AMessageOfTooManyOpsEndsItsStream) {
  Start();
  v1::RunOpsRequest request;
  while (request.entries_size() <= 1024) request.add_entries();
  grpc::ClientContext context;
  const auto stream = stub_->RunOps(&context);
  stream->WriteLast(request, {});
  EXPECT_THAT(wire::FromGrpc(stream->Finish()), FailsWith(kLimitExceeded, "1025 ops"));
}

TEST_F(ServiceTest, NetworksAreCreatedOnceListedByPageAndDeleted) {
  Start();
  const auto create = [&](std::string_view request_id) {
    return Call(&Stub::CreateNetwork, fmt::format("request_id: '{}' {}", request_id, kNegate))
        ->network()
        .id();
  };
  const uint64_t first = create("a"), second = create("b");
  EXPECT_EQ(create("a"), first);
  ASSERT_OK_AND_ASSIGN(auto page, Call(&Stub::ListNetworks, "page_size: 1"));
  ASSERT_EQ(page.networks_size(), 1);
  EXPECT_THAT(page.networks(0).outputs(0).shape(), ElementsAre(-1));
  const std::string id = fmt::format("network_id: {} ", first);
  ASSERT_OK(Call(&Stub::DeleteNetwork, id));
  EXPECT_THAT(Call(&Stub::GetNetwork, id), FailsWith(kNetworkNotFound, ""));
  ASSERT_OK_AND_ASSIGN(
      page, Call(&Stub::ListNetworks, fmt::format("page_token: '{}'", page.next_page_token())));
  ASSERT_EQ(page.networks_size(), 1);
  EXPECT_EQ(page.networks(0).id(), second);
  EXPECT_EQ(page.next_page_token(), "");
}

TEST_F(ServiceTest, ANetworksInputsAreMatchedByName) {
  Start();
  const std::string id =
      fmt::format("network_id: {} ", Call(&Stub::CreateNetwork, kNegate)->network().id());
  const std::string x = R"(inputs { name: "x" dtype: "int8" shape: 1 data: "\377" } )";
  EXPECT_EQ(Call(&Stub::RunNetwork, id + x)->outputs(0).data(), "\1");
  EXPECT_THAT(Call(&Stub::RunNetwork, id), FailsWith(kInvalidRequest, "\"x\" is missing"));
  EXPECT_THAT(Call(&Stub::RunNetwork, id + x + x), FailsWith(kInvalidRequest, "given twice"));
  EXPECT_THAT(Call(&Stub::RunNetwork, id + "inputs { name: 'z' }"),
              FailsWith(kInvalidRequest, "no input \"z\""));
}

TEST_F(ServiceTest, AResidentParameterIsChargedOnceAndForAsLongAsItsNetworkLives) {
  Start({"--session-quota", "100"});
  const uint64_t id =
      Call(&Stub::CreateTensor, R"(tensor { dtype: "int8" shape: 80 init { kind: "one" } })")
          ->tensor()
          .id();
  ASSERT_OK_AND_ASSIGN(
      const auto created,
      Call(&Stub::CreateNetwork,
           fmt::format("network {{ parameters {{ name: 'w' id: {} }} outputs: 'w' }}", id)));
  ASSERT_OK(Call(&Stub::DeleteTensors, fmt::format("ids: {}", id)));
  EXPECT_EQ(Counter("resident_bytes"), 80);
  ASSERT_OK(Call(&Stub::DeleteNetwork, fmt::format("network_id: {}", created.network().id())));
  EXPECT_EQ(Counter("resident_bytes"), 0);
}

TEST_F(ServiceTest, AnOpCanUseTheMemoryThatItReleases) {
  Start({"--memory-limit", "1MiB"});
  const std::string large = R"({ dtype: "int8" shape: 700000 init { kind: "one" } })";
  const uint64_t id = Call(&Stub::CreateTensor, "tensor " + large)->tensor().id();
  EXPECT_THAT(Call(&Stub::RunOp, "op: 'ReduceMax' inputs " + large),
              FailsWith(kQuotaExceeded, "--memory-limit"));
  EXPECT_OK(
      Call(&Stub::RunOp, fmt::format("op: 'ReduceMax' inputs {} release_ids: {}", large, id)));
}

TEST_F(ServiceTest, ASilentSessionLosesWhatItHeld) {
  Start({"--session-lease", "2"});
  ASSERT_OK(Call(&Stub::CreateTensor, R"(tensor { dtype: "int8" data: "a" })"));
  while (Counter("sessions") > 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(Call(&Stub::GetServerInfo)->backends(0).memory_used_bytes(), 0);
  EXPECT_THAT(Call(&Stub::RenewSession), FailsWith(kSessionExpired, "lease"));
}

}  // namespace
}  // namespace opserve::testing
