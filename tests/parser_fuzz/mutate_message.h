// Changes a Protobuf message field by field, so that the result still parses.
#pragma once

#include <google/protobuf/message.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/parser_fuzz/mutator.h"

namespace opserve::fuzzers {

class MessageMutator {
 public:
  // New strings and parts are often taken from `seeds`, which are messages of `prototype`'s type.
  MessageMutator(const google::protobuf::Message& prototype, const std::vector<std::string>& seeds);

  // Bytes that are no such message become a seed.
  void Mutate(std::string& bytes, Mutator& mutator) const;

  // One value of a field. `index` is -1 unless the field is repeated.
  struct Place {
    google::protobuf::Message* message;
    const google::protobuf::FieldDescriptor* field;
    int index;
  };

 private:
  void MutateOnce(google::protobuf::Message& root, Mutator& mutator) const;
  void Change(const Place& place, const std::string& nearby_text, Mutator& mutator) const;

  std::vector<std::unique_ptr<google::protobuf::Message>> seeds_;
  std::map<const google::protobuf::FieldDescriptor*, std::vector<Place>> examples_;
};

}  // namespace opserve::fuzzers
