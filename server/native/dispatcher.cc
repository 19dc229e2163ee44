#include "server/native/dispatcher.h"

#include <spdlog/spdlog.h>

#include <exception>

namespace opserve::rpc {

absl::Status Dispatcher::Serve(std::string_view method, RequestContext request_context,
                               Call::ReserveReply reserve_reply,
                               absl::FunctionRef<absl::Status(Call&)> handle) const {
  absl::Status status;
  try {
    Call call(server_, std::move(request_context), std::move(reserve_reply));
    status = handle(call);
  } catch (const std::bad_alloc&) {
    status = Error(Reason::kOutOfMemory, "the server ran out of memory");
  } catch (const std::exception& error) {
    status = Error(Reason::kInternal, "{}", error.what());
  }
  if (status.ok()) return status;
  // Quoted, since a message may hold what a caller sent.
  spdlog::log(absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug,
              "{} failed: {:?}", method, status.message());
  if (HasReason(status, Reason::kDeviceLost)) on_device_lost_(status);
  return status;
}

}  // namespace opserve::rpc
