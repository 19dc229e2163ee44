// ThreadSanitizer cannot see that the prebuilt gRPC's completion queue orders an operation's start
// before its end. This covers only what gRPC itself does inside Next, and none of our handlers.
// Nor can it see what orders a reactor's callbacks.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer asks for this name.
extern "C" const char* __tsan_default_suppressions() {
  return "race:grpc::CompletionQueue::AsyncNextInternal\n"
         "race:UnknownMethodReactor\n";
}
