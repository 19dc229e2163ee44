#include "kernels/cpu/onednn.h"

#include <algorithm>
#include <cmath>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>

namespace opserve::cpu::onednn {
namespace {

// Plans keep their own primitives, so the cache only saves compiling a layer that repeats.
constexpr int kCachedPrimitives = 64;

class PoolAdapter final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  PoolAdapter(ThreadPool& pool, int task_count) : pool_(pool), task_count_(task_count) {}

  int get_num_threads() const override { return task_count_; }
  bool get_in_parallel() const override { return ThreadPool::InLoop(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    // The cost is unknown, so tasks are always spread over threads, with a yield after each.
    constexpr double kTaskCost = 1e8;
    pool_.ParallelFor(count, kTaskCost, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) task(static_cast<int>(i), count);
    });
  }

 private:
  ThreadPool& pool_;
  int task_count_;
};

// Calls into oneDNN for that many threads. An exception becomes an error with the given reason.
absl::Status Call(int task_count, Reason reason, absl::FunctionRef<void()> call) {
  dnnl_threadpool_interop_set_max_concurrency(task_count);  // Per calling thread.
  try {
    call();
    return absl::OkStatus();
  } catch (const dnnl::error& error) {
    return Error(error.status == dnnl_out_of_memory ? Reason::kOutOfMemory : reason, "oneDNN: {}",
                 error.what());
  }
}

void Execute(ThreadPool& pool, int task_count, const dnnl::primitive& primitive,
             const std::unordered_map<int, dnnl::memory>& arguments) {
  PoolAdapter adapter(pool, task_count);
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

// Or their gradient.
dnnl::memory::desc WeightsOf(const dnnl::primitive_desc& descriptor) {
  const dnnl::memory::desc weights = descriptor.weights_desc();
  return weights.is_zero() ? descriptor.diff_weights_desc(0) : weights;
}

// oneDNN cuts its work into one task for each thread, and a run can yield only between tasks. So a
// long convolution or matmul is planned for more threads than there are.
int TasksPerThread(const dnnl::primitive_desc& descriptor, int thread_count) {
  constexpr double kLongTask = 1e10, kTask = 2e9, kMaxTasks = 512;  // The first two: multiply-adds.
  const bool is_backward = descriptor.dst_desc().is_zero();
  const dnnl::memory::dims output =
      (is_backward ? descriptor.diff_dst_desc(0) : descriptor.dst_desc()).get_dims();
  const int64_t depth = descriptor.get_kind() == dnnl::primitive::kind::matmul
                            ? descriptor.src_desc().get_dims().back()
                            : Product(WeightsOf(descriptor).get_dims()) / output[1];
  const double share =
      static_cast<double>(Product(output)) * static_cast<double>(depth) / thread_count;
  if (share < kLongTask) return 1;
  return static_cast<int>(std::ceil(std::min(share / kTask, kMaxTasks / thread_count)));
}

// Scratch grows with the threads, and their number may also sway the choice of kernel.
bool IsAsGood(const dnnl::primitive_desc& finer, const dnnl::primitive_desc& plain) {
  constexpr size_t kMaxExtraScratch = 32 << 20;
  return std::string_view(finer.impl_info_str()) == plain.impl_info_str() &&
         WeightsOf(finer) == WeightsOf(plain) &&
         finer.scratchpad_desc().get_size() <=
             plain.scratchpad_desc().get_size() + kMaxExtraScratch;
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
  return {ToDims(layout.shape), DataTypeOf(layout.dtype), ToDims(layout.strides)};
}

dnnl::memory::desc DescribeAny(const TensorType& type) {
  return {ToDims(type.shape), DataTypeOf(type.dtype), dnnl::memory::format_tag::any};
}

dnnl::primitive_attr Attributes(const Epilogue& epilogue, const Layout& residual) {
  dnnl::post_ops post_ops;
  if (epilogue.residual) post_ops.append_binary(dnnl::algorithm::binary_add, Describe(residual));
  if (epilogue.ActivationIs(Opcode::kHardSwish)) {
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
  const int threads = pool.thread_count();
  int each = 1;
  RETURN_IF_ERROR(Call(threads, Reason::kUnsupported, [&] {
    primitive = Primitive(pool, threads, describe());
    each = TasksPerThread(primitive->descriptor_, threads);
  }));
  for (; each > 1 && primitive->task_count_ == threads; each /= 2) {
    Call(each * threads, Reason::kUnsupported, [&] {
      const dnnl::primitive_desc finer = describe();
      if (IsAsGood(finer, primitive->descriptor_))
        primitive = Primitive(pool, each * threads, finer);
    }).IgnoreError();  // The plain one will do.
  }
  return *std::move(primitive);
}

int64_t Primitive::scratch_bytes() const {
  return static_cast<int64_t>(descriptor_.scratchpad_desc().get_size());
}

dnnl::memory::desc Primitive::DescriptionOf(int argument) const {
  return descriptor_.query_md(dnnl::query::exec_arg_md, argument);
}

Packing Primitive::WeightPacking(const Layout& source) const {
  const dnnl::memory::desc target = WeightsOf(descriptor_);
  const auto reorder = [pool = pool_](const dnnl::memory::desc& from,
                                      const dnnl::memory::desc& to) {
    return [=](const std::byte* read, std::byte* written, Stream&) {
      return Call(pool->thread_count(), Reason::kInternal, [&] {
        const dnnl::memory in = MemoryAt(from, read), out = MemoryAt(to, written);
        Execute(*pool, pool->thread_count(), dnnl::reorder(in, out),
                {{DNNL_ARG_FROM, in}, {DNNL_ARG_TO, out}});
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
  return Call(task_count_, Reason::kInternal, [&] {
    std::unordered_map<int, dnnl::memory> memories;
    for (const auto& [id, data] : arguments) {
      memories.emplace(id, MemoryAt(DescriptionOf(id), data));
    }
    if (scratch_bytes() > 0) {
      memories.emplace(DNNL_ARG_SCRATCHPAD, MemoryAt(descriptor_.scratchpad_desc(), scratch));
    }
    Execute(*pool_, task_count_, primitive_, memories);
  });
}

}  // namespace opserve::cpu::onednn
