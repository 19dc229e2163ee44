#include "kernels/cpu/onednn.h"

#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>

namespace opserve::cpu::onednn {
namespace {

// Plans keep their own primitives, so the cache only saves compiling a layer that repeats.
constexpr int kCachedPrimitives = 64;

class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit PoolAdapter(ThreadPool& pool) : pool_(pool) {}

  int get_num_threads() const override { return pool_.thread_count(); }
  bool get_in_parallel() const override { return ThreadPool::InLoop(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    constexpr double kAlwaysWorthSharing = 1e6;
    pool_.ParallelFor(count, kAlwaysWorthSharing, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) task(static_cast<int>(i), count);
    });
  }

 private:
  ThreadPool& pool_;
};

// Calls into oneDNN for the pool's threads. An exception becomes an error with the given reason.
absl::Status Call(const ThreadPool& pool, Reason reason, absl::FunctionRef<void()> call) {
  dnnl_threadpool_interop_set_max_concurrency(pool.thread_count());  // Per calling thread.
  try {
    call();
    return absl::OkStatus();
  } catch (const dnnl::error& error) {
    return Error(error.status == dnnl_out_of_memory ? Reason::kOutOfMemory : reason, "oneDNN: {}",
                 error.what());
  }
}

void Execute(ThreadPool& pool, const dnnl::primitive& primitive,
             const std::unordered_map<int, dnnl::memory>& arguments) {
  PoolAdapter adapter(pool);
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(Engine(), &adapter);
  primitive.execute(stream, arguments);
  stream.wait();
}

dnnl::memory MemoryAt(const dnnl::memory::desc& description, const std::byte* data) {
  return {description, Engine(), const_cast<std::byte*>(data)};
}

dnnl::memory::data_type DataTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return dnnl::memory::data_type::f16;
    case DType::kBFloat16: return dnnl::memory::data_type::bf16;
    case DType::kFloat32: return dnnl::memory::data_type::f32;
    default: return dnnl::memory::data_type::undef;
  }
}

}  // namespace

std::string Version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
}

const dnnl::engine& Engine() {
  static const dnnl::engine engine = [] {
    dnnl::set_primitive_cache_capacity(kCachedPrimitives);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return engine;
}

dnnl::memory::desc Describe(const Layout& layout) {
  return {layout.shape, DataTypeOf(layout.dtype), layout.strides};
}

dnnl::memory::desc DescribeAny(const TensorType& type) {
  return {type.shape, DataTypeOf(type.dtype), dnnl::memory::format_tag::any};
}

dnnl::primitive_attr Attributes(const Epilogue& epilogue, const Layout& residual) {
  dnnl::post_ops post_ops;
  if (epilogue.residual) post_ops.append_binary(dnnl::algorithm::binary_add, Describe(residual));
  if (epilogue.activation == Activation::kHardSwish) {
    post_ops.append_eltwise(dnnl::algorithm::eltwise_hardswish, 1.0f / 6, 0.5f);
  }
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_post_ops(post_ops);
  return attributes;
}

absl::StatusOr<Primitive> Primitive::Create(ThreadPool& pool,
                                            absl::FunctionRef<dnnl::primitive_desc()> describe) {
  std::optional<Primitive> primitive;
  RETURN_IF_ERROR(
      Call(pool, Reason::kUnsupported, [&] { primitive = Primitive(pool, describe()); }));
  return *std::move(primitive);
}

int64_t Primitive::scratch_bytes() const {
  return static_cast<int64_t>(descriptor_.scratchpad_desc().get_size());
}

dnnl::memory::desc Primitive::DescriptionOf(int argument) const {
  return descriptor_.query_md(dnnl::query::exec_arg_md, argument);
}

Packing Primitive::WeightPacking(const Layout& source) const {
  const dnnl::memory::desc target = DescriptionOf(DNNL_ARG_WEIGHTS);
  const auto reorder = [pool = pool_](const dnnl::memory::desc& from,
                                      const dnnl::memory::desc& to) {
    return [=](const std::byte* read, std::byte* written, Stream&) {
      return Call(*pool, Reason::kInternal, [&] {
        const dnnl::memory in = MemoryAt(from, read), out = MemoryAt(to, written);
        Execute(*pool, dnnl::reorder(in, out), {{DNNL_ARG_FROM, in}, {DNNL_ARG_TO, out}});
      });
    };
  };
  const dnnl::memory::desc plain = Describe(source);
  // Narrower floats may pass through float32, and lose their subnormals on the way.
  const bool is_lossless =
      source.dtype == DType::kFloat32 && target.get_data_type() == plain.get_data_type();
  return {fmt::format("oneDNN type {} sizes {} strides {} blocks {} on {}",
                      static_cast<int>(target.get_data_type()), target.get_padded_dims(),
                      target.get_strides(), target.get_inner_blks(), target.get_inner_idxs()),
          static_cast<int64_t>(target.get_size()), reorder(plain, target),
          is_lossless ? decltype(Packing::unpack)(reorder(target, plain)) : nullptr};
}

absl::Status Primitive::Run(std::span<const Argument> arguments, std::byte* scratch) const {
  return Call(*pool_, Reason::kInternal, [&] {
    std::unordered_map<int, dnnl::memory> memories;
    for (const auto& [id, data] : arguments) {
      memories.emplace(id, MemoryAt(DescriptionOf(id), data));
    }
    if (scratch_bytes() > 0) {
      memories.emplace(DNNL_ARG_SCRATCHPAD, MemoryAt(descriptor_.scratchpad_desc(), scratch));
    }
    Execute(*pool_, primitive_, memories);
  });
}

}  // namespace opserve::cpu::onednn
