#include "strategy/kernels/row/problem.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "strategy/kernels/row/expressions.h"

namespace sce::row {
namespace {

bool IsInput(const Expr& expr, int id) { return expr->op == Op::kInput && expr->id == id; }

bool IsNear(const Expr& expr, double value) {
  return expr->op == Op::kConst && std::abs(expr->real - value) <= 1.2e-7 * value;
}

// Whether `expr` is the mean of `length` values whose sum is Input(sum).
bool IsMean(const Expr& expr, int sum, Extent length) {
  if (length.varies()) {
    return expr->op == Op::kDiv && IsInput(expr->args[0], sum) &&
           Equal(expr->args[1], Cast(Cast(IndexConst(length), DType::kF64), expr->type));
  }
  const auto count = static_cast<double>(length);
  if (expr->op == Op::kDiv) return IsInput(expr->args[0], sum) && IsNear(expr->args[1], count);
  if (expr->op != Op::kMul) return false;
  const int side = IsInput(expr->args[0], sum) ? 0 : 1;
  return IsInput(expr->args[side], sum) && IsNear(expr->args[1 - side], 1 / count);
}

// Whether `second` is the sum of squared deviations from the mean that `first` sums up.
bool FormMoments(const Reduction& first, int first_id, const Reduction& second, Extent length) {
  const Expr& square = second.value;
  if (first.op != ReduceOp::kSum || second.op != ReduceOp::kSum || !IsFloat(square->type) ||
      square->op != Op::kMul || !Equal(square->args[0], square->args[1])) {
    return false;
  }
  const Expr& deviation = square->args[0];
  return deviation->op == Op::kSub && Equal(deviation->args[0], first.value) &&
         IsMean(deviation->args[1], first_id, length);
}

// Whether `second` sums exp(x - max(x)) and `first` is that maximum.
bool FormSoftmax(const Reduction& first, int first_id, const Reduction& second) {
  const Expr& power = second.value;
  if (first.op != ReduceOp::kMax || second.op != ReduceOp::kSum || power->op != Op::kCall ||
      power->name != "exp") {
    return false;
  }
  const Expr& exponent = power->args[0];
  return exponent->op == Op::kSub && Equal(exponent->args[0], first.value) &&
         IsInput(exponent->args[1], first_id);
}

// Renames a region's coordinates and reductions to a problem's coordinates and results.
class Translation {
 public:
  Translation(const RowRegion& region, const Problem& problem, bool columns, bool one_run)
      : results_(region.reductions.size()),
        means_(region.reductions.size()),
        length_(problem.Length()) {
    const auto var = [&](Coordinate id) { return Var(id, problem.extents[id]); };
    coordinates_ =
        Unflatten(var(kSlab), std::span(region.outer).first(region.outer.size() - columns));
    if (columns) coordinates_.push_back(var(kColumn));
    const std::span reduced(region.reduced);
    for (const Expr& coordinate : one_run
                                      ? Unflatten(var(kPosition), reduced)
                                      : Unflatten(var(kRun), reduced.first(reduced.size() - 1))) {
      coordinates_.push_back(coordinate);
    }
    if (!one_run) coordinates_.push_back(var(kPosition));
  }

  void SetResult(size_t reduction, Expr result) { results_[reduction] = std::move(result); }
  void SetMean(size_t reduction, Expr mean) { means_[reduction] = std::move(mean); }

  Expr operator()(const Expr& expr) const {
    return Rewrite(expr, [&](const Expr& node) -> Expr {
      if (node->op == Op::kVar) return coordinates_[node->id];
      if (node->op == Op::kInput) return Cast(results_[node->id], node->type);
      // The running mean of equal values is exact, where their scaled sum is not.
      for (size_t i = 0; i < means_.size(); ++i) {
        if (means_[i] && IsMean(node, static_cast<int>(i), length_)) return means_[i];
      }
      return nullptr;
    });
  }

 private:
  std::vector<Expr> coordinates_;
  std::vector<Expr> results_;
  std::vector<Expr> means_;
  Extent length_;
};

// The first pass that comes after every result that `term` uses.
size_t EarliestPass(const Expr& term, const std::vector<size_t>& pass_of_result) {
  size_t pass = 0;
  for (const Expr& input : Collect(term, Op::kInput)) {
    pass = std::max(pass, pass_of_result[input->id] + 1);
  }
  return pass;
}

// Whether to number a row's elements in one run. That allows vectors and peeling where runs of odd
// length follow each other in memory, as the channels of a group do.
bool PrefersOneRun(const RowRegion& region) {
  const int last = static_cast<int>(region.outer.size() + region.reduced.size()) - 1;
  if (region.reduced.size() == 1 || region.reduced.back() % 4 == 0) return false;
  bool any = false;
  for (const Reduction& reduction : region.reductions) {
    for (const Expr& load : Collect(reduction.value, Op::kLoad)) {
      if (StrideAlong(load->args[0], last) != 1) continue;
      Extent stride = 1;
      for (int i = 0; i < std::ssize(region.reduced); ++i) {
        if (StrideAlong(load->args[0], last - i) != stride) return false;
        stride *= region.reduced[region.reduced.size() - 1 - i];
      }
      any = true;
    }
  }
  return any;
}

}  // namespace

std::string NameOf(ReduceOp op) {
  constexpr std::array kNames = {"Sum", "Prod", "Max", "Min", "ArgMax", "ArgMin"};
  return kNames.at(static_cast<size_t>(op));
}

std::vector<Expr> Problem::Terms() const {
  std::vector<Expr> terms;
  for (const Pass& pass : passes) {
    for (const Reducer& reducer : pass) terms.push_back(reducer.term);
  }
  return terms;
}

Problem MakeProblem(const RowRegion& region, const ProblemOptions& options) {
  Problem problem;
  const std::span outer(region.outer);
  const std::span reduced(region.reduced);
  const bool one_run = !options.columns && PrefersOneRun(region);
  const auto runs = reduced.first(one_run ? 0 : reduced.size() - 1);
  problem.extents = {Volume(outer.first(outer.size() - options.columns)),
                     options.columns ? outer.back() : Extent(1), Volume(runs),
                     Volume(reduced.subspan(runs.size()))};
  Translation translate(region, problem, options.columns, one_run);
  const std::vector<Reduction>& reductions = region.reductions;
  std::vector<bool> absorbed(reductions.size());
  std::vector<size_t> pass_of_result;

  for (size_t i = 0; i < reductions.size(); ++i) {
    if (absorbed[i]) continue;
    const Reduction& first = reductions[i];
    const Expr term = translate(first.value);
    const size_t pass = EarliestPass(term, pass_of_result);
    const int first_result = static_cast<int>(problem.results.size());
    const auto new_result = [&](DType type) {
      pass_of_result.push_back(pass);
      return problem.results.emplace_back(Input(static_cast<int>(problem.results.size()), type));
    };
    const bool finds_position = first.op == ReduceOp::kArgMax || first.op == ReduceOp::kArgMin;
    const int word = std::max(4, SizeOf(term->type));
    std::string name = NameOf(first.op);
    Reducer reducer{"", finds_position ? 16 : word, finds_position ? 5 : 1, term, first_result, 1};
    translate.SetResult(i, new_result(finds_position ? DType::kI64 : term->type));

    for (size_t j = i + 1; j < reductions.size() && reducer.result_count == 1; ++j) {
      const int id = static_cast<int>(i);
      if (absorbed[j]) continue;
      if (options.moments && FormMoments(first, id, reductions[j], problem.Length())) {
        name = "Moments";
        reducer = {"", 4 * word, 6, term, first_result, 3};
        translate.SetResult(j, new_result(term->type));
        translate.SetMean(i, new_result(term->type));
        absorbed[j] = problem.has_moments = true;
      } else if (options.online_softmax && FormSoftmax(first, id, reductions[j])) {
        name = "Softmax";
        reducer = {"", 2 * word, 8, term, first_result, 2};
        translate.SetResult(j, new_result(term->type));
        absorbed[j] = problem.has_online_softmax = true;
      }
    }
    reducer.device_type =
        "row::" + name + "<" + DeviceType(term->type) + (finds_position ? ", Position>" : ">");
    problem.passes.resize(std::max(problem.passes.size(), pass + 1));
    problem.passes[pass].push_back(std::move(reducer));
  }
  for (const Store& store : region.row_stores) {
    problem.row_stores.push_back(Transform(store, translate));
  }
  for (const Store& store : region.element_stores) {
    problem.element_stores.push_back(Transform(store, translate));
  }
  return problem;
}

std::vector<Problem> SplitIntoSweeps(const Problem& problem, std::vector<Buffer>& buffers) {
  const Expr row = Binary(
      Op::kAdd,
      Binary(Op::kMul, Var(kSlab, problem.extents[kSlab]), IndexConst(problem.extents[kColumn])),
      Var(kColumn, problem.extents[kColumn]));
  // How the sweep being built gets each result: from its own reducers, or from memory.
  std::vector<Expr> sources(problem.results.size());
  const auto from_sources = [&](const Expr& expr) {
    return Rewrite(expr, [&](const Expr& node) {
      return node->op == Op::kInput ? sources[node->id] : nullptr;
    });
  };

  std::vector<Problem> sweeps;
  for (const Pass& pass : problem.passes) {
    Problem sweep;
    sweep.extents = problem.extents;
    sweep.passes = {pass};
    std::vector<int> produced;
    for (Reducer& reducer : sweep.passes[0]) {
      reducer.term = from_sources(reducer.term);
      const int first = std::exchange(reducer.first_result, static_cast<int>(produced.size()));
      for (int id = first; id < first + reducer.result_count; ++id) {
        sources[id] = Input(static_cast<int>(produced.size()), problem.results[id]->type);
        sweep.results.push_back(sources[id]);
        produced.push_back(id);
      }
    }
    if (&pass == &problem.passes.back()) {
      for (const Store& store : problem.row_stores) {
        sweep.row_stores.push_back(Transform(store, from_sources));
      }
    }
    if (static_cast<int>(sweeps.size()) + 1 < problem.Sweeps()) {
      for (int id : produced) {
        const int buffer = static_cast<int>(buffers.size());
        const DType type = sources[id]->type;
        const DType stored = type == DType::kIndex ? DType::kI64 : type;
        buffers.push_back(
            {"row_result" + std::to_string(buffer), BufferRole::kScratch, stored, problem.Rows()});
        sweep.row_stores.push_back({buffer, row, Cast(sources[id], stored), nullptr});
        sources[id] = Cast(Load(buffer, stored, row), type);
      }
    }
    sweeps.push_back(std::move(sweep));
  }
  if (!problem.element_stores.empty()) {
    Problem& sweep = sweeps.emplace_back();
    sweep.extents = problem.extents;
    if (problem.passes.empty()) sweep.row_stores = problem.row_stores;
    for (const Store& store : problem.element_stores) {
      sweep.element_stores.push_back(Transform(store, from_sources));
    }
  }
  return sweeps;
}

}  // namespace sce::row
