// sce-nvrtc, the helper of NvrtcPool. A request is an NvrtcJob's paths and flags, each ended by a
// zero byte, and one more zero byte. The reply is one line: "+" or "-" for success or failure,
// then the log with zero bytes for its line ends.
#include <sys/resource.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "strategy/codegen/nvrtc.h"

namespace {

bool ReadJob(sce::NvrtcJob& job) {
  std::string field;
  for (std::filesystem::path* path : {&job.source, &job.ptx, &job.cubin}) {
    std::getline(std::cin, field, '\0');
    *path = field;
  }
  job.flags.clear();
  while (std::getline(std::cin, field, '\0') && !field.empty()) job.flags.push_back(field);
  return std::cin.good();
}

}  // namespace

int main() {
  // There is one of these on every core, and all searches wait for the one judge.
  constexpr int kNiceness = 10;
  setpriority(PRIO_PROCESS, 0, kNiceness);
  try {
    const sce::Nvrtc nvrtc;
    for (sce::NvrtcJob job; ReadJob(job);) {
      sce::NvrtcOutput output = nvrtc.Compile(job);
      std::replace(output.log.begin(), output.log.end(), '\n', '\0');
      std::cout << (output.ok ? '+' : '-') << output.log << '\n' << std::flush;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return static_cast<int>(sce::ExitCode::kEnvironment);
  }
}
