#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <system_error>

#include "base/caller.h"
#include "base/group_reaper.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/parser.h"

namespace sce {
namespace {

ExitCode Main(const std::vector<std::string>& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails, as on a full disk.
  try {
    const GroupReaper reaper;
    EndWithCaller();
    Command root{"sce", "Evolves strategies into fast, verified CUDA kernels.",
                 "sce run --suite kernelbench-l1 --problems 19\nsce run --help"};
    DeclareCommands(root);
    const ExitCode code = ParseAndRun(root, arguments);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw EnvironmentError("cannot write to standard output");
    }
    ThrowIfLogFailed();
    return code;
  } catch (const Error& error) {
    Log(LogLevel::kError, error.what());
    return error.code();
  } catch (const std::bad_alloc&) {
    Log(LogLevel::kError, "out of host memory");
    return ExitCode::kEnvironment;
  } catch (const std::system_error& error) {
    Log(LogLevel::kError, error.what());
    return ExitCode::kEnvironment;
  } catch (const std::exception& error) {
    LogError("a fault in sce itself: {}", error.what());
    return ExitCode::kFailed;
  }
}

}  // namespace
}  // namespace sce

int main(int argc, char** argv) { return static_cast<int>(sce::Main({argv + 1, argv + argc})); }
