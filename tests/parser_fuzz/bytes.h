// Files and their binary parts.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "tests/parser_fuzz/mutator.h"

namespace opserve::fuzzers {

// The contents of the files at any depth, in the order of their paths. There must be one.
std::vector<std::string> FilesUnder(std::string_view folder, std::string_view extension);

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// For a file with a header whose length lies before it, at `offset`. Mostly changes the header
// alone and keeps the length right, which blind changes would rarely do.
template <typename Length>
void MutateHeader(std::string& file, size_t offset, Mutator& mutator) {
  const size_t start = offset + sizeof(Length);
  if (file.size() < start || mutator.OneIn(4)) return mutator.MutateBytes(file);
  Length length = 0;
  std::memcpy(&length, file.data() + offset, sizeof length);
  std::string header = file.substr(start, length);
  const std::string rest = file.substr(start + header.size());
  mutator.MutateBytes(header);
  file = file.substr(0, offset) + BytesOf(static_cast<Length>(header.size())) + header + rest;
}

}  // namespace opserve::fuzzers
