// Inlines the device headers, so that one text is all that a compiler, the cache's key
// and a reader need.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace sce {

// The path of the device header that a kernel includes as `name`, if there is one. They are the
// .cuh files of strategy/device and strategy/kernels. Stored kernels also name a skeleton's header
// under strategy/device, where its file name is enough to find it.
std::optional<std::string> FindDeviceHeader(std::string_view name);

// Thread-safe. Reads each header once.
class DeviceHeaders {
 public:
  struct Options {
    bool emulate = false;       // Which side of each test for SCE_EMULATE is kept.
    bool line_markers = false;  // Lets a compiler's messages name the headers' own lines.
  };

  // Throws EnvironmentError if a header is missing.
  std::string Inline(std::string_view source, const Options& options);

 private:
  void Append(std::string_view source, const std::string& path, const Options& options,
              std::set<std::string>& included, std::string& text);
  const std::string& Read(const std::string& path);

  std::mutex mutex_;
  std::map<std::string, std::string> texts_;
};

}  // namespace sce
