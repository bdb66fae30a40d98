// A functor has three parts. Whatever the coordinates alone decide, loads included, is worked out
// for each lane beforehand, where the simplifier can merge lanes. The arithmetic is one loop over
// the lanes. The stores follow it.
#include "strategy/codegen/functor_emitter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <tuple>

#include "strategy/codegen/function_body.h"
#include "strategy/codegen/guards.h"
#include "strategy/codegen/lanes.h"
#include "strategy/codegen/spelling.h"
#include "strategy/ir/expr_internal.h"

namespace sce::codegen {
namespace {

// The conditions under which an expression is evaluated.
struct Guard {
  Expr coordinates = IntConst(1, DType::kBool);
  Value data;  // Empty for none.
};

struct RowPlace {
  std::string start;  // Goes before each run's offset.
  std::vector<Run> runs;
};

bool AlwaysTrue(const Expr& guard) { return guard->op == Op::kConst && guard->integer != 0; }

bool AllEqual(const std::vector<Expr>& values) {
  return std::all_of(values.begin(), values.end(),
                     [&](const Expr& value) { return Equal(value, values[0]); });
}

// Whether one access holds every lane, in order.
bool IsWholeVector(const std::vector<Run>& runs, int width) {
  if (width == 1 || runs.size() != 1 || std::ssize(runs[0].lanes) != width) return false;
  for (int lane = 0; lane < width; ++lane) {
    if (runs[0].lanes[lane].empty() || runs[0].lanes[lane][0] != lane) return false;
  }
  return true;
}

std::string Widened(const BufferUse& use, const std::string& element) {
  return use.buffer->type == ComputeType(use.buffer->type) ? element : "widen(" + element + ")";
}

std::string AccessType(const BufferUse& use, size_t elements) {
  const std::string_view type = TypeName(use.buffer->type);
  return elements == 1 ? std::string(type) : fmt::format("Vector<{}, {}>", type, elements);
}

// The value of one access. With `narrows`, the parts are still floats.
std::string Gathered(const BufferUse& use, const std::vector<std::string>& parts, bool narrows) {
  const std::string_view type = TypeName(use.buffer->type);
  if (parts.size() == 1) return narrows ? fmt::format("narrow<{}>({})", type, parts[0]) : parts[0];
  const std::string vector = fmt::format("Vector<{}, {}>{{{{{}}}}}", narrows ? "float" : type,
                                         parts.size(), fmt::join(parts, ", "));
  return narrows ? fmt::format("narrow_lanes<{}>({})", type, vector) : vector;
}

// Whether the second store's elements follow the first's, as when two tensors are stacked in pairs.
bool AreInterleaved(const Store& even, const Store& odd) {
  const auto is_plain = [](const Store& store) {
    return !store.guard && !store.offset->uses_data && store.combiner == Combiner::kNone;
  };
  return even.buffer == odd.buffer && is_plain(even) && is_plain(odd) &&
         even.value->type == odd.value->type &&
         Equal(odd.offset, Binary(Op::kAdd, even.offset, IndexConst(1)));
}

std::string Address(const BufferUse& use, const std::string& offset, size_t elements) {
  const std::string pointer = fmt::format("args.{} + {}", use.member, offset);
  return elements == 1 ? pointer : fmt::format("ptx::as_vector<{}>({})", elements, pointer);
}

class FunctorWriter {
 public:
  FunctorWriter(const Functor& functor, const BufferUses& uses, bool wide_index)
      : functor_(functor),
        uses_(uses),
        wide_index_(wide_index),
        lanes_(functor),
        body_(functor.width, functor.vector_var, lanes_.group_var()) {}

  std::string Body() {
    std::vector<Value> results;
    results.reserve(functor_.results.size());
    for (const Expr& result : functor_.results) {
      // A copy, since the caller may pass one array as an input and as another result.
      const Value value = Emit(result, {});
      const bool copy = result->op == Op::kInput && functor_.results.size() > 1;
      results.push_back(copy ? body_.Define(TypeOf(result), value.text, value.per_lane) : value);
    }
    for (size_t i = 0; i < functor_.stores.size(); ++i) {
      if (i + 1 < functor_.stores.size() &&
          AreInterleaved(functor_.stores[i], functor_.stores[i + 1])) {
        EmitInterleaved(functor_.stores[i], functor_.stores[i + 1]);
        ++i;
      } else {
        EmitStore(functor_.stores[i]);
      }
    }
    for (size_t i = 0; i < results.size(); ++i) {
      body_.InLoop(
          fmt::format("{} = {};", body_.Element(fmt::format("result{}", i)).text, results[i].text));
    }
    return body_.Text("    ");
  }

 private:
  // An expression of the coordinates, as Lanes::Expand gives it.
  Value Scalar(const Expr& expr) {
    if (const auto found = scalars_.find(expr->hash); found != scalars_.end()) return found->second;
    if (expr->op == Op::kVar && expr->id != lanes_.group_var()) {
      const std::string name = fmt::format("c{}", expr->id);
      if (wide_index_ == IsWide(expr)) return {name};
      return body_.Define(TypeOf(expr), name, false);
    }
    return scalars_[expr->hash] = body_.Print(expr, [&](const Expr& arg) { return Scalar(arg); });
  }

  Value OfCoordinates(const Expr& expr) {
    if (expr->op == Op::kConst) return Scalar(expr);
    const std::vector<Expr> values = lanes_.Expand(expr);
    std::vector<std::string> elements;
    for (const Expr& value : values) {
      elements.push_back(Scalar(value).text);
      if (TypeOf(value) != TypeOf(expr))
        elements.back() = fmt::format("{}({})", TypeOf(expr), elements.back());
    }
    return AllEqual(values) ? Value{elements[0]} : body_.DefineLanes(TypeOf(expr), elements);
  }

  Value Emit(const Expr& expr, const Guard& guard) {
    const auto key = std::tuple(expr->hash, expr->uses_data ? guard.coordinates->hash : 0,
                                expr->uses_data ? guard.data.text : "");
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
    // What has been computed without any condition serves under every one.
    const auto always = values_.find({expr->hash, Guard().coordinates->hash, ""});
    return values_[key] = always != values_.end() ? always->second : EmitNew(expr, guard);
  }

  Value EmitNew(const Expr& expr, const Guard& guard) {
    if (!expr->uses_data) return OfCoordinates(expr);
    if (expr->op == Op::kInput) return EmitInput(expr);
    if (expr->op == Op::kLoad) {
      return expr->args[0]->uses_data || !guard.data.text.empty()
                 ? Gather(expr, guard)
                 : LoadLanes(expr, guard.coordinates);
    }
    if (IsIndexCheck(*expr)) return EmitCheck(expr, guard);
    if (expr->op != Op::kSelect)
      return body_.Print(expr, [&](const Expr& arg) { return Emit(arg, guard); });
    // The builder has made sure that the branches differ.
    return body_.Print(expr, [&, position = 0](const Expr& arg) mutable {
      return Emit(arg, position++ == 0 ? guard : Within(guard, expr->args[0], position == 2, arg));
    });
  }

  // Both sides of a selection are computed, and the side that is not taken has no real indices.
  Value EmitCheck(const Expr& check, const Guard& guard) {
    const Value value = Emit(check->args[1], guard);
    const Value in_range = Emit(check->args[0], guard);
    const Value taken = Both(OfCoordinates(guard.coordinates), guard.data);
    const std::string unless = taken.text == "true" ? "" : " || !" + taken.text;
    return body_.Define(
        TypeOf(check),
        fmt::format("math::check_index({}{}, {})", in_range.text, unless, value.text),
        value.per_lane || in_range.per_lane || taken.per_lane);
  }

  Value EmitInput(const Expr& input) {
    if (input->id >= std::ssize(functor_.inputs)) {
      throw std::logic_error(fmt::format("functor {} has no input {}", functor_.name, input->id));
    }
    const Value element = body_.Element(fmt::format("input{}", input->id));
    if (TypeName(functor_.inputs[input->id]) == TypeOf(input)) return element;
    return body_.Define(TypeOf(input), "widen(" + element.text + ")", element.per_lane);
  }

  Value Both(const Value& a, const Value& b) {
    if (b.text.empty()) return a;
    if (a.text.empty() || a.text == "true") return b;
    return body_.Define("bool", a.text + " && " + b.text, a.per_lane || b.per_lane);
  }

  Guard Within(const Guard& outer, const Expr& condition, bool outcome, const Expr& branch) {
    Guard inner{Binary(Op::kAnd, outer.coordinates, CoordinatePart(condition, outcome)),
                outer.data};
    if (NeedsDataGuard(branch, condition, uses_)) {
      inner.data = Both(outer.data, Emit(outcome ? condition : Not(condition), outer));
    }
    return inner;
  }

  std::string LoadText(const BufferUse& use, const std::string& offset, size_t elements,
                       const std::string& guard, bool once) const {
    const bool streaming = functor_.streaming && use.Constant() && once;
    const std::string load = fmt::format("ptx::load_{}({})", streaming ? "streaming" : "global",
                                         Address(use, offset, elements));
    return guard == "true"
               ? load
               : fmt::format("{} ? {} : {}{{}}", guard, load, AccessType(use, elements));
  }

  // Where data picks an aligned row and all lanes lie in it, as in an embedding, they can share
  // their accesses.
  std::optional<RowPlace> PlaceInRow(const Expr& offset, int buffer, const Guard& guard) {
    if (functor_.width == 1 || !guard.data.text.empty()) return std::nullopt;
    Expr row = IndexConst(0);
    for (const auto& [atom, factor] : expr_internal::AffineOf(offset).terms) {
      if (atom->uses_data) row = Binary(Op::kAdd, row, Binary(Op::kMul, atom, IndexConst(factor)));
    }
    const int bytes = SizeOf(uses_.at(buffer).buffer->type);
    if (DivisorOf(row) % std::min(functor_.width, 16 / bytes) != 0) return std::nullopt;
    const Value start = Emit(row, guard);
    if (start.per_lane) return std::nullopt;
    return RowPlace{start.text + " + ", lanes_.Group(lanes_.Expand(Binary(Op::kSub, offset, row)),
                                                     lanes_.Expand(guard.coordinates), bytes)};
  }

  Value Gather(const Expr& load, const Guard& guard) {
    const BufferUse& use = uses_.at(load->id);
    if (const std::optional<RowPlace> row = PlaceInRow(load->args[0], load->id, guard)) {
      return LoadRunsOf(load, row->runs, row->start, false);
    }
    const Value offset = Emit(load->args[0], guard);
    const Value allowed = Both(OfCoordinates(guard.coordinates), guard.data);
    return body_.Define(TypeOf(load),
                        Widened(use, LoadText(use, offset.text, 1, allowed.text, false)),
                        offset.per_lane || allowed.per_lane, use.member);
  }

  std::vector<Run> LoadRuns(const Expr& offset, const Expr& guard, const Buffer& buffer) const {
    const std::vector<Expr> offsets = lanes_.Expand(offset);
    std::vector<Expr> guards = lanes_.Expand(guard);
    std::vector<Run> runs = lanes_.Group(offsets, guards, SizeOf(buffer.type));
    if (SizeOf(buffer.type) <= 2 && runs.size() > 1) {
      std::vector<Run> alternate = lanes_.GroupAlternate(offsets, guards, buffer);
      if (!alternate.empty() && alternate.size() < runs.size()) return alternate;
    }
    if (AllEqual(guards) || !InRange(offset, buffer)) return runs;
    // A mask that cuts through the vector: load it whole if any lane wants it.
    Expr any = guards[0];
    for (const Expr& lane : guards) any = Binary(Op::kOr, any, lane);
    guards.assign(guards.size(), any);
    std::vector<Run> whole = lanes_.Group(offsets, guards, SizeOf(buffer.type));
    return whole.size() < runs.size() ? whole : runs;
  }

  // A broadcast operand, such as a bias, is read again and again whatever the functor says.
  bool TouchedOnce(const Expr& offset) const {
    for (int id = 0; id < lanes_.group_var(); ++id) {
      if (functor_.extents[id].most() > 1 && !UsesVar(offset, id)) return false;
    }
    return true;
  }

  Value LoadLanes(const Expr& load, const Expr& guard) {
    return LoadRunsOf(load, LoadRuns(load->args[0], guard, *uses_.at(load->id).buffer), "",
                      TouchedOnce(load->args[0]));
  }

  Value LoadRunsOf(const Expr& load, const std::vector<Run>& runs, const std::string& start,
                   bool once) {
    const BufferUse& use = uses_.at(load->id);
    std::vector<std::string> elements(functor_.width, Literal(IntConst(0, load->type)));
    for (const Run& run : runs) {
      const size_t count = run.lanes.size();
      const std::string text =
          LoadText(use, start + Scalar(run.offset).text, count, Scalar(run.guard).text, once);
      const std::string name = body_.Define(AccessType(use, count), text, false, use.member).text;
      if (IsWholeVector(runs, functor_.width))
        return {Widened(use, body_.Element(name).text), true};
      for (size_t i = 0; i < count; ++i) {
        for (const int lane : run.lanes[i]) {
          elements[lane] = Widened(use, count == 1 ? name : fmt::format("{}[{}]", name, i));
        }
      }
    }
    const bool uniform =
        std::count(elements.begin(), elements.end(), elements[0]) == functor_.width;
    return uniform ? Value{elements[0]} : body_.DefineLanes(TypeOf(load), elements, use.member);
  }

  // An array that keeps each lane's value until after the loop.
  std::string Keep(std::string_view type, const std::string& value, std::string_view stem,
                   bool as_vector = false) {
    const std::string name = body_.NewName(stem);
    body_.Before(as_vector ? fmt::format("Vector<{}, {}> {};", type, functor_.width, name)
                           : fmt::format("{} {}[{}];", type, name, functor_.width));
    body_.InLoop(fmt::format("{} = {};", body_.Element(name).text, value));
    return name;
  }

  void WriteStore(const Store& store, const std::string& address, const std::string& value,
                  const std::string& guard) {
    const bool streaming = functor_.streaming && uses_.at(store.buffer).Independent();
    const char* function = streaming ? "store_streaming" : "store_global";
    if (store.combiner == Combiner::kSum) function = "add_global";
    if (store.combiner == Combiner::kMax) function = "max_global";
    body_.After(fmt::format("{}ptx::{}({}, {});", guard == "true" ? "" : "if (" + guard + ") ",
                            function, address, value));
  }

  // Whether its lanes stay floats until an access gathers them, and narrows them in pairs.
  bool NarrowsLate(const Store& store) const {
    const DType type = uses_.at(store.buffer).buffer->type;
    return functor_.width > 1 && IsFloat(type) && SizeOf(type) == 2 &&
           store.value->type == DType::kF32;
  }

  std::string_view KeptType(const Store& store) const {
    return NarrowsLate(store) ? "float" : TypeName(uses_.at(store.buffer).buffer->type);
  }

  std::string StoredValue(const Store& store, const Guard& guard) {
    const std::string_view type = KeptType(store);
    const std::string value = Emit(store.value, guard).text;
    if (store.combiner == Combiner::kMax)
      return fmt::format("int(math::to_ordered_bits({}))", value);
    return TypeOf(store.value) == type ? value : fmt::format("narrow<{}>({})", type, value);
  }

  // Their lanes share vectors.
  void EmitInterleaved(const Store& even, const Store& odd) {
    const BufferUse& use = uses_.at(even.buffer);
    std::vector<Expr> offsets;
    std::vector<std::string> values;
    for (const Store* store : {&even, &odd}) {
      const std::string kept = Keep(KeptType(*store), StoredValue(*store, {}), use.member);
      for (const Expr& offset : lanes_.Expand(store->offset)) {
        values.push_back(fmt::format("{}[{}]", kept, offsets.size() % functor_.width));
        offsets.push_back(offset);
      }
    }
    const std::vector<Expr> always(offsets.size(), IntConst(1, DType::kBool));
    for (const Run& run : lanes_.Group(offsets, always, SizeOf(use.buffer->type))) {
      std::vector<std::string> parts;
      for (const std::vector<int>& lanes : run.lanes) parts.push_back(values[lanes.back()]);
      WriteStore(even, Address(use, Scalar(run.offset).text, parts.size()),
                 Gathered(use, parts, NarrowsLate(even)), "true");
    }
  }

  void EmitStore(const Store& store) {
    const BufferUse& use = uses_.at(store.buffer);
    const std::string_view type = KeptType(store);
    const Expr condition = store.guard ? store.guard : IntConst(1, DType::kBool);
    const std::string value = StoredValue(store, Within({}, condition, true, store.value));

    std::optional<RowPlace> row;
    std::string row_guard;  // A condition on data, which all lanes share.
    if (store.offset->uses_data && !condition->uses_data) {
      row = PlaceInRow(store.offset, store.buffer, {condition});
    } else if (store.offset->uses_data && !NeedsDataGuard(store.offset, condition, uses_)) {
      if (const Value holds = Emit(condition, {}); !holds.per_lane) {
        row = PlaceInRow(store.offset, store.buffer, {CoordinatePart(condition, true)});
        row_guard = holds.text;
      }
    }
    if (!row && (store.offset->uses_data || condition->uses_data)) {
      const Value offset = Emit(store.offset, Within({}, condition, true, store.offset));
      const std::string values = Keep(type, value, use.member);
      const std::string offsets = Keep(TypeOf(store.offset), offset.text, "offset");
      const std::string guards =
          AlwaysTrue(condition) ? "" : Keep("bool", Emit(condition, {}).text, "guard");
      for (int lane = 0; lane < functor_.width; ++lane) {
        const std::string at = fmt::format("[{}]", lane);
        WriteStore(store, Address(use, offsets + at, 1),
                   Gathered(use, {values + at}, NarrowsLate(store)),
                   guards.empty() ? "true" : guards + at);
      }
      return;
    }

    const std::vector<Run> runs =
        row ? row->runs
            : lanes_.Group(lanes_.Expand(store.offset), lanes_.Expand(condition),
                           SizeOf(use.buffer->type));
    const bool whole = IsWholeVector(runs, functor_.width) && !NarrowsLate(store);
    const std::string values = Keep(type, value, use.member, whole);
    for (const Run& run : runs) {
      const size_t count = run.lanes.size();
      std::vector<std::string> parts;
      for (const std::vector<int>& lanes : run.lanes)
        parts.push_back(fmt::format("{}[{}]", values, lanes.back()));
      const std::string stored = whole ? values : Gathered(use, parts, NarrowsLate(store));
      WriteStore(store, Address(use, (row ? row->start : "") + Scalar(run.offset).text, count),
                 stored, row_guard.empty() ? Scalar(run.guard).text : row_guard);
    }
  }

  const Functor& functor_;
  const BufferUses& uses_;
  bool wide_index_;
  Lanes lanes_;
  FunctionBody body_;
  std::map<uint64_t, Value> scalars_;
  std::map<std::tuple<uint64_t, uint64_t, std::string>, Value> values_;
};

}  // namespace

std::string EmitFunctor(const Functor& functor, const BufferUses& uses, bool wide_index) {
  std::string parameters = "const Args& args";
  for (size_t i = 0; i < functor.extents.size(); ++i) parameters += fmt::format(", Index c{}", i);
  for (size_t i = 0; i < functor.inputs.size(); ++i) {
    parameters +=
        fmt::format(", const {} (&input{})[{}]", TypeName(functor.inputs[i]), i, functor.width);
  }
  for (size_t i = 0; i < functor.results.size(); ++i) {
    parameters +=
        fmt::format(", {} (&result{})[{}]", TypeName(functor.results[i]->type), i, functor.width);
  }
  return fmt::format("  static SCE_DEVICE void {}({}) {{\n{}  }}\n", functor.name, parameters,
                     FunctorWriter(functor, uses, wide_index).Body());
}

}  // namespace sce::codegen
