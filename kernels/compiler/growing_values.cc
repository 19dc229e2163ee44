#include "kernels/compiler/growing_values.h"

#include <algorithm>

namespace opserve {
namespace {

using Kind = Call::Kind;

bool WorksOnRows(const Call& call, std::string_view op) {
  if (call.kind != Kind::kOp || !call.nested || call.output_count != 1) return false;
  const NodeSpec& node = call.nested->subgraph->nodes[call.nested->node];
  if (node.op != op) return false;
  const auto axis = node.attrs.find("axis");
  if (axis == node.attrs.end()) return true;
  const auto* number = std::get_if<double>(&axis->second.value);
  return number != nullptr && *number == 0;
}

bool Appends(const Call& call) {
  return call.inputs.size() > 1 && WorksOnRows(call, "onnx.Concat");
}
bool Picks(const Call& call) { return call.inputs.size() == 2 && WorksOnRows(call, "onnx.Gather"); }

// Follows each carried value through the calls that pass it on. Values that may share a buffer
// form a set, which grows if a call appends to it and no plan reads it.
class Analysis {
 public:
  explicit Analysis(const Schedule& schedule)
      : calls_(schedule.calls), sets_(schedule.values.size()) {
    for (const Call& call : calls_) Visit(call);
  }

  bool Grows(int value) {
    if (!IsFollowed(value)) return false;
    const Set& set = sets_[Root(value)];
    return set.is_appended_to && !set.is_read;
  }

 private:
  static constexpr int kNone = -1;

  struct Set {
    int parent = kNone;
    bool is_appended_to = false, is_read = false;
  };

  void Visit(const Call& call) {
    const std::span<const int> inputs = call.inputs;
    if (call.kind == Kind::kLoopBegin) return VisitBegin(call);
    if (call.kind == Kind::kLoopEnd) return VisitEnd(call);
    if (call.kind == Kind::kJoin) {
      for (int output = call.first_output; const int input : inputs) PassOn(input, output++);
      return;
    }
    const bool appends = whole_bodies_ == 0 && Appends(call) && IsFollowed(inputs[0]);
    if (appends) {
      PassOn(inputs[0], call.first_output);
      sets_[Root(inputs[0])].is_appended_to = true;
    }
    Read(inputs.subspan(appends || (whole_bodies_ == 0 && Picks(call)) ? 1 : 0));
  }

  void VisitBegin(const Call& begin) {
    Read(std::span(begin.inputs).first(2));
    for (int i = 2; i < std::ssize(begin.inputs); ++i) {
      sets_[begin.first_output + i].parent = begin.first_output + i;
      PassOn(begin.inputs[i], begin.first_output + i);
    }
    whole_bodies_ += NeedsWholeBody(begin);
  }

  void VisitEnd(const Call& end) {
    const Call& begin = calls_[end.target];
    const int carried = static_cast<int>(begin.inputs.size()) - 2;
    Read(std::span(end.inputs).first(1));
    Read(std::span(end.inputs).subspan(1 + carried));
    for (int i = 0; i < carried; ++i) {
      PassOn(end.inputs[1 + i], begin.first_output + 2 + i);
      PassOn(begin.inputs[2 + i], end.first_output + i);
    }
    whole_bodies_ -= NeedsWholeBody(begin);
  }

  // If such a body never runs, only a plan of all of it can tell the types of its scan outputs.
  bool NeedsWholeBody(const Call& begin) const {
    return calls_[begin.target].output_count + 2 != begin.inputs.size() + begin.scan_types.size();
  }

  bool IsFollowed(int value) const { return sets_[value].parent != kNone; }

  int Root(int value) {
    while (sets_[value].parent != value) {
      value = sets_[value].parent = sets_[sets_[value].parent].parent;
    }
    return value;
  }

  void PassOn(int from, int to) {
    if (!IsFollowed(from)) return;
    const int root = Root(from);
    Set& joined = sets_[IsFollowed(to) ? Root(to) : to];
    sets_[root].is_appended_to |= joined.is_appended_to;
    sets_[root].is_read |= joined.is_read;
    joined.parent = root;
  }

  void Read(std::span<const int> values) {
    for (const int value : values) {
      if (IsFollowed(value)) sets_[Root(value)].is_read = true;
    }
  }

  const std::vector<Call>& calls_;
  std::vector<Set> sets_;  // By value. A set's flags are those of its root.
  int whole_bodies_ = 0;   // Among the loops around the present call.
};

}  // namespace

void MarkGrowingValues(Schedule& schedule) {
  if (!schedule.has_loops) return;
  Analysis analysis(schedule);
  for (int value = 0; value < std::ssize(schedule.values); ++value) {
    schedule.values[value].is_growing = analysis.Grows(value);
  }
  for (Call& call : schedule.calls) {
    if (call.kind == Kind::kJoin) {
      const auto outputs = std::span(schedule.values).subspan(call.first_output, call.output_count);
      if (std::ranges::any_of(outputs, &Schedule::ValueInfo::is_growing)) {
        call.kind = Kind::kGrowingJoin;
      }
    } else if (call.kind == Kind::kOp && !call.inputs.empty() &&
               schedule.values[call.inputs[0]].is_growing) {
      call.kind = Appends(call) ? Kind::kAppend : Kind::kPick;
    }
  }
}

}  // namespace opserve
