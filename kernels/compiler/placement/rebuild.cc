#include "kernels/compiler/placement/rebuild.h"

namespace opserve {
namespace {

bool FillsStorage(const Operand& operand, int64_t bytes) {
  return operand.layout.is_dense() && operand.layout.byte_size() == bytes;
}

Buffer::Rebuild OnOwnStream(Device& device, decltype(Packing::unpack) enqueue) {
  return [&device, enqueue = std::move(enqueue)](const std::byte* form,
                                                 std::byte* contents) -> absl::Status {
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.NewStream());
    absl::Status status = enqueue(form, contents, *stream);
    status.Update(stream->Synchronize());
    return status;
  };
}

}  // namespace

Buffer::Rebuild UndoPacking(const Packing& packing, const Operand& source, int64_t bytes,
                            Device& device) {
  if (!packing.unpack || !FillsStorage(source, bytes)) return nullptr;
  return OnOwnStream(device, packing.unpack);
}

Buffer::Rebuild UndoCopy(const Step& copy, int64_t bytes) {
  const Layout &source = copy.inputs[0].layout, &form = copy.output.layout;
  if (!FillsStorage(copy.inputs[0], bytes) ||
      (form.dtype != source.dtype && form.dtype != AccumulatorOf(source.dtype))) {
    return nullptr;
  }
  KernelOr back = copy.backend->Prepare(
      {prim::Map{Program::Copy(form.dtype, source.dtype)}, {form}, source, {false}});
  if (!back.ok() || (*back)->spec().scratch_bytes > 0) return nullptr;
  return OnOwnStream(copy.backend->device(),
                     [kernel = std::shared_ptr(*std::move(back))](const std::byte* from,
                                                                  std::byte* to, Stream& stream) {
                       return kernel->Run({{&from, 1}, to}, stream);
                     });
}

Buffer::Rebuild UndoTransfer(Device& from, Device& to, int64_t bytes) {
  if (!from.is_host()) return nullptr;
  return [&to, bytes](const std::byte* form, std::byte* contents) {
    return to.Download(form, contents, bytes);
  };
}

}  // namespace opserve
