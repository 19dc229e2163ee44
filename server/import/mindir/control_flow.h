// Turns choices between values, and tail calls, into onnx.If and onnx.Loop.
#pragma once

#include "server/import/mindir/network_writer.h"

namespace opserve::mindir_import {

// Each function adds its nodes to the writer. The result is that of the one that runs. If one of
// them raises, the If only guards against that, and the other's nodes come after it.
Value AddIf(NetworkWriter& writer, const Value& condition, absl::FunctionRef<Value()> if_true,
            absl::FunctionRef<Value()> if_false);

// Calls the closure `first`, and then again while it gives a jump to its own function. Returns the
// jump that leaves the loop. `call` may be asked several times, until it is known which arguments
// change. The others, such as weights, stay what they are.
Value AddLoop(NetworkWriter& writer, const Value& first,
              absl::FunctionRef<Value(const Value& closure)> call);

// Whether `jump` goes to that function.
Value GoesTo(NetworkWriter& writer, const Value& jump, int64_t function);

}  // namespace opserve::mindir_import
