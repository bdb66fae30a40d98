// A growing array that needs only the C library, so that the launcher's binary loads into any
// Python, whichever C++ library that has.
#pragma once

#include <stdlib.h>

namespace sce::runtime {

// For trivially copyable types. Ends the process if the host has no memory left.
template <class T>
class PlainVector {
 public:
  PlainVector() = default;
  PlainVector(const PlainVector&) = delete;
  PlainVector& operator=(const PlainVector&) = delete;
  ~PlainVector() { free(items_); }

  void Append(const T& item) {
    if ((size_ & (size_ - 1)) == 0) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
      items_ = static_cast<T*>(realloc(items_, sizeof(T) * (2 * size_ + 1)));
      if (items_ == nullptr) abort();
    }
    items_[size_++] = item;
  }

  size_t size() const { return size_; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& operator[](size_t index) const { return items_[index]; }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sce::runtime
