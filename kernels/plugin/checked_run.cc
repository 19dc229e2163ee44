#include "kernels/plugin/checked_run.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <deque>

namespace opserve::plugin {
namespace {

// The copies are not charged to the memory limit.
constexpr int64_t kMaxCheckedBytes = int64_t{64} << 20;
constexpr int64_t kMarginBytes = 4096;
constexpr std::byte kPoison{0xff};
// Unlike kPoison, no number that a kernel is likely to write.
constexpr std::byte kMargin{0xa5};

class FencedBlock {
 public:
  explicit FencedBlock(int64_t bytes)
      : memory_(bytes + 2 * kMarginBytes + Device::kAlignment, kMargin) {
    const auto address = reinterpret_cast<uintptr_t>(memory_.data());
    inside_ = std::span(memory_).subspan(
        kMarginBytes + Device::kAlignment - address % Device::kAlignment, bytes);
    std::ranges::fill(inside_, kPoison);
  }

  std::span<std::byte> inside() const { return inside_; }

  bool IsIntact() const {
    const auto is_margin = [](std::byte byte) { return byte == kMargin; };
    const size_t start = inside_.data() - memory_.data();
    return std::ranges::all_of(std::span(memory_).first(start), is_margin) &&
           std::ranges::all_of(std::span(memory_).subspan(start + inside_.size()), is_margin);
  }

 private:
  std::vector<std::byte> memory_;
  std::span<std::byte> inside_;
};

std::vector<size_t> HashInputs(const KernelSpec& spec, const KernelArgs& args) {
  std::vector<size_t> hashes(args.inputs.size());
  for (size_t i = 0; i < hashes.size(); ++i) {
    hashes[i] =
        absl::HashOf(std::string_view(args.input<char>(i), spec.inputs[i].layout.byte_size()));
  }
  return hashes;
}

}  // namespace

Complaint RunChecked(const KernelSpec& spec, std::span<const Layout> extra_outputs,
                     const KernelArgs& args, absl::FunctionRef<Complaint(const KernelArgs&)> run) {
  int64_t bytes = spec.output.byte_size() + spec.scratch_bytes;
  for (const Layout& extra : extra_outputs) bytes += extra.byte_size();
  if (bytes > kMaxCheckedBytes) return run(args);

  const FencedBlock scratch(spec.scratch_bytes);
  std::deque<FencedBlock> outputs;
  outputs.emplace_back(spec.output.byte_size());
  std::vector<std::byte*> extras(extra_outputs.size());
  for (size_t i = 0; i < extras.size(); ++i) {
    extras[i] = outputs.emplace_back(extra_outputs[i].byte_size()).inside().data();
  }
  const std::vector<size_t> hashes = HashInputs(spec, args);
  if (Complaint complaint =
          run({args.inputs, outputs[0].inside().data(), scratch.inside().data(), extras})) {
    return complaint;
  }
  if (!std::ranges::all_of(outputs, &FencedBlock::IsIntact)) return "it wrote outside its output";
  if (!scratch.IsIntact()) return "it wrote outside its scratch";
  if (HashInputs(spec, args) != hashes) return "it wrote to an input";
  for (size_t i = 0; i < outputs.size(); ++i)
    std::ranges::copy(outputs[i].inside(), OutputOf(args, i));
  return std::nullopt;
}

}  // namespace opserve::plugin
