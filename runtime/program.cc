#include "runtime/program.h"

#include <google/protobuf/util/json_util.h>

#include "base/error.h"

namespace sce {

std::string ToJson(const pb::Program& program) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(program, &json, options).ok()) {
    throw std::logic_error("a program cannot be written as JSON");
  }
  return json;
}

pb::Program ProgramFromJson(const std::string& json) {
  pb::Program program;
  if (const auto status = google::protobuf::util::JsonStringToMessage(json, &program);
      !status.ok()) {
    throw InputError("malformed program: " + status.ToString());
  }
  return program;
}

}  // namespace sce
