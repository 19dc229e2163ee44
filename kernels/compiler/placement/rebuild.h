// How a weight is made again from a form that was derived from it, so that it need not be kept.
// Each gives null if that would not be exact.
#pragma once

#include "kernels/runtime/plan.h"

namespace opserve {

// `source` is what the derivation read, in a storage of `bytes`.
Buffer::Rebuild UndoPacking(const Packing& packing, const Operand& source, int64_t bytes,
                            Device& device);
// `copy` changes a layout or a dtype, and reads a storage of `bytes`.
Buffer::Rebuild UndoCopy(const Step& copy, int64_t bytes);
Buffer::Rebuild UndoTransfer(Device& from, Device& to, int64_t bytes);

}  // namespace opserve
