#include "kernels/compiler/compile_reservation.h"

#include <semaphore>

#include "kernels/core/shape.h"

namespace opserve {
namespace {

constexpr int64_t kLargePrimitives = 10'000, kLargeTableBytes = int64_t{8} << 20;

std::counting_semaphore<> large_places(CompileReservation::kMaxLargeCompiles);

}  // namespace

CompileReservation::~CompileReservation() {
  if (is_large_) large_places.release();
}

absl::Status CompileReservation::GrowTo(int64_t primitives, int64_t table_bytes) {
  if (primitives > kMaxPrimitives) {
    return Error(Reason::kLimitExceeded,
                 "the ops become more primitives than the fixed limit of {}", kMaxPrimitives);
  }
  if (table_bytes > kMaxTableBytes) {
    return Error(Reason::kLimitExceeded, "the ops' tables take more than the fixed limit of {}",
                 FormatBytes(kMaxTableBytes));
  }
  while (!is_large_ && (primitives > kLargePrimitives || table_bytes > kLargeTableBytes)) {
    RETURN_IF_ERROR(request_context_.Check());
    is_large_ = large_places.try_acquire_for(RequestContext::kPoll);
  }
  return request_context_.Check();
}

}  // namespace opserve
