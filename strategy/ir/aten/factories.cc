// Operators that make a tensor from numbers.

#include <cmath>

#include "strategy/ir/aten/table.h"
#include "strategy/ir/rounding.h"

namespace sce::lowering {
namespace factories {
namespace {

// A constant becomes a tree of selections, which is only worth it for a few elements.
constexpr size_t kMaxBakedElements = 256;

Rule FillWith(int value) {
  return [=](Site& site) { return Results{site.Fill(site.shape(), site.type(), value)}; };
}

Rule FillFrom(std::string_view name) {
  return [=](Site& site) {
    return Results{
        site.ViewResult([&](const Coords& at) { return site.ValueAs(name, at, site.type()); })};
  };
}

Results Arange(Site& site) {
  // With an integer result, how PyTorch rounds a start or a step depends on the type and the
  // device.
  for (const char* name : {"start", "step"}) {
    const bool real = site.Has(name) && site.Get(name).kind == Argument::Kind::kFloat;
    if (real && !IsFloat(site.type()) && std::fmod(site.RealOr(name, 0), 1) != 0)
      throw Unsupported();
  }
  return {site.ViewResult([&](const Coords& at) {
    const Scalar start = site.Has("start") ? site.ValueAt("start", {}) : 0;
    const Scalar step = site.Has("step") ? site.ValueAt("step", {}) : 1;
    const DType type = IsFloat(start.type()) || IsFloat(step.type()) ? DType::kF64 : DType::kIndex;
    return RoundToType((at[0].As(type) * step.As(type) + start.As(type)).expr(), site.type());
  })};
}

// Dropout's mask, as sce_runtime/dropout.py defines it.
Results Keeps(Site& site) {
  constexpr int kStreamShift = 40, kBits = 24;
  const Tensor seeds = site.TensorArg("seeds");
  const auto least = static_cast<int64_t>(std::ldexp(site.RealOr("p", 0), kBits));
  return {site.MapResult([&](const Coords& at) {
    const Scalar position =
        Flatten(at, site.shape()).As(DType::kI64) + (site.Int("stream") << kStreamShift);
    return least <= Scalar(Call("random_bits", DType::kI32,
                                {position.expr(), seeds({0}).expr(), seeds({1}).expr()}));
  })};
}

Results Constant(Site& site) {
  const std::vector<Argument>& values = site.Get("values").items;
  if (values.size() > kMaxBakedElements) throw Unsupported();
  return {site.ViewResult([&](const Coords& at) {
    const Scalar index = Flatten(at, site.shape());
    const std::function<Scalar(int64_t, int64_t)> bisect = [&](int64_t first, int64_t end) {
      if (end - first == 1) return Site::Number(values.at(first)).As(site.type());
      const int64_t middle = (first + end) / 2;
      return Where(index < middle, bisect(first, middle), bisect(middle, end));
    };
    return bisect(0, std::ssize(values));
  })};
}

}  // namespace
}  // namespace factories

TableRows FactoryRows() {
  TableRows rows = {
      {"full", factories::FillFrom("fill_value")},
      {"full_like", factories::FillFrom("fill_value")},
      {"new_full", factories::FillFrom("fill_value")},
      {"fill", factories::FillFrom("value")},
      {"scalar_tensor", factories::FillFrom("s")},
      {"arange", factories::Arange},
      {"sce.constant", factories::Constant},
      {"sce.keeps", factories::Keeps},
  };
  for (const char* name : {"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like",
                           "new_empty", "empty_strided", "new_empty_strided", "empty_permuted"}) {
    rows.push_back({name, factories::FillWith(0)});
  }
  for (const char* name : {"ones", "ones_like", "new_ones"}) {
    rows.push_back({name, factories::FillWith(1)});
  }
  return rows;
}

}  // namespace sce::lowering
