#include "workload/settings.h"

namespace sce::workload {

std::vector<Setting> SettingsOf(Settings& settings) {
  Settings& s = settings;
  std::vector<Setting> table = {
      {"format", &s.format, "", 1, 1},
      {"program", &s.program, "The seed. Paths are relative to this folder."},
      {"ranks", &s.ranks, "As in mpirun -np.", 1, 1e6},
      {"arguments", &s.arguments, "The program's own."},
      {"environment", &s.environment, "NAME=VALUE, for the evaluator and every rank."},
      {"notes", &s.notes, "Your API notes, for the prompts."},
      {"build.flags", &s.build_flags, "Added to the compiler's."},
      {"build.include", &s.include, "Folders of headers, besides this one."},
      {"output.time_pattern", &s.time_pattern},
      {"output.pass_pattern", &s.pass_pattern, "Python regular expressions."},
      {"output.fail_pattern", &s.fail_pattern},
      {"output.rank_weights", &s.rank_weights, "One for each rank. With none, the slowest counts."},
      {"output.runs", &s.runs, "Each must pass; the median time counts.", 1, 1000},
      {"output.timeout_s", &s.run_timeout_s, "For one run.", 0.1, 1e6},
      {"evaluator.script", &s.evaluator},
      {"evaluator.python", &s.python, "Or, say, [conda, run, -n, NAME, python]."},
      {"evaluator.timeout_s", &s.evaluator_timeout_s, "For one program.", 0.1, 1e6},
      {"evaluator.jobs", &s.jobs, "Evaluators at once.", 1, 64},
      {"search.generations", &s.generations, "", 0, 1e5},
      {"search.seed", &s.seed},
      {"search.time_limit_s", &s.time_limit_s, "No generation starts after this; 0 for none."},
      {"search.islands", &s.islands, "", 1, 64},
      {"search.children", &s.children, "On each island, in each generation.", 1, 64},
      {"search.population", &s.population, "What each island keeps.", 1, 1000},
      {"search.archive", &s.archive, "The best of all islands.", 1, 1000},
      {"search.migration_interval", &s.migration_interval, "In generations; 0 for never."},
      {"search.migrants", &s.migrants, "", 1, 1000},
      {"search.recommendation_interval", &s.recommendation_interval, "The same."},
      {"search.explore_fraction", &s.explore_fraction, "Of the generations.", 0, 1},
  };
  const auto add_phase = [&](const std::string& name, Phase& phase) {
    table.push_back({name + ".diff", &phase.diff, "Weights of the ways to make a child."});
    table.push_back({name + ".rewrite", &phase.rewrite});
    table.push_back({name + ".crossover", &phase.crossover});
    table.push_back({name + ".tune", &phase.tune});
    table.push_back({name + ".temperatures", &phase.temperatures, "One is drawn.", 0, 2});
  };
  add_phase("explore", s.explore);
  add_phase("exploit", s.exploit);
  return table;
}

}  // namespace sce::workload
