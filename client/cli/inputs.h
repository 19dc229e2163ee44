// A network's inputs, from the command line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/picture/to_array.h"
#include "opserve/client.h"

namespace opserve::client::cli {

// Without "NAME=", there is one for each input, in order. A .npz file has its own names.
struct InputFlags {
  std::vector<std::string> files;   // NAME=FILE
  std::vector<std::string> shapes;  // NAME=1,3,224,224, for a picture or else a random input.
  picture::Normalization normalization;
};

Inputs LoadInputs(const InputFlags& flags, const std::vector<NamedType>& declared);

// The flags of each sample. The nth file for an input, and the nth archive, are the nth sample's.
std::vector<InputFlags> SplitSamples(const InputFlags& flags,
                                     const std::vector<NamedType>& declared);

// Floats are standard normal. Integers are 0 or 1, which also suits those that are indices.
Operand RandomOperand(const TensorType& type, uint64_t seed);

}  // namespace opserve::client::cli
