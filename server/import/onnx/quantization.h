// The rules for quantised values. An integer of 2 or 4 bits is held in one of 8, so only the ops
// that make one need to know its width.
#pragma once

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

void AddCast(OnnxNode node, NetworkWriter& writer);
void AddCastLike(OnnxNode node, NetworkWriter& writer);

void AddQuantizeLinear(OnnxNode node, NetworkWriter& writer);
void AddDequantizeLinear(OnnxNode node, NetworkWriter& writer);

}  // namespace opserve::onnx_import
