// A file of lines that is only ever appended to.
#pragma once

#include <filesystem>
#include <mutex>
#include <string>

#include "base/descriptor.h"

namespace sce {

// Thread-safe. Only one process may have a file open. Methods throw EnvironmentError.
class LineFile {
 public:
  // Creates it if need be, and drops a last line that a crash cut short.
  explicit LineFile(std::filesystem::path file);

  // What it held when it was opened. Only the first call gets it.
  std::string TakeEarlier() { return std::move(earlier_); }
  // `line` has no newline. Once this returns, it survives kill -9. If it throws, the file is as it
  // was.
  void Append(std::string line);

 private:
  [[noreturn]] void ThrowUnwritable(int cause) const;

  const std::filesystem::path file_;
  Descriptor descriptor_;
  std::string earlier_;
  std::mutex mutex_;
  off_t whole_bytes_ = 0;  // Up to the end of the last whole line.
};

}  // namespace sce
