// Protobuf's GzipInputStream would not do: it takes data that is cut short for whole.
#pragma once

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#define ZLIB_CONST
#include <zlib.h>

namespace opserve::rpc {

// Reads gzip or zlib data from a stream that outlives it.
class Inflater final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit Inflater(google::protobuf::io::ZeroCopyInputStream& packed);
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() override { inflateEnd(&stream_); }

  int Read(void* buffer, int size) override;

  // Whether all the input has been read, and has ended with the right checksum.
  bool is_whole() { return state_ == Z_STREAM_END && !HasInput(); }

 private:
  bool HasInput();

  google::protobuf::io::ZeroCopyInputStream& packed_;
  z_stream stream_{};
  int state_;
};

}  // namespace opserve::rpc
