// The part of a run's page that shows one problem.

function problemTiles(problem) {
  return element("div.tiles",
                 tile(milliseconds(problem.latency_ms), "Winner"),
                 problem.best_torch_ms > 0 &&
                   tile(milliseconds(problem.best_torch_ms), `Best PyTorch: ${problem.best_torch}`),
                 problem.eager_ms > 0 && tile(milliseconds(problem.eager_ms), "Eager PyTorch"),
                 tile(milliseconds(problem.floor_ms), `Floor, ${problem.bound ?? "not placed"}`),
                 problem.limit > 0 &&
                   tile(problem.relative_error > 0 ? problem.relative_error.toExponential(1) : "0",
                        `Error; the limit is ${problem.limit.toExponential(0)}`));
}

function remarksOf(problem) {
  const listed = (label, names) => names?.length > 0 && `${label}: ${names.join(", ")}`;
  return [
    problem.reason && `${problem.reason}: ${problem.detail}`,
    listed("PyTorch runs", problem.fallback_ops),
    listed("Not found in the PTX", problem.unconfirmed_techniques),
    listed("The problem is flagged", problem.flags),
    problem.search?.stopped_by && `The search was stopped by: ${problem.search.stopped_by}`,
    ...(problem.notes ?? []),
  ].filter(Boolean).map((remark) => element("p.note", remark));
}

function lineageCard({ lineage }) {
  if (!lineage) return card("Lineage", "There is no winner.");
  const parentsOf = (child) =>
    child.parents.map((id) => lineage.find((each) => each.candidate === id)).filter(Boolean);
  const place = (each) => lineage.indexOf(each) + 1;
  const origin = (each) => [
    each.origin,
    parentsOf(each).length > 0 && ` of ${parentsOf(each).map(place).join(" and ")}`,
    element("p.note", each.epoch === 0 ? "seeds" : `generation ${each.epoch}.${each.generation}`),
  ];
  const change = (each) => {
    const [parent] = parentsOf(each);
    return parent ? strategyDiff(parent.strategy, each.strategy) : strategyChips(each.strategy);
  };
  return card("Lineage", "The winner is last. Each child shows what changed from its first parent.",
              table([
                { title: "#", cell: place },
                { title: "Origin", cell: origin },
                { title: "Time", number: true,
                  cell: (each) => milliseconds(each.latency_ms ?? each.estimate_ms) },
                { title: "Strategy", cell: change },
              ], lineage));
}

function explainHint(problem, what) {
  return ["To see ", what, ", run ",
          element("code", `sce report RUN --explain --problems ${problem.id}`)];
}

function worthCard(problem) {
  const title = "What each technique is worth";
  const { worth } = problem;
  if (!worth) {
    const note = problem.written_in
      ? "A language model wrote this kernel, so sce cannot take a technique out of it."
      : explainHint(problem, "the time without each");
    return card(title, note, element("div", strategyChips(problem.strategy_text)));
  }
  const timeOf = (entry) => entry.latency_ms ?? entry.estimate_ms;
  const note = [
    worth.measured ? `Timed on ${worth.device}` : "Estimated by the cost model",
    " with one technique taken out at a time, beside the winner's ",
    milliseconds(timeOf(worth), worth.measured), ". The changes do not add up.",
  ];
  return card(title, note, table([
    { title: "Without", cell: (each) => each.technique },
    { title: "Time", number: true, cell: (each) => milliseconds(timeOf(each), worth.measured) },
    { title: "Change", number: true,
      cell: (each) => percentChange(timeOf(each), timeOf(worth), worth.measured) },
    { title: "What the kernel loses and gains",
      cell: (each) => (each.why_not ? element("span.note", each.why_not)
                                    : strategyDiff(worth.strategy, each.strategy)) },
  ], sortedBy(worth.techniques, timeOf, -1)));
}

function rejectedCard({ candidates }) {
  const title = "Rejected candidates";
  if (!DATA.has_journal) return card(title, "They are in the journal, which this folder lacks.");
  const rejected = candidates.filter((candidate) => candidate.outcome);
  return card(title, `${rejected.length} of ${candidates.length} were rejected.`,
              rejected.length > 0 && table([
                { title: "Stage", cell: (each) => each.stage },
                { title: "Origin", cell: (each) => each.origin },
                { title: "Reason",
                  cell: (each) => [element("span.chip.bad", each.outcome), each.detail] },
                { title: "Strategy", cell: (each) => strategyChips(each.strategy) },
              ], rejected));
}

function diffCard(problem) {
  const { diff } = problem;
  if (!diff) {
    return card("Diff", problem.written_in ? "The winner has no written ancestor."
                                           : explainHint(problem, "how the source changed"));
  }
  const kinds = { "+": "span.good", "-": "span.bad", "@": "span.note" };
  const lines = diff.text.split("\n").map((line) => element(kinds[line[0]] ?? "span", line));
  return card("Diff", `Against ${diff.against}.`,
              diff.text ? element("pre", lines) : element("p", "The sources are the same."));
}

function sourceCard({ kernel, source }) {
  if (!source) return card("Source", "The kernel's file is not in this folder.");
  return card("Source", kernel, element("pre", source.map((i) => DATA.paragraphs[i]).join("")));
}

function problemView(problem) {
  const progress = problem.steps.some((step) => step.best_ms > 0);
  return [
    element("div.bar", element("h2", `${problem.id} ${problem.name}`), familyLabel(problem.family),
            statusChip(problem)),
    element("div", remarksOf(problem)),
    problemTiles(problem),
    element("div.columns",
            card(DATA.has_journal ? "Best time by generation" : "Best time by epoch",
                 !progress ? "No candidate has a time."
                           : DATA.measured && "Screening times. The winner's is a fresh measurement.",
                 progress && progressPlot(problem)),
            lineageCard(problem)),
    problem.lineage && worthCard(problem),
    problem.lineage && element("div.columns", sourceCard(problem), diffCard(problem)),
    rejectedCard(problem),
    problem.llm && usageCard(problem.llm),
  ];
}
