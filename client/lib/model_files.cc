#include "client/lib/model_files.h"

#include <google/protobuf/wire_format_lite.h>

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

using Locations = std::set<std::string>;

Locations OnnxLocations(std::string_view model) {
  outline::Model parsed;
  return parsed.ParseFromString(model) ? LocationFinder(parsed).locations : Locations();
}

// Adds the strings that these numbers of nested fields lead to. It copies nothing else.
void CollectAt(std::span<const int> fields, std::string_view message, Locations& found) {
  using google::protobuf::internal::WireFormatLite;
  if (fields.empty()) {
    found.emplace(message);
    return;
  }
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(message.data()),
                                               static_cast<int>(message.size()));
  while (const uint32_t tag = input.ReadTag()) {
    int length = 0;
    if (tag != WireFormatLite::MakeTag(fields[0], WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      if (!WireFormatLite::SkipField(&input, tag)) return;
    } else if (input.ReadVarintSizeAsInt(&length) && input.Skip(length)) {
      CollectAt(fields.subspan(1), message.substr(input.CurrentPosition() - length, length), found);
    } else {
      return;
    }
  }
}

Locations MindirLocations(std::string_view model) {
  // graph.parameters.external_data.location of proto/mindspore/mindir.proto.
  constexpr int kFields[] = {7, 3, 12, 1};
  Locations found;
  CollectAt(kFields, model, found);
  return found;
}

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

Array ReadModelFile(const fs::path& path, ModelFormat format) {
  if (const int64_t size = SizeOf(path); size > INT_MAX) {
    Throw(Reason::kInvalidFile,
          "it has {}, and {} file must be under 2 GiB; save its weights as external data",
          FormatBytes(size), format == ModelFormat::kOnnx ? "an ONNX" : "a MindIR");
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

std::map<std::string, fs::path> FindDataFiles(const Array& model, ModelFormat format,
                                              const fs::path& model_path) {
  const std::string_view bytes(reinterpret_cast<const char*>(model.bytes().data()),
                               model.bytes().size());
  std::map<std::string, fs::path> paths;
  for (const std::string& location :
       format == ModelFormat::kOnnx ? OnnxLocations(bytes) : MindirLocations(bytes)) {
    paths.emplace(location, InContext(fmt::format("external data {:?}", location),
                                      [&] { return Resolve(location, model_path); }));
  }
  return paths;
}

}  // namespace opserve::client::internal
