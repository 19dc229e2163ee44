// The order and the waiting of the library's calls, against a server that withholds its replies.

#include "tests/client/lib/mock_server.h"
#include "tests/client/lib/testing.h"

namespace opserve::client {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

const Init kOne{.kind = "one"};
const CallOptions kImpatient{.timeout = 50ms};

TEST(PipelineTest, AChainOfOpsIsSentBeforeAnyReply) {
  const MockServer server(/*batch_size=*/100);
  const Client client(server.address(), {.defaults = {.timeout = 60s}});
  Tensor x = client.Call("Neg", {kOne});
  for (int i = 1; i < 100; ++i) x = client.Call("Neg", {x});
  EXPECT_THAT(x.Download().ToDoubles(), ElementsAre(0));

  const MockServer::Record record = server.record();
  ASSERT_EQ(record.ops.size(), 100);
  for (int i = 2; i < 100; ++i) {
    EXPECT_EQ(record.ops[i].op().inputs(0).id(), record.ops[i - 1].output_ids(0));
    EXPECT_THAT(record.ops[i].op().release_ids(), ElementsAre(record.ops[i - 2].output_ids(0)));
    EXPECT_GT(record.ops[i].timeout_seconds(), 0);
  }
  EXPECT_EQ(record.overtakings, 0);
}

TEST(PipelineTest, OtherCallsWaitForAPendingTensorUntilTheirDeadline) {
  const MockServer server(/*batch_size=*/2);
  const Client client(server.address());
  const Tensor pending = client.Call("Neg", {kOne});
  ASSERT_TRUE(Eventually([&] { return server.record().ops.size() == 1; }));
  NetworkBuilder network;
  network.Parameter("w", pending);

  EXPECT_THAT(ErrorOf([&] { pending.Download(kImpatient); }),
              FailsWith("DEADLINE_EXCEEDED", server.address()));
  EXPECT_THAT(ErrorOf([&] { client.Build(network, kImpatient); }),
              FailsWith("DEADLINE_EXCEEDED", server.address()));
  EXPECT_EQ(server.record().overtakings, 0);

  client.Call("Neg", {kOne});
  EXPECT_THAT(pending.Download().ToDoubles(), ElementsAre(0));
}

TEST(PipelineTest, ADroppedTensorIsDeletedOnlyAfterTheOpsThatMayUseIt) {
  const MockServer server(/*batch_size=*/2);
  const Client client(server.address());
  client.Call("Neg", {kOne});
  const int renewals = server.record().renewals;
  ASSERT_TRUE(Eventually([&] { return server.record().renewals > renewals + 2; }));
  EXPECT_THAT(server.record().deleted_ids, IsEmpty());

  client.Call("Neg", {kOne});
  ASSERT_TRUE(Eventually([&] { return !server.record().deleted_ids.empty(); }));
  const MockServer::Record record = server.record();
  EXPECT_THAT(record.ops[1].op().release_ids(), ElementsAre(record.ops[0].output_ids(0)));
  EXPECT_THAT(record.deleted_ids, ElementsAre(record.ops[1].output_ids(0)));
}

TEST(PipelineTest, ACallerCannotRunAheadWithoutBound) {
  const MockServer server(/*batch_size=*/SIZE_MAX);
  const Client client(server.address());
  EXPECT_THAT(ErrorOf([&] {
                for (int i = 0; i < 100'000; ++i) client.Call("Neg", {kOne}, {}, kImpatient);
              }),
              FailsWith("DEADLINE_EXCEEDED", ""));
}

TEST(PipelineTest, ABrokenStreamFailsItsOpsAndTheNextOpOpensAnother) {
  const MockServer server(/*batch_size=*/1);
  const Client client(server.address());
  const Tensor lost = client.Call("Hangup", {kOne});
  EXPECT_THAT(ErrorOf([&] { lost.Wait(); }), FailsWith("SERVER_UNREACHABLE", "hung up"));
  EXPECT_EQ(ErrorOf([&] { lost.Wait(); })->cause(), "CONNECTION_LOST");
  EXPECT_EQ(server.record().streams_opened, 1);  // It may have run, so it is not sent again.
  EXPECT_THAT(ErrorOf([&] { client.Call("Neg", {lost}).Wait(); }),
              FailsWith("SERVER_UNREACHABLE", "hung up"));
  EXPECT_THAT(client.Call("Neg", {kOne}).Download().ToDoubles(), ElementsAre(0));
}

TEST(PipelineTest, WhatABrokenStreamWasToReleaseIsStillDeleted) {
  const MockServer server(/*batch_size=*/2);
  const Client client(server.address());
  client.Call("Neg", {kOne});  // Unanswered, so only the next op can release it.
  const Tensor lost = client.Call("Hangup", {kOne});
  ASSERT_TRUE(Eventually([&] { return !server.record().deleted_ids.empty(); }));
  const MockServer::Record record = server.record();
  EXPECT_THAT(record.deleted_ids, ElementsAre(record.ops.at(0).output_ids(0)));
}

TEST(PipelineTest, AnIdleStreamIsClosedAndEachOpStillArrivesOnce) {
  const MockServer server(/*batch_size=*/1);
  const Client client(server.address());
  const Tensor first = client.Call("First", {kOne});
  ASSERT_TRUE(Eventually([&] { return server.record().streams_closed == 1; }));
  client.Call("Second", {first}).Wait();

  const MockServer::Record record = server.record();
  EXPECT_EQ(record.streams_opened, 2);
  ASSERT_EQ(record.ops.size(), 2);
  EXPECT_EQ(record.ops[1].op().op(), "Second");
}

TEST(SessionTest, IsRenewedUntilItsLastHandleIsGone) {
  const MockServer server(/*batch_size=*/1);
  std::optional<Tensor> tensor = Client(server.address()).Call("Neg", {kOne});
  const int renewals = server.record().renewals;
  EXPECT_TRUE(Eventually([&] { return server.record().renewals > renewals; }));
  EXPECT_FALSE(server.record().session_deleted);
  tensor.reset();
  EXPECT_TRUE(server.record().session_deleted);
}

TEST(SessionTest, CallsTakeTheClientsDefaults) {
  const MockServer server(/*batch_size=*/1);
  const Client client(
      server.address(),
      {.defaults = {.backend = "cpu", .precision = "tf32", .forbid_fallback = true}});
  client.Call("Neg", {kOne}, {}, {.precision = "strict"}).Wait();
  const v1::RunOptions options = server.record().ops.at(0).op().options();
  EXPECT_EQ(options.backend(), "cpu");
  EXPECT_EQ(options.precision(), "strict");
  EXPECT_TRUE(options.forbid_fallback());
}

TEST(SessionTest, RefusesWhatCannotBeSent) {
  const MockServer server(/*batch_size=*/1);
  const Client client(server.address());
  const Tensor foreign = Client(server.address()).Call("Neg", {kOne});
  EXPECT_THAT(ErrorOf([&] { client.Call("Neg", {foreign}); }),
              FailsWith("INVALID_REQUEST", "another client"));
  EXPECT_THAT(ErrorOf([&] { client.Call("N\xe9g", {kOne}); }),
              FailsWith("INVALID_REQUEST", "UTF-8"));
  EXPECT_THAT(ErrorOf([&] { client.Call("", {kOne}); }), FailsWith("UNKNOWN_OP", "no name"));
  EXPECT_THAT(ErrorOf([&] { client.Upload(Init{.kind = "normal", .fields = {{"std", 1}}}); }),
              FailsWith("INVALID_ATTRIBUTE", "std"));
}

}  // namespace
}  // namespace opserve::client
