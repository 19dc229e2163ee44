// Two bytes on the wire can become an object of a hundred, so a message is measured before it is
// parsed.
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <cstdint>

namespace opserve::wire {

// What a nested message, a string or an unknown field counts for.
inline constexpr int64_t kBytesPerPart = 64;

// Roughly the memory that the message's parts and lists of numbers would take, without the strings'
// contents. It stops counting where the message is malformed, as the parser does.
int64_t EstimateParsedBytes(google::protobuf::io::ZeroCopyInputStream& wire,
                            const google::protobuf::Descriptor& type);

}  // namespace opserve::wire
