// A run's page: the summary, the charts, the table, and the problem that the address names.

function header() {
  const { device, target, command, measured, damaged_lines, summary } = DATA;
  const title = measured ? `sce run on ${device}` : `sce run without a GPU, for ${target}`;
  document.title = title;
  const warnings = [
    !measured && "Nothing here was timed. Every figure marked ≈, and every hollow or dashed mark, " +
                 "is the cost model's estimate. sce verify measures the winners on a GPU.",
    summary?.pending?.length > 0 && `Not finished: problems ${summary.pending.join(", ")}.`,
    damaged_lines > 0 && `Damaged lines of the journal that were skipped: ${damaged_lines}.`,
  ];
  return [
    element("header", element("h1", title), element("p.note", element("code", command?.join(" ")))),
    warnings.filter(Boolean).map((text) => element("p.warning", text)),
  ];
}

function summaryTiles() {
  const summary = DATA.summary ?? {};
  const checked = DATA.measured ? "verified" : "emulated";
  const mean = (field, label) => summary[field] > 0 && tile(factor(summary[field]), label);
  const seconds = Math.round(summary.wall_s ?? 0);
  const screened = DATA.problems.reduce((sum, problem) => sum + (problem.search?.screened ?? 0), 0);
  return element("div.tiles",
                 tile(`${summary[checked] ?? 0} of ${summary.problems ?? 0}`, `Problems ${checked}`),
                 mean("geomean_over_best_torch", "Over best PyTorch"),
                 mean("geomean_over_eager", "Over eager PyTorch"),
                 mean("geomean_time_over_floor", "Time ÷ floor"),
                 tile(seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`,
                      `For ${screened.toLocaleString("en")} candidates`));
}

function suiteTable() {
  const link = (problem) =>
    Object.assign(element("a", problem.name), { href: `#problem-${problem.id}` });
  const column = (title, key, show) => (
    { title, key, number: true, cell: (problem) => show(key(problem)) });
  return table([
    column("#", (problem) => problem.id, String),
    { title: "Problem", key: (problem) => problem.name, cell: link },
    { title: "Family", key: (problem) => problem.family,
      cell: (problem) => familyLabel(problem.family) },
    { title: "Status", key: (problem) => problem.status, cell: statusChip },
    column("Time", (problem) => problem.latency_ms, milliseconds),
    column("Over best PyTorch", (problem) => problem.speedup_over_best_torch, factor),
    column("Over eager", (problem) => problem.speedup_over_eager, factor),
    column("Time ÷ floor", overFloor, factor),
    { title: "Bound", key: (problem) => problem.bound,
      cell: (problem) => element("span.whole", problem.bound?.replace("-bound", "")) },
  ], DATA.problems);
}

function suiteCard(suite) {
  const filter = Object.assign(element("input"), { type: "search", placeholder: "Filter" });
  filter.setAttribute("aria-label", "Filter the problems");
  filter.addEventListener("input", () => {
    for (const line of suite.lines.values()) {
      line.hidden = !line.textContent.toLowerCase().includes(filter.value.toLowerCase());
    }
  });
  return element("section.card", element("div.bar", element("h3", "Problems"), filter), suite);
}

function showRun() {
  const suite = suiteTable();
  const detail = element("div.stack");
  const rooflines = rooflineCards();
  MAIN.append(element(
    "div.stack", header(), summaryTiles(),
    element("div.bar.note", FAMILIES.map(familyLabel), element("span.aside", "Means are geometric.")),
    speedupCard(), rooflines.length > 1 ? element("div.columns", rooflines) : rooflines,
    DATA.summary?.llm && usageCard(DATA.summary.llm), suiteCard(suite)), detail);
  drawPlots();

  let charts = [];
  const showProblem = () => {
    const named = DATA.problems.find(({ id }) => location.hash === `#problem-${id}`);
    const chosen = named ?? DATA.problems[0];
    if (!chosen) return;
    for (const [problem, line] of suite.lines) line.classList.toggle("chosen", problem === chosen);
    for (const chart of charts) chart.destroy();
    detail.replaceChildren(element("div.stack", problemView(chosen)));
    charts = drawPlots();
    if (named) detail.scrollIntoView();
  };
  addEventListener("hashchange", showProblem);
  showProblem();
}

showRun();
