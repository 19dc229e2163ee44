#include "kernels/cpu/random/random_bits.h"

#include <algorithm>

#include "kernels/backend/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/random/random_bits.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// WritePhiloxBlock, with a block in each lane wherever their counters differ in only one word.
void WriteBlocks(const uint32_t* key, int64_t begin, int64_t end, int64_t count, uint32_t* output) {
  const hn::ScalableTag<uint32_t> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto a_factor = hn::Set(tag, 0xD2511F53), c_factor = hn::Set(tag, 0xCD9E8D57);
  const int64_t whole_end = std::min(end, count / kPhiloxBlockSize);
  for (int64_t block = begin; block < end;) {
    if (block + lanes > whole_end || key[2] + block + lanes > UINT32_MAX) {
      WritePhiloxBlock(key, block++, count, output);
      continue;
    }
    auto a = hn::Iota(tag, key[2] + static_cast<uint32_t>(block));
    auto b = hn::Set(tag, key[3]), c = hn::Set(tag, key[4]), d = hn::Set(tag, key[5]);
    for (uint32_t round = 0; round < 10; ++round) {
      const auto next_a =
          hn::Xor3(hn::MulHigh(c, c_factor), b, hn::Set(tag, key[0] + round * 0x9E3779B9));
      const auto next_c =
          hn::Xor3(hn::MulHigh(a, a_factor), d, hn::Set(tag, key[1] + round * 0xBB67AE85));
      b = hn::Mul(c, c_factor);
      d = hn::Mul(a, a_factor);
      a = next_a;
      c = next_c;
    }
    hn::StoreInterleaved4(a, b, c, d, tag, output + block * kPhiloxBlockSize);
    block += lanes;
  }
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(WriteBlocks);

KernelOr PrepareRandomBits(const KernelRequest& request, ThreadPool& pool) {
  constexpr double kBlockNanoseconds = 3;
  const int64_t count = request.output.element_count();
  return MakeKernel(
      KernelSpec::RowMajor("philox", request), [count, &pool](const KernelArgs& args, Stream&) {
        pool.ParallelFor(CeilDiv(count, kPhiloxBlockSize), kBlockNanoseconds,
                         [&](int64_t begin, int64_t end, int) {
                           HWY_DYNAMIC_DISPATCH(WriteBlocks)(args.input<uint32_t>(0), begin, end,
                                                             count, args.output_as<uint32_t>());
                         });
        return absl::OkStatus();
      });
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
