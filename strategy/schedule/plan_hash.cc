#include "strategy/schedule/plan_hash.h"

#include <type_traits>

#include "base/hash.h"

namespace sce {
namespace {

// Bytes from which what was added could be read back, so that only equal plans share them.
class PlanBytes {
 public:
  template <class... Parts>
  void Add(const Parts&... parts) {
    (AddOne(parts), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <class Number>
  requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void AddOne(Number number) {
    const auto wide = static_cast<int64_t>(number);
    bytes_.append(reinterpret_cast<const char*>(&wide), sizeof(wide));
  }
  template <class Element>
  void AddOne(const std::vector<Element>& elements) {
    AddOne(elements.size());
    for (const Element& element : elements) AddOne(element);
  }
  void AddOne(const std::string& text) {
    AddOne(text.size());
    bytes_ += text;
  }
  void AddOne(Extent extent) { AddOne(extent.hash()); }
  void AddOne(const Expr& expr) { AddOne(expr ? expr->hash : 0); }
  void AddOne(const Store& s) { Add(s.buffer, s.offset, s.value, s.guard); }
  void AddOne(const Buffer& b) { Add(b.name, b.role, b.type, b.elements); }
  void AddOne(const Constant& c) { Add(c.name, c.value); }
  void AddOne(const Table& t) { Add(t.name, t.values); }
  void AddOne(const TypeAlias& t) { Add(t.name, t.type); }
  void AddOne(const BufferBinding& b) { Add(b.name, b.buffer); }
  void AddOne(const Functor& f) {
    Add(f.name, f.extents, f.vector_var, f.width, f.inputs, f.results, f.stores, f.aligned_offset,
        f.streaming);
  }
  void AddOne(const KernelPlan& k) {
    Add(k.header, k.skeleton, k.constants, k.tables, k.types, k.functors, k.bindings);
    Add(k.blocks, k.threads, k.min_blocks_per_sm, k.cluster_blocks, k.shared_bytes);
    if (k.awaits_previous) Add(1);
    if (k.runs_ahead) Add(5);
    if (k.prepares) Add(2);
    if (k.only_if) Add(4, *k.only_if);
    if (k.written) Add(3, k.written->source, k.written->buffers);
  }

  std::string bytes_;
};

}  // namespace

std::string PlanHash(const ProgramPlan& plan) {
  PlanBytes bytes;
  bytes.Add(plan.target.sm, plan.program.buffers);
  for (const RegionPlan& region : plan.regions) bytes.Add(region.kernels);
  for (const Region& region : plan.program.regions) {
    if (const auto* fallback = std::get_if<FallbackRegion>(&region))
      bytes.Add(fallback->op, fallback->call_json);
  }
  return Digest(bytes.bytes());
}

}  // namespace sce
