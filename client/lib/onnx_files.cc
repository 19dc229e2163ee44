#include "client/lib/onnx_files.h"

#include <algorithm>
#include <climits>
#include <set>

#include "client/lib/bridge.h"
#include "client/workload/files.h"
#include "proto/opserve/outline/v1/outline.pb.h"

namespace opserve::client::internal {
namespace {

namespace fs = std::filesystem;
namespace outline = opserve::outline::v1;

void CheckReadable(const std::error_code& error) {
  if (error) Throw(Reason::kInvalidFile, "cannot read it: {}", error.message());
}

int64_t SizeOf(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  CheckReadable(error);
  return static_cast<int64_t>(size);
}

fs::path RealPath(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  CheckReadable(error);
  return real;
}

class LocationFinder {
 public:
  explicit LocationFinder(const outline::Model& model) {
    Visit(model.graph());
    for (const outline::Function& function : model.functions()) {
      VisitAll(function.nodes());
      VisitAll(function.default_attributes());
    }
  }

  std::set<std::string> locations;

 private:
  void VisitAll(const auto& items) {
    for (const auto& item : items) Visit(item);
  }
  void Visit(const outline::Graph& graph) {
    VisitAll(graph.nodes());
    VisitAll(graph.initializers());
    VisitAll(graph.sparse_initializers());
  }
  void Visit(const outline::Node& node) { VisitAll(node.attributes()); }
  void Visit(const outline::Attribute& attribute) {
    Visit(attribute.tensor());
    Visit(attribute.sparse_tensor());
    if (attribute.has_graph()) Visit(attribute.graph());
  }
  void Visit(const outline::SparseTensor& sparse) {
    Visit(sparse.values());
    Visit(sparse.indices());
  }
  void Visit(const outline::Tensor& tensor) {
    for (const outline::Tensor::Entry& entry : tensor.external_data()) {
      if (tensor.is_external() && entry.key() == "location") locations.insert(entry.value());
    }
  }
};

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path Resolve(const fs::path& location, const fs::path& model_path) {
  if (location.is_absolute() || std::ranges::count(location, "..") > 0) {
    Throw(Reason::kInvalidFile,
          "a location must stay in the model's folder, so it cannot be absolute or hold \"..\"");
  }
  const fs::path folder = RealPath(fs::absolute(model_path).parent_path());
  fs::path path = RealPath(folder / location);
  // In a download cache, the model and its data are both links into one other folder.
  if (!IsWithin(path, folder) && !IsWithin(path, RealPath(model_path).parent_path())) {
    Throw(Reason::kInvalidFile, "it links to {:?}, outside the model's folder", path.string());
  }
  return path;
}

}  // namespace

Array ReadModelFile(const fs::path& path) {
  if (const int64_t size = SizeOf(path); size > INT_MAX) {
    Throw(Reason::kInvalidFile,
          "it has {}, and an ONNX file must be under 2 GiB; save its weights as external data",
          FormatBytes(size));
  }
  return ReadDataFile(path);
}

Array ReadDataFile(const fs::path& path) {
  const int64_t size = SizeOf(path);
  std::ifstream stream = workload::OpenFile(path);
  const opserve::Tensor bytes = Unwrap(opserve::Tensor::Allocate({opserve::DType::kUint8, {size}}));
  if (!stream.read(reinterpret_cast<char*>(bytes.data()), size)) {
    Throw(Reason::kInvalidFile, "cannot read it: got {} of its {} bytes", stream.gcount(), size);
  }
  return FromCore(bytes);
}

std::map<std::string, fs::path> FindDataFiles(const Array& model, const fs::path& model_path) {
  outline::Model parsed;
  if (!parsed.ParseFromArray(model.bytes().data(), static_cast<int>(model.bytes().size()))) {
    return {};
  }
  std::map<std::string, fs::path> paths;
  for (const std::string& location : LocationFinder(parsed).locations) {
    paths.emplace(location, InContext(fmt::format("external data {:?}", location),
                                      [&] { return Resolve(location, model_path); }));
  }
  return paths;
}

}  // namespace opserve::client::internal
