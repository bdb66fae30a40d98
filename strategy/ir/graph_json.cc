#include "strategy/ir/graph_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "strategy/ir/lowering/scalar.h"

namespace sce {
namespace graph_json {
namespace {

using nlohmann::json;
using Kind = Argument::Kind;

constexpr int kFormat = 1;
constexpr int kMaxNesting = 48;
constexpr size_t kMaxRank = 64;
// Offsets and byte counts then fit 64 bits with room to spare.
constexpr double kMaxElements = 0x1p52;

void Require(bool condition, std::string_view what) {
  if (!condition) throw InputError(fmt::format("the exported graph cannot be used: {}", what));
}

// A formula is a number, {"symbol": NUMBER}, or [OPERATION, FIRST, SECOND].
Extent ReadExtent(const json& formula, const SizeRanges& ranges) {
  if (formula.is_number()) return formula.get<int64_t>();
  if (formula.is_object()) {
    const auto number = formula.at("symbol").get<size_t>();
    Require(number < ranges.sizes.size(), "a symbol's number is out of range");
    return ranges.sizes[number];
  }
  const Extent a = ReadExtent(formula.at(1), ranges), b = ReadExtent(formula.at(2), ranges);
  const json& operation = formula.at(0);
  if (operation == "+") return a + b;
  if (operation == "*") return a * b;
  if (operation == "min") return Lesser(a, b);
  if (operation == "max") return Greater(a, b);
  Require(operation == "//" && b.hint() > 0, "a size has an unknown operation");
  return FloorDiv(a, b);
}

// The same in float64, with {"size": FORMULA} for a part that is whole.
Expr ReadReal(const json& formula, const SizeRanges& ranges) {
  if (formula.is_number()) return FloatConst(formula.get<double>(), DType::kF64);
  if (formula.contains("size"))
    return Cast(IndexConst(ReadExtent(formula["size"], ranges)), DType::kF64);
  if (formula.is_object())
    return Call("from_bits", DType::kF64, {IndexConst(ReadExtent(formula, ranges))});
  const lowering::Scalar a = ReadReal(formula.at(1), ranges), b = ReadReal(formula.at(2), ranges);
  const json& operation = formula.at(0);
  if (operation == "+" || operation == "*") return (operation == "+" ? a + b : a * b).expr();
  Require(operation == "/" || operation == "pow", "a number has an unknown operation");
  return (operation == "/" ? a / b : Power(a, b)).expr();
}

SizeRanges ReadRanges(const json& fields) {
  SizeRanges ranges{.most_product = fields.at("most_product").get<int64_t>()};
  Require(fields.at("symbols").size() <= kMostSymbols, "more than 16 of its sizes vary");
  for (const json& each : fields.at("symbols")) {
    const Symbol& symbol = ranges.symbols.emplace_back(
        Symbol{each.at("name").get<std::string>(), each.value("least", int64_t{1}),
               each.value("most", int64_t{1}), each.value("divisor", int64_t{1}),
               each.at("hint").get<int64_t>(), each.value("is_real", false)});
    Require(symbol.divisor > 0 && symbol.least > 0 && symbol.least <= symbol.most,
            "a size has a malformed range");
    ranges.sizes.push_back(
        Extent::OfSymbol(static_cast<int>(ranges.sizes.size()), symbol, ranges.most_product));
  }
  for (const json& each : fields.at("samples")) {
    ranges.samples.push_back(
        {each.at("values").get<std::vector<int64_t>>(), each.at("sizes").dump()});
    Require(ranges.samples.back().values.size() == ranges.sizes.size(), "a sample is malformed");
  }
  return ranges;
}

TensorType ReadTensor(const json& fields, SizeRanges& ranges) {
  const std::optional<DType> type = ParseDType(fields.at("dtype").get<std::string>());
  Require(type.has_value() && type != DType::kIndex, "a tensor has an unknown type");
  TensorType tensor{.type = type.value_or(DType::kF32),
                    .offset = ReadExtent(fields.at("offset"), ranges)};
  for (const json& each : fields.at("shape")) tensor.shape.push_back(ReadExtent(each, ranges));
  for (const json& each : fields.at("strides")) tensor.strides.push_back(ReadExtent(each, ranges));
  Require(tensor.shape.size() == tensor.strides.size() && tensor.shape.size() <= kMaxRank &&
              tensor.offset.hint() >= 0,
          "a tensor has a malformed layout");
  double elements = 1;
  auto span = static_cast<double>(tensor.offset);
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    const Extent size = tensor.shape[i];
    Require(size.hint() >= 0 && tensor.strides[i].hint() >= 0, "a size or stride is negative");
    elements *= std::max(1.0, static_cast<double>(size));
    span += static_cast<double>(size) * static_cast<double>(tensor.strides[i]);
    if (size.varies() && size.least() < 1 && std::ranges::count(ranges.positive, size) == 0) {
      ranges.positive.push_back(size);
    }
  }
  Require(std::max(elements, span) <= kMaxElements, "a tensor has more than 2^52 elements");
  return tensor;
}

class Reader {
 public:
  Graph Read(const json& root) {
    Require(root.at("format") == kFormat, "its format is not known to this release");
    Graph graph;
    if (root.contains("ranges")) ranges_ = ReadRanges(root["ranges"]);
    for (const json& tensor : root.at("tensors"))
      graph.tensors.push_back(ReadTensor(tensor, ranges_));
    std::erase_if(ranges_.samples, [&](const SizeRanges::Sample& sample) {
      return std::ranges::any_of(ranges_.positive,
                                 [&](Extent each) { return each.At(sample.values) < 1; });
    });
    graph.ranges = ranges_;
    defined_.assign(graph.tensors.size(), false);
    for (const json& input : root.at("inputs")) graph.inputs.push_back(ReadInput(input));
    for (const json& operation : root.at("operations")) {
      graph.operations.push_back(ReadOperation(operation));
    }
    for (const json& output : root.at("outputs")) {
      const auto updates = output.at("updates").get<int64_t>();
      Require(updates >= -1 && updates < std::ssize(graph.inputs), "an output updates no input");
      graph.outputs.push_back({Use(output.at("tensor")), static_cast<int>(updates)});
    }
    for (const json& pair : root.value("calls", json::array())) {
      graph.calls[Use(pair.at(0))] = pair.at(1).get<std::string>();
    }
    graph.dropout_disabled = root.at("dropout_disabled").get<bool>();
    return graph;
  }

 private:
  int Index(const json& number) const {
    const auto index = number.get<int64_t>();
    Require(index >= 0 && index < std::ssize(defined_), "a tensor's number is out of range");
    return static_cast<int>(index);
  }
  int Define(const json& number) {
    const int index = Index(number);
    Require(!defined_[index], "a tensor is defined twice");
    defined_[index] = true;
    return index;
  }
  int Use(const json& number) const {
    Require(defined_[Index(number)], "a tensor is used before it is defined");
    return Index(number);
  }

  GraphInput ReadInput(const json& fields) {
    constexpr std::array<std::string_view, 4> kKinds = {"user", "parameter", "buffer", "constant"};
    const auto kind =
        std::ranges::find(kKinds, fields.at("kind").get<std::string>()) - kKinds.begin();
    Require(kind < std::ssize(kKinds), "an input has an unknown kind");
    return {fields.at("name").get<std::string>(), static_cast<InputKind>(kind),
            Define(fields.at("tensor")), fields.value("distribution", "")};
  }

  Operation ReadOperation(const json& fields) {
    Operation operation{.op = fields.at("op").get<std::string>(), .line = fields.value("line", 0)};
    for (const json& pair : fields.at("arguments")) {
      operation.arguments.emplace_back(pair.at(0).get<std::string>(), ReadArgument(pair.at(1)));
    }
    for (const json& result : fields.at("results")) {
      operation.results.push_back(result == -1 ? -1 : Define(result));
    }
    return operation;
  }

  Argument ReadArgument(const json& value) const {
    if (value.is_null()) return {};
    if (value.is_boolean()) return {.kind = Kind::kBool, .integer = value.get<bool>() ? 1 : 0};
    if (value.is_number_integer()) return {.kind = Kind::kInt, .integer = value.get<int64_t>()};
    if (value.is_number()) return {.kind = Kind::kFloat, .real = value.get<double>()};
    if (value.is_string()) return {.kind = Kind::kString, .text = value.get<std::string>()};
    if (value.is_array()) {
      Argument list{.kind = Kind::kList};
      for (const json& item : value) list.items.push_back(ReadArgument(item));
      return list;
    }
    if (value.contains("tensor")) return {.kind = Kind::kTensor, .integer = Use(value["tensor"])};
    if (value.contains("size"))
      return {.kind = Kind::kInt, .integer = ReadExtent(value["size"], ranges_)};
    if (value.contains("real"))
      return {.kind = Kind::kFloat, .formula = ReadReal(value["real"], ranges_)};
    if (value.contains("enum"))
      return {.kind = Kind::kEnum, .text = value["enum"].get<std::string>()};
    const auto text = value.at("float").get<std::string>();
    return {.kind = Kind::kFloat, .real = std::strtod(text.c_str(), nullptr)};
  }

  SizeRanges ranges_;
  std::vector<bool> defined_;
};

json WriteExtent(Extent extent, Shape& formulas) {
  if (!extent.varies()) return extent.hint();
  formulas.push_back(extent);
  return {{"formula", extent.Spelled()}};
}

json WriteShape(const Shape& shape, Shape& formulas) {
  json list = json::array();
  for (const Extent extent : shape) list.push_back(WriteExtent(extent, formulas));
  return list;
}

json WriteView(int64_t tensor, const std::map<int, BufferView>& views, Shape& formulas) {
  const auto found = views.find(static_cast<int>(tensor));
  if (found == views.end()) return nullptr;
  const TensorType& layout = found->second.layout;
  return {{"buffer", found->second.buffer},
          {"dtype", NameOf(layout.type)},
          {"shape", WriteShape(layout.shape, formulas)},
          {"strides", WriteShape(layout.strides, formulas)},
          {"offset", WriteExtent(layout.offset, formulas)}};
}

json WriteArgument(const Argument& argument, const std::map<int, BufferView>& views,
                   Shape& formulas) {
  switch (argument.kind) {
    case Kind::kNone:
      return nullptr;
    case Kind::kBool:
      return argument.integer != 0;
    case Kind::kInt:
      return WriteExtent(argument.integer, formulas);
    case Kind::kFloat:
      if (argument.formula)
        throw NotConstant("an operator that PyTorch must run takes a float that varies");
      if (std::isfinite(argument.real)) return argument.real;
      return {{"float", fmt::format("{}", argument.real)}};
    case Kind::kString:
      return argument.text;
    case Kind::kEnum:
      return {{"enum", argument.text}};
    case Kind::kTensor:
      return WriteView(argument.integer, views, formulas);
    case Kind::kList:
      break;
  }
  json list = json::array();
  for (const Argument& item : argument.items) list.push_back(WriteArgument(item, views, formulas));
  return list;
}

}  // namespace
}  // namespace graph_json

Graph ParseGraph(std::string_view json) {
  const auto limit_nesting = [](int depth, auto /*event*/, auto& /*value*/) {
    graph_json::Require(depth <= graph_json::kMaxNesting, "it is nested too deeply");
    return true;
  };
  try {
    return graph_json::Reader().Read(nlohmann::json::parse(json, limit_nesting));
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("the exported graph cannot be used: {}", error.what()));
  }
}

std::string FallbackCallJson(const Operation& operation, const std::map<int, BufferView>& views,
                             bool allocates, Shape& formulas) {
  using nlohmann::json;
  json call = {{"op", operation.op}, {"arguments", json::array()}, {"results", json::array()}};
  for (const auto& [name, argument] : operation.arguments) {
    call["arguments"].push_back(
        json::array({name, graph_json::WriteArgument(argument, views, formulas)}));
  }
  for (int result : operation.results) {
    call["results"].push_back(graph_json::WriteView(result, views, formulas));
  }
  if (allocates) call["allocates"] = true;
  return call.dump();
}

std::string BoundCall(const std::string& call_json, const Shape& formulas, SymbolValues values) {
  std::string bound = call_json;
  for (const Extent formula : formulas) {
    bound = ReplaceAll(bound, nlohmann::json{{"formula", formula.Spelled()}}.dump(),
                       std::to_string(formula.At(values)));
  }
  return bound;
}

std::string RenumberedCall(const std::string& call_json, const std::vector<int>& numbers) {
  using nlohmann::json;
  const auto renumber = [&](int /*depth*/, json::parse_event_t event, json& value) {
    if (event == json::parse_event_t::object_end && value.contains("buffer")) {
      value["buffer"] = numbers.at(value["buffer"].get<size_t>());
    }
    return true;
  };
  return json::parse(call_json, renumber).dump();
}

}  // namespace sce
