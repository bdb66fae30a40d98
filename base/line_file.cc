#include "base/line_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/files.h"

namespace sce {

LineFile::LineFile(std::filesystem::path file)
    : file_(std::move(file)),
      descriptor_(::open(file_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  constexpr int64_t kMostBytes = int64_t{4} << 30;
  if (!descriptor_.is_open()) ThrowUnwritable(errno);
  earlier_ = ReadFile(file_, kMostBytes);
  earlier_.resize(earlier_.rfind('\n') + 1);
  whole_bytes_ = static_cast<off_t>(earlier_.size());
  if (::ftruncate(descriptor_.get(), whole_bytes_) != 0) ThrowUnwritable(errno);
}

void LineFile::Append(std::string line) {
  line += '\n';
  const std::lock_guard lock(mutex_);
  for (std::string_view left = line; !left.empty();) {
    const ssize_t written = ::write(descriptor_.get(), left.data(), left.size());
    if (written > 0) left.remove_prefix(written);
    if (written >= 0 || errno == EINTR) continue;
    const int cause = errno;
    // A later line must not continue the part of this one that was written.
    if (::ftruncate(descriptor_.get(), whole_bytes_) != 0) descriptor_.Close();
    ThrowUnwritable(cause);
  }
  whole_bytes_ += std::ssize(line);
}

void LineFile::ThrowUnwritable(int cause) const {
  throw EnvironmentError(fmt::format("cannot write {}: {}; check permissions and free space",
                                     file_.string(), std::generic_category().message(cause)));
}

}  // namespace sce
