// What a functor's expressions come to in each of its lanes, and which lanes share an access.
#pragma once

#include <vector>

#include "strategy/schedule/plan.h"

namespace sce::codegen {

// One access to neighbouring elements.
struct Run {
  Expr offset;  // Of the first.
  Expr guard;
  // For each element, the lanes that touch it.
  std::vector<std::vector<int>> lanes;
};

class Lanes {
 public:
  explicit Lanes(const Functor& functor);

  // The caller's promise of alignment is put to the simplifier by writing the vector coordinate as
  // width * group + lane, where `group` is the coordinate of this number.
  int group_var() const { return group_var_; }

  // An expression of the coordinates alone, in each lane.
  std::vector<Expr> Expand(const Expr& expr) const;

  // The fewest aligned accesses of at most 16 bytes. Lanes whose guard is false are in none.
  std::vector<Run> Group(const std::vector<Expr>& offsets, const std::vector<Expr>& guards,
                         int element_bytes) const;

  // Like Group, for loads of every other element: they take the elements between them along.
  // Empty if some lane's is not of that kind.
  std::vector<Run> GroupAlternate(const std::vector<Expr>& offsets, const std::vector<Expr>& guards,
                                  const Buffer& buffer) const;

 private:
  bool Aligned(const Expr& offset, int elements) const;

  int width_;
  int vector_var_;
  int group_var_;
  std::vector<std::vector<Expr>> coordinates_;  // Of each lane.
  Expr aligned_offset_;
};

}  // namespace sce::codegen
