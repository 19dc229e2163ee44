// For `./dev bench --ops`: draws a call of an op as the fuzzer would, and grows it to a given size.
//
//     draw_call ADDRESS OP SEED ELEMENTS FOLDER
//
// It writes the operands as FOLDER/0.npy and so on, and prints the rest as JSON.

#include <absl/time/clock.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/fuzz/recipes.h"
#include "client/cli/fuzz/trial.h"
#include "opserve/client.h"

namespace opserve::fuzz {
namespace {

constexpr int kDraws = 400, kCallsToGrow = 6;
// Work that is more than linear stops growing here.
constexpr double kLongestMilliseconds = 100;

// Real calls keep these small, however large their tensors are.
bool StaysSmall(const std::string& name) {
  static const std::set<std::string> names = {"axes dropped",  "block",
                                              "blocksize",     "divisor_override",
                                              "inputs",        "local_window_size",
                                              "offset groups", "output_height",
                                              "output_width",  "outputs",
                                              "pad_dim_size",  "parts",
                                              "repeats",       "step",
                                              "stride",        "taps",
                                              "window"};
  return names.contains(name);
}

struct Drawn {
  Call call;
  Record record;
  std::vector<Record::key_type> sizes;
  int64_t elements = 0;  // Of its operands and its results.
  double milliseconds = 0;
};

class Drawer {
 public:
  Drawer(const client::Client& client, client::OpInfo op, uint64_t seed)
      : client_(client), op_(std::move(op)), random_(seed) {
    for (const DType dtype : {DType::kFloat32, DType::kInt32, DType::kInt64}) {
      if (op_.dtypes.empty() || std::ranges::count(op_.dtypes, NameOf(dtype)) > 0)
        dtypes_.push_back(dtype);
    }
    if (dtypes_.empty()) dtypes_.push_back(DTypeNamed(op_.dtypes[0]).value_or(DType::kFloat32));
    dtypes_.resize(1);
  }

  // Some calls have no size to grow, so it takes the largest of a few.
  std::optional<Drawn> Draw(int64_t elements) {
    std::optional<Drawn> best;
    for (int draws = 0, grown = 0; draws < kDraws && grown < kCallsToGrow; ++draws) {
      std::optional<Drawn> drawn = Make(Choices(random_));
      if (!drawn) continue;
      ++grown;
      Grow(*drawn, elements);
      if (!best || drawn->elements > best->elements) best = std::move(drawn);
      if (IsGrown(*best, elements)) break;
    }
    return best;
  }

 private:
  static bool IsGrown(const Drawn& drawn, int64_t elements) {
    return drawn.elements >= elements || drawn.milliseconds >= kLongestMilliseconds;
  }

  // Each size in turn, for as long as that is legal and makes the call larger.
  void Grow(Drawn& drawn, int64_t elements) {
    std::vector<Record::key_type> growing = drawn.sizes;
    std::erase_if(growing, [](const auto& size) { return StaysSmall(size.first); });
    for (size_t turn = 0; !growing.empty() && !IsGrown(drawn, elements); ++turn) {
      turn %= growing.size();
      Record record = drawn.record;
      int64_t& size = record[growing[turn]];
      size += 1 + size / 2 + static_cast<int64_t>(random_() % (size / 2 + 1));
      Choices choices(std::move(record));
      choices.LiftBounds();
      std::optional<Drawn> larger = Make(std::move(choices));
      if (larger && larger->elements > drawn.elements) {
        drawn = *std::move(larger);
      } else {
        growing.erase(growing.begin() + static_cast<int64_t>(turn));
      }
    }
  }

  // Unset if the call is illegal.
  std::optional<Drawn> Make(Choices choices) const try {
    const absl::Time start = absl::Now();
    Draft draft(std::move(choices), op_, dtypes_, /*value_seed=*/0, Manner::kPlain);
    const Recipe recipe = FindRecipe(op_);
    recipe != nullptr ? recipe(draft) : GuessCall(draft);
    Drawn drawn{draft.Finish(), draft.record(), draft.sizes()};
    try {
      Measure(drawn);
    } catch (const client::Error& error) {
      drawn.call.output_count = OutputCountFrom(error.what()).value_or(0);
      if (drawn.call.output_count == 0) throw;
      Measure(drawn);
    }
    // Drawing a sparse tensor takes time by its dense size, which its elements do not show.
    drawn.milliseconds =
        std::max(drawn.milliseconds, absl::ToDoubleMilliseconds(absl::Now() - start) / 10);
    return drawn;
  } catch (const client::Error& error) {
    if (error.code() == client::Code::kUnavailable) throw;
    return std::nullopt;
  } catch (const std::length_error&) {  // A grown size has made another negative.
    return std::nullopt;
  }

  void Measure(Drawn& drawn) const {
    const client::Reproducer test = TestOf(drawn.call);
    const auto outputs =
        client_.Build(test.network).RunResident({test.inputs.begin(), test.inputs.end()});
    const auto count = [&](const client::TensorType& type) {
      drawn.elements += Product(Dims(type.shape.begin(), type.shape.end()));
    };
    for (const Call::Operand& operand : drawn.call.operands) count(operand.value.type());
    for (const auto& [name, output] : outputs) count(output.Type());
    drawn.milliseconds = outputs.begin()->second.Wait().compute_ms;
  }

  const client::Client& client_;
  const client::OpInfo op_;
  std::mt19937_64 random_;
  std::vector<DType> dtypes_;
};

nlohmann::json ToJson(const client::Attr& attr) {
  const auto convert = []<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, client::Attr::List>) {
      nlohmann::json items = nlohmann::json::array();
      for (const client::Attr& item : value) items.push_back(ToJson(item));
      return items;
    } else {
      return nlohmann::json(value);
    }
  };
  return std::visit(convert, attr.value());
}

int Main(const std::vector<std::string>& arguments) {
  const client::Client client(arguments.at(1));
  const std::vector<client::OpInfo> ops = client.Ops();
  const auto op = std::ranges::find(ops, arguments.at(2), &client::OpInfo::name);
  if (op == ops.end() || RunsOtherOps(*op))
    throw std::invalid_argument("it has no calls of its own");
  const std::optional<Drawn> drawn =
      Drawer(client, *op, std::stoull(arguments.at(3))).Draw(std::stoll(arguments.at(4)));
  if (!drawn) throw std::invalid_argument("no legal call was drawn");

  const Call& call = drawn->call;
  const std::filesystem::path folder = arguments.at(5);
  for (size_t i = 0; i < call.operands.size(); ++i) {
    call.operands[i].value.Save(folder / (std::to_string(i) + ".npy"));
  }
  nlohmann::json attrs = nlohmann::json::object();
  for (const auto& [name, attr] : call.attrs) attrs[name] = ToJson(attr);
  std::cout << nlohmann::json{
      {"attrs", attrs}, {"operands", call.operands.size()}, {"outputs", call.output_count}};
  return 0;
}

}  // namespace
}  // namespace opserve::fuzz

int main(int argc, char** argv) try {
  return opserve::fuzz::Main({argv, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
