#include "server/transport/grpc/inflater.h"

namespace opserve::rpc {

Inflater::Inflater(google::protobuf::io::ZeroCopyInputStream& packed) : packed_(packed) {
  constexpr int kEitherFraming = 32;
  state_ = inflateInit2(&stream_, MAX_WBITS + kEitherFraming);
}

int Inflater::Read(void* buffer, int size) {
  stream_.next_out = static_cast<Bytef*>(buffer);
  stream_.avail_out = size;
  while (state_ == Z_OK && stream_.avail_out > 0 && HasInput()) {
    state_ = inflate(&stream_, Z_NO_FLUSH);
  }
  return size - static_cast<int>(stream_.avail_out);
}

bool Inflater::HasInput() {
  const void* data = nullptr;
  for (int size = 0; stream_.avail_in == 0 && packed_.Next(&data, &size);) {
    stream_.next_in = static_cast<const Bytef*>(data);
    stream_.avail_in = size;
  }
  return stream_.avail_in > 0;
}

}  // namespace opserve::rpc
