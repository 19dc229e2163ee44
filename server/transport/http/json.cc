#include "server/transport/http/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

namespace opserve::http {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// One value of a field. `index` counts only if the field is repeated.
Json ValueOf(const Message& message, const FieldDescriptor* field, int index = 0) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
#define GET(Type)                                                             \
  (field->is_repeated() ? reflection.GetRepeated##Type(message, field, index) \
                        : reflection.Get##Type(message, field))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: return GET(Bool);
    case FieldDescriptor::CPPTYPE_INT32: return GET(Int32);
    case FieldDescriptor::CPPTYPE_INT64: return GET(Int64);
    case FieldDescriptor::CPPTYPE_UINT32: return GET(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64: return GET(UInt64);
    case FieldDescriptor::CPPTYPE_FLOAT: return GET(Float);
    case FieldDescriptor::CPPTYPE_DOUBLE: return GET(Double);
    case FieldDescriptor::CPPTYPE_ENUM: return GET(Enum)->name();
    case FieldDescriptor::CPPTYPE_STRING: return GET(String);
    case FieldDescriptor::CPPTYPE_MESSAGE: break;
  }
  return ToJson(GET(Message));
#undef GET
}

Json ItemsOf(const Message& message, const FieldDescriptor* field) {
  Json items = field->is_map() ? Json::object() : Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    Json item = ValueOf(message, field, i);
    if (field->is_map()) {
      const Json& key = Member(item, "key");
      items[key.is_string() ? key.get<std::string>() : Dump(key)] = Member(item, "value");
    } else {
      items.push_back(std::move(item));
    }
  }
  return items;
}

absl::StatusOr<const Json*> TypedMember(const Json& object, std::string_view key,
                                        std::string_view what, Json::value_t type,
                                        std::string_view expected) {
  const Json& value = Member(object, key);
  if (value.is_null() || value.type() == type) return &value;
  return Mismatch(fmt::format("{:?} of {}", key, what), expected, value);
}

}  // namespace

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Json ToJson(const Message& message) {
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->is_repeated()) {
      object[field->name()] = ItemsOf(message, field);
    } else if (!field->has_presence() || message.GetReflection()->HasField(message, field)) {
      object[field->name()] = ValueOf(message, field);
    }
  }
  return object;
}

absl::Status Mismatch(std::string_view what, std::string_view expected, const Json& value) {
  return Error(Reason::kInvalidRequest, "{} must be {}, got {:.60}", what, expected,
               value.is_structured() ? fmt::format("an {}", value.type_name()) : Dump(value));
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

absl::StatusOr<std::string> StringMember(const Json& object, std::string_view key,
                                         std::string_view what) {
  ASSIGN_OR_RETURN(const Json* value,
                   TypedMember(object, key, what, Json::value_t::string, "a string"));
  return value->is_null() ? "" : value->get<std::string>();
}

absl::StatusOr<uint64_t> SizeMember(const Json& object, std::string_view key,
                                    std::string_view what) {
  ASSIGN_OR_RETURN(const Json* value, TypedMember(object, key, what, Json::value_t::number_unsigned,
                                                  "an integer of 0 or more"));
  return value->is_null() ? 0 : value->get<uint64_t>();
}

absl::StatusOr<bool> BoolMember(const Json& object, std::string_view key, std::string_view what) {
  ASSIGN_OR_RETURN(const Json* value,
                   TypedMember(object, key, what, Json::value_t::boolean, "true or false"));
  return !value->is_null() && value->get<bool>();
}

absl::StatusOr<const Json*> ArrayMember(const Json& object, std::string_view key,
                                        std::string_view what) {
  return TypedMember(object, key, what, Json::value_t::array, "an array");
}

absl::StatusOr<const Json*> ObjectMember(const Json& object, std::string_view key,
                                         std::string_view what) {
  return TypedMember(object, key, what, Json::value_t::object, "an object");
}

}  // namespace opserve::http
