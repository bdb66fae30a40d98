// sce-runner: the process that candidates run in. The judge (sce_judge/runner.py) starts it
// with its settings as JSON, and gets a line of JSON for each line that it sends.
// `sce-runner --separate ORDINAL` is what `sce sanitize` starts: each line is then an executable.
// `sce-runner --once ORDINAL FILE` calls the executable in the file once, for a profiler.

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "judge/runner/backend.h"

namespace sce::runner {
namespace {

using nlohmann::json;

std::unique_ptr<Backend> NewBackend(const json& settings) {
  if (settings.empty()) return NewEmulatorBackend();
  return NewGpuBackend({.ordinal = settings.at("ordinal"),
                        .settle_cubin = settings.at("settle_cubin").get<std::string>(),
                        .settle_blocks = settings.at("settle_blocks"),
                        .settle_threads = settings.at("settle_threads"),
                        .flush_bytes = settings.at("flush_bytes"),
                        .cycles_per_us = settings.at("cycles_per_us")});
}

Call ParseCall(const json& request) {
  return {.launches = request.at("launches"),
          .offsets = request.at("offsets"),
          .first = request.at("first"),
          .time_steps = request.at("time_steps")};
}

json Answer(Backend& backend, const json& request) {
  const std::string op = request.at("op");
  if (op == "run") {
    if (request.contains("program")) backend.Load(ExecutableFromJson(request.at("program")));
    const CallTime time = backend.Run(ParseCall(request));
    return {{"total_ms", time.total_ms}, {"step_ms", time.step_ms}, {"exposed", time.exposed}};
  }
  if (op == "attach") {
    const json& arena = request.at("arena");
    backend.Attach({.bytes = arena.at("bytes"),
                    .fd = arena.value("fd", -1),
                    .handle = arena.value("handle", std::vector<uint8_t>())});
  } else {
    backend.Detach();
  }
  return json::object();
}

void Send(FILE* replies, const json& reply) {
  fmt::print(replies, "{}\n", reply.dump(-1, ' ', false, json::error_handler_t::replace));
  std::fflush(replies);
}

void SendFailure(FILE* replies, Reason reason, const char* detail, bool fatal) {
  Send(replies, {{"reason", NameOf(reason)}, {"detail", detail}, {"fatal", fatal}});
}

ExitCode Serve(const char* settings) {
  // A hung kernel must not outlive the judge, and a crashed one leaves no core file.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  // What a candidate prints goes to the log.
  FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    const std::unique_ptr<Backend> backend = NewBackend(json::parse(settings));
    for (std::string line; std::getline(std::cin, line);) {
      try {
        Send(replies, Answer(*backend, json::parse(line)));
      } catch (const Failure& failure) {
        SendFailure(replies, failure.reason(), failure.what(), failure.fatal());
      }
    }
    return ExitCode::kDone;
  } catch (const std::exception& error) {
    SendFailure(replies, Reason::kUndecided, error.what(), /*fatal=*/true);
    return ExitCode::kEnvironment;
  }
}

ExitCode RunSeparately(const char* ordinal, std::istream& lines, bool once) {
  try {
    std::vector<Executable> executables;
    for (std::string line; std::getline(lines, line);) {
      executables.push_back(ExecutableFromJson(line));
    }
    RunOnSeparateBuffers(std::stoi(ordinal), executables, once);
    return ExitCode::kDone;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return ExitCode::kEnvironment;
  }
}

}  // namespace
}  // namespace sce::runner

int main(int argc, char** argv) {
  if (argc == 2 && argv[1][0] == '{') return static_cast<int>(sce::runner::Serve(argv[1]));
  if (argc == 3 && std::string_view(argv[1]) == "--separate") {
    return static_cast<int>(sce::runner::RunSeparately(argv[2], std::cin, /*once=*/false));
  }
  if (argc == 4 && std::string_view(argv[1]) == "--once") {
    std::ifstream file(argv[3]);
    return static_cast<int>(sce::runner::RunSeparately(argv[2], file, /*once=*/true));
  }
  std::fputs("sce-runner is started by sce to run kernels; see `sce --help`\n", stderr);
  return static_cast<int>(sce::ExitCode::kBadInput);
}
