// gRPC passes bytes and endpoints between threads under locks that ThreadSanitizer cannot see,
// since the library is prebuilt. These two tell it of that order, and otherwise do nothing.
#pragma once

#include <absl/base/config.h>

#ifdef ABSL_HAVE_THREAD_SANITIZER
extern "C" void __tsan_acquire(void*);  // NOLINT(bugprone-reserved-identifier)
extern "C" void __tsan_release(void*);  // NOLINT(bugprone-reserved-identifier)
#endif

namespace opserve::transport {

#ifdef ABSL_HAVE_THREAD_SANITIZER
inline char handoff_token;
inline void HandToGrpc() { __tsan_release(&handoff_token); }
inline void TakeFromGrpc() { __tsan_acquire(&handoff_token); }
#else
inline void HandToGrpc() {}
inline void TakeFromGrpc() {}
#endif

}  // namespace opserve::transport
