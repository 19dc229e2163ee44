#include "tests/parser_fuzz/mutate_message.h"

#include <absl/log/check.h>
#include <utf8_validity.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace opserve::fuzzers {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Place = MessageMutator::Place;

// NOLINTBEGIN(bugprone-macro-parentheses): Reflection has a method for each type.
#define GET(Type, place)                                                                      \
  ((place).index < 0                                                                          \
       ? (place).message->GetReflection()->Get##Type(*(place).message, (place).field)         \
       : (place).message->GetReflection()->GetRepeated##Type(*(place).message, (place).field, \
                                                             (place).index))
#define SET(Type, place, value)                                                              \
  ((place).index < 0                                                                         \
       ? (place).message->GetReflection()->Set##Type((place).message, (place).field, value)  \
       : (place).message->GetReflection()->SetRepeated##Type((place).message, (place).field, \
                                                             (place).index, value))
// NOLINTEND(bugprone-macro-parentheses)

Message& MessageAt(const Place& place) {
  const Reflection& reflection = *place.message->GetReflection();
  return place.index < 0
             ? *reflection.MutableMessage(place.message, place.field)
             : *reflection.MutableRepeatedMessage(place.message, place.field, place.index);
}

// All values that are set, at any depth.
void Collect(Message& message, std::vector<Place>& places) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_list = field->is_repeated();
    const int count = is_list ? message.GetReflection()->FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      const Place place = places.emplace_back(Place{&message, field, is_list ? i : -1});
      if (field->message_type() != nullptr) Collect(MessageAt(place), places);
    }
  }
}

// The field's one value, or a new last one.
Place Add(Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return {&message, field, -1};
  const Reflection& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: reflection.AddBool(&message, field, false); break;
    case FieldDescriptor::CPPTYPE_INT32: reflection.AddInt32(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_INT64: reflection.AddInt64(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_UINT32: reflection.AddUInt32(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_UINT64: reflection.AddUInt64(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_FLOAT: reflection.AddFloat(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_DOUBLE: reflection.AddDouble(&message, field, 1); break;
    case FieldDescriptor::CPPTYPE_ENUM: reflection.AddEnumValue(&message, field, 0); break;
    case FieldDescriptor::CPPTYPE_STRING: reflection.AddString(&message, field, ""); break;
    case FieldDescriptor::CPPTYPE_MESSAGE: reflection.AddMessage(&message, field); break;
  }
  return {&message, field, reflection.FieldSize(message, field) - 1};
}

Place AddAny(Message& message, Mutator& mutator) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  return Add(message, type.field(static_cast<int>(mutator.Below(type.field_count()))));
}

void Remove(const Place& place) {
  const auto [message, field, index] = place;
  const Reflection& reflection = *message->GetReflection();
  if (index < 0) return reflection.ClearField(message, field);
  for (int i = index + 1; i < reflection.FieldSize(*message, field); ++i) {
    reflection.SwapElements(message, field, i - 1, i);
  }
  reflection.RemoveLast(message, field);
}

// Mostly small, as sizes and axes are, and else where arithmetic overflows.
int64_t AnyInteger(Mutator& mutator) {
  constexpr int kPowers[] = {4, 5, 8, 12, 16, 20, 24, 30, 31, 31, 32, 40, 47, 48, 53, 62, 63, 63};
  if (!mutator.OneIn(3)) return static_cast<int64_t>(mutator.Below(mutator.OneIn(4) ? 28 : 7)) - 2;
  const uint64_t bits = (uint64_t{1} << mutator.Pick(kPowers)) - mutator.Below(2);
  return static_cast<int64_t>(mutator.OneIn(4) ? -bits : bits);
}

double AnyReal(Mutator& mutator) {
  constexpr double kReals[] = {0.5, 1.5, 1e-3, 1e-40, 65520, FLT_MAX, DBL_MAX, INFINITY, NAN, 0};
  if (!mutator.OneIn(4)) return static_cast<double>(AnyInteger(mutator));
  return mutator.OneIn(4) ? -mutator.Pick(kReals) : mutator.Pick(kReals);
}

// Protobuf refuses to read back a proto3 string that is not UTF-8.
bool MayHold(const FieldDescriptor* field, const std::string& text) {
  return !field->requires_utf8_validation() || utf8_range::IsStructurallyValid(text);
}

}  // namespace

MessageMutator::MessageMutator(const Message& prototype, const std::vector<std::string>& seeds) {
  std::vector<Place> places;
  for (const std::string& bytes : seeds) {
    Message& seed = *seeds_.emplace_back(prototype.New());
    CHECK(seed.ParseFromString(bytes));
    Collect(seed, places);
  }
  for (const Place& place : places) examples_[place.field].push_back(place);
}

void MessageMutator::Mutate(std::string& bytes, Mutator& mutator) const {
  const std::unique_ptr<Message> message(seeds_.front()->New());
  if (!message->ParseFromString(bytes)) message->CopyFrom(*mutator.Pick(seeds_));
  do {
    MutateOnce(*message, mutator);
  } while (mutator.OneIn(3));
  bytes = message->SerializeAsString();
}

void MessageMutator::MutateOnce(Message& root, Mutator& mutator) const {
  std::vector<Place> places;
  Collect(root, places);
  if (places.empty()) return root.CopyFrom(*mutator.Pick(seeds_));
  Place place = mutator.Pick(places);
  // A new name mostly leaves a graph in pieces, so numbers get a second chance.
  if (place.field->cpp_type() >= FieldDescriptor::CPPTYPE_STRING) place = mutator.Pick(places);

  const Place& other = mutator.Pick(places);
  const bool is_text = other.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
  const std::string nearby_text = is_text ? GET(String, other) : "";

  switch (mutator.Below(8)) {
    case 0: return Remove(place);
    case 1: place = Add(*place.message, place.field); break;
    case 2: place = AddAny(*place.message, mutator); break;
    default: break;
  }
  Change(place, nearby_text, mutator);
}

void MessageMutator::Change(const Place& place, const std::string& nearby_text,
                            Mutator& mutator) const {
  const auto examples = examples_.find(place.field);
  const Place* example = examples == examples_.end() ? nullptr : &mutator.Pick(examples->second);
  switch (place.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: return SET(Bool, place, !GET(Bool, place));
    case FieldDescriptor::CPPTYPE_INT32: return SET(Int32, place, AnyInteger(mutator));
    case FieldDescriptor::CPPTYPE_INT64: return SET(Int64, place, AnyInteger(mutator));
    case FieldDescriptor::CPPTYPE_UINT32: return SET(UInt32, place, AnyInteger(mutator));
    case FieldDescriptor::CPPTYPE_UINT64: return SET(UInt64, place, AnyInteger(mutator));
    case FieldDescriptor::CPPTYPE_FLOAT: return SET(Float, place, AnyReal(mutator));
    case FieldDescriptor::CPPTYPE_DOUBLE: return SET(Double, place, AnyReal(mutator));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const google::protobuf::EnumDescriptor& values = *place.field->enum_type();
      return SET(Enum, place, values.value(static_cast<int>(mutator.Below(values.value_count()))));
    }
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text = GET(String, place);
      if (!nearby_text.empty()) {
        text = nearby_text;
      } else if (example != nullptr && !mutator.OneIn(4)) {
        text = GET(String, *example);
      } else {
        mutator.MutateBytes(text);
      }
      if (MayHold(place.field, text)) SET(String, place, text);
      return;
    }
    case FieldDescriptor::CPPTYPE_MESSAGE: {
      Message& part = MessageAt(place);
      if (example != nullptr) return part.CopyFrom(GET(Message, *example));
      return Change(AddAny(part, mutator), nearby_text, mutator);
    }
  }
}

}  // namespace opserve::fuzzers
