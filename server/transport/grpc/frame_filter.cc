#include "server/transport/grpc/frame_filter.h"

#include <array>
#include <vector>

namespace opserve::transport {
namespace {

constexpr uint32_t kClientPrefaceBytes = 24;
// A frame of data that is shorter is taken for a small message's.
constexpr uint32_t kBulkFrameBytes = 1 << 10;

// A slice keeps its whole block alive, so only a stream that nearly fills one may share it.
bool IsOneStreamsData(FrameScanner scanner, std::string_view bytes, size_t block_bytes) {
  std::optional<uint32_t> stream;
  size_t total = 0;
  while (const auto piece = scanner.Next(bytes)) {
    if (piece->frame.type != FrameHeader::kData) continue;
    if (stream.value_or(piece->frame.stream) != piece->frame.stream) return false;
    stream = piece->frame.stream;
    total += piece->bytes.size();
  }
  return total >= block_bytes - block_bytes / 8;
}

void Append(const FrameHeader& header, SliceBuffer& out) {
  out.Append(Slice::FromCopiedBuffer(header.Encode()));
}

// These stand in for discarded bytes, which flow control must still count. They take no memory.
void AppendZeros(size_t count, SliceBuffer& out) {
  static std::array<uint8_t, 64 << 10> zeros{};
  while (count > 0) {
    const size_t part = std::min(count, zeros.size());
    out.Append(Slice(grpc_slice_from_static_buffer(zeros.data(), part)));
    count -= part;
  }
}

}  // namespace

FrameFilter::FrameFilter(std::shared_ptr<StreamTable> table, Peer peer, size_t max_streams)
    : table_(std::move(table)),
      peer_(std::make_shared<const Peer>(std::move(peer))),
      max_streams_(max_streams),
      input_(kClientPrefaceBytes) {}

void FrameFilter::Receive(const Slice& block, size_t count, SliceBuffer& for_grpc) {
  const std::string_view all = block.as_string_view();
  std::string_view bytes = all.substr(0, count);
  const std::lock_guard lock(mutex_);
  if (is_closed_) return;
  const bool shares_block = IsOneStreamsData(input_, bytes, all.size());
  while (const auto piece = input_.Next(bytes)) {
    const FrameHeader& frame = piece->frame;
    if (frame.type == FrameHeader::kHeaders && frame.stream > last_id_) {
      last_id_ = frame.stream;
      is_opening_ = streams_.size() < max_streams_;
      opens_ended_ = frame.ends_stream();
    }
    const bool gets_tag = is_opening_ && frame.stream == last_id_ && frame.ends_headers();
    if (piece->is_first) {
      FrameHeader header = frame;
      if (gets_tag) header.flags &= ~FrameHeader::kEndHeaders;
      Append(header, for_grpc);
    }

    const bool is_data = frame.type == FrameHeader::kData;
    const size_t kept = is_data ? ReceiveData(*piece) : piece->bytes.size();
    if (kept > 0) {
      const std::string_view part = piece->bytes.substr(0, kept);
      for_grpc.Append(is_data && shares_block
                          ? block.RefSubSlice(part.begin() - all.begin(), part.size())
                          : Slice::FromCopiedBuffer(part.data(), part.size()));
    }
    AppendZeros(piece->bytes.size() - kept, for_grpc);

    if (!piece->is_last) continue;
    if (gets_tag) {
      Open(frame.stream, for_grpc);
    } else if (frame.type == FrameHeader::kRstStream) {
      Close(frame.stream);
    } else if (frame.ends_stream()) {
      const auto found = streams_.find(frame.stream);
      if (found != streams_.end()) found->second.stream->EndInput();
    }
  }
}

size_t FrameFilter::ReceiveData(const FrameScanner::Piece& piece) {
  const auto found = streams_.find(piece.frame.stream);
  if (found == streams_.end()) return 0;
  const InboundStream::Arrival arrival = found->second.stream->Receive(piece.bytes);
  if (arrival.admitted > 0 && piece.frame.length >= kBulkFrameBytes) table_->NoteProgress();
  return arrival.keeps_rest ? piece.bytes.size() : arrival.admitted;
}

void FrameFilter::Open(uint32_t id, SliceBuffer& for_grpc) {
  is_opening_ = false;
  auto stream = std::make_shared<InboundStream>(peer_);
  if (opens_ended_) stream->EndInput();
  const StreamTable::Tag tag = table_->Add(stream);
  streams_.emplace(id, Entry{tag, std::move(stream)});

  // A literal field without indexing, which leaves HPACK's tables as they are (RFC 7541, 6.2.2).
  const std::string field =
      fmt::format("{}{}{}{}{:016x}", '\0', static_cast<char>(StreamTable::kHeader.size()),
                  StreamTable::kHeader, static_cast<char>(2 * sizeof tag), tag);
  Append({static_cast<uint32_t>(field.size()), FrameHeader::kContinuation, FrameHeader::kEndHeaders,
          id},
         for_grpc);
  for_grpc.Append(Slice::FromCopiedBuffer(field));
}

void FrameFilter::Send(SliceBuffer& from_grpc) {
  const std::lock_guard lock(mutex_);
  bool has_bulk = false;
  for (size_t i = 0; i < from_grpc.Count(); ++i) {
    std::string_view bytes = from_grpc[i].as_string_view();
    while (const auto piece = output_.Next(bytes)) {
      const FrameHeader& frame = piece->frame;
      if (frame.type == FrameHeader::kRstStream || frame.ends_stream()) Close(frame.stream);
      has_bulk |= frame.type == FrameHeader::kData && frame.length >= kBulkFrameBytes;
    }
  }
  if (has_bulk) table_->NoteProgress();
}

void FrameFilter::Close(uint32_t id) {
  const auto entry = streams_.extract(id);
  if (!entry) return;
  table_->Take(entry.mapped().tag);
  entry.mapped().stream->Close();
}

void FrameFilter::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  std::vector<uint32_t> ids;
  for (const auto& [id, entry] : streams_) ids.push_back(id);
  for (const uint32_t id : ids) Close(id);
}

}  // namespace opserve::transport
