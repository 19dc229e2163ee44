// The server that the CLI starts for itself never outlives it, and leaves no files.

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "tests/client/lib/sample_workload.h"
#include "tests/client/lib/testing.h"
#include "tests/e2e/cli_process.h"
#include "tests/e2e/server_process.h"

namespace opserve::client {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// Has the CLI start a script that notes its process id and flags, and then becomes `program`.
Environment Spying(const std::string& program = kServerProgram + std::string(R"( "$@")")) {
  fs::remove(Scratch("spy.note"));
  const fs::path spy = WriteScratch(
      "spy", "#!/bin/sh\necho $$ \"$@\" >\"$0.new\"; mv \"$0.new\" \"$0.note\"\nexec " + program);
  fs::permissions(spy, fs::perms::owner_all);
  return {{"OPSERVE_SERVER_PROGRAM", spy}};
}

struct Note {
  pid_t pid = 0;
  fs::path folder;
  std::string other_flags;
};

Note ReadNote() {
  EXPECT_TRUE(Eventually([] { return fs::exists(Scratch("spy.note")); }));
  std::ifstream file(Scratch("spy.note"));
  Note note;
  std::string flag;
  file >> note.pid >> flag >> note.folder;
  std::getline(file, note.other_flags);
  note.folder = note.folder.parent_path();
  return note;
}

// Kills `cli`, whose children then become this process's, and waits for its server to end.
void KillAndExpectNothingLeft(ChildProcess& cli, const Note& server) {
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  cli.Signal(SIGKILL);
  EXPECT_EQ(cli.Stop(), 128 + SIGKILL);
  EXPECT_TRUE(Eventually([&] { return waitpid(server.pid, nullptr, WNOHANG) == server.pid; }));
  EXPECT_TRUE(Eventually([&] { return !fs::exists(server.folder); }));
}

TEST(PrivateServerTest, ServesTheCommandAndStops) {
  const CliResult result = RunCaptured(CliCommand({"test", WriteScratch("a.json", SampleWorkload()),
                                                   "--threads", "1", "--backend", "reference"},
                                                  Spying()));
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(result.errors, "");
  const Note server = ReadNote();
  EXPECT_EQ(server.other_flags, " --grpc-port 0 --log-level warn --threads 1 --backend cpu");
  EXPECT_FALSE(fs::exists("/proc/" + std::to_string(server.pid)));
  EXPECT_FALSE(fs::exists(server.folder));
}

TEST(PrivateServerTest, StopsWhenTheCliIsKilledAtWork) {
  ChildProcess cli(CliCommand(
      {"bench", WriteScratch("a.json", SampleWorkload()), "--seconds", "600", "--backend", "cpu"},
      Spying()));
  const Note server = ReadNote();
  ASSERT_TRUE(Eventually([&] { return !fs::exists(server.folder); }));  // So it has connected.
  KillAndExpectNothingLeft(cli, server);
}

TEST(PrivateServerTest, StopsWhenTheCliIsKilledWhileItStarts) {
  ChildProcess cli(CliCommand({"info"}, Spying("sleep 600")));
  const Note server = ReadNote();
  EXPECT_EQ(fs::status(server.folder).permissions(), fs::perms::owner_all);
  KillAndExpectNothingLeft(cli, server);
}

TEST(PrivateServerTest, OneThatDoesNotStartExitsWithThree) {
  const CliResult crashed = RunCaptured(CliCommand({"info"}, Spying("false")));
  EXPECT_EQ(crashed.exit_code, 3);
  EXPECT_THAT(crashed.errors, HasSubstr("ended with status 1"));
  EXPECT_FALSE(fs::exists(ReadNote().folder));

  const CliResult absent =
      RunCaptured(CliCommand({"info"}, {{"OPSERVE_SERVER_PROGRAM", "absent"}}));
  EXPECT_EQ(absent.exit_code, 3);
  EXPECT_THAT(absent.errors, HasSubstr("cannot run absent"));
}

}  // namespace
}  // namespace opserve::client
