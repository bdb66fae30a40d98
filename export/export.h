// A winning kernel as files that need no sce. docs/export.md describes the formats.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "agents/candidate.h"
#include "kernelbench/problem.h"
#include "kernelbench/python_helper.h"
#include "strategy/codegen/program_source.h"

namespace sce {

// A kernel, and the problem that it solves.
struct Shipment {
  Problem problem;
  ProgramSource program;
  std::string name;     // An identifier.
  std::string comment;  // Lines for the top of each file.
  std::string part;     // Among those of one name: a band's largest product, or which pass it is.
};

// The CUDA of a plan, or of `written` if that is not null. Throws InputError.
ProgramSource SourceOf(const ProgramPlan& plan, const Written* written);

// What goes behind one interface: a problem's kernels, or where sizes vary, those of each band of
// them, the smallest first, or for training, those of the forward and the backward pass. All have
// the same name.
using Bands = std::vector<Shipment>;

// NAME.cu and NAME.h, and two more files for each band, by their names. Throws InputError if
// PyTorch must run a step.
std::map<std::string, std::string> AsCudaLibrary(const Bands& bands);

// A file with a ModelNew that launches the kernels directly, or through a custom operator.
struct PythonFile {
  std::string text;
  std::string refusal;  // Why the model's call cannot be written down; `text` is then empty.
};

inline PythonHelper StartCallForm() { return PythonHelper("sce_torch.call_form"); }
std::vector<PythonFile> AsPython(const std::vector<Bands>& shipments, bool as_operator,
                                 PythonHelper call_form = StartCallForm());

// Lines that point `buffers[i]` into `workspace`, for each scratch buffer. Adds to `bytes`.
std::string CarveScratch(const Executable& executable, Extent& bytes);

struct ExportRequest {
  std::filesystem::path run;
  std::string format;    // cuda, modelnew, operator or solution.
  std::string problems;  // As for --problems; empty for all.
  std::filesystem::path suite_dir;
  std::filesystem::path out;
  bool cubins = false;  // Also the compiled kernels, as the judge ran them.
};

struct ExportOutcome {
  std::vector<std::filesystem::path> files;
  std::vector<std::string> refusals;  // One for each winner that the format cannot hold.
};

// Overwrites no file that has other content. Throws InputError.
ExportOutcome ExportRun(const ExportRequest& request);

}  // namespace sce
