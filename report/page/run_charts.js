// A run's charts. Estimates are drawn hollow and dashed.

const DASH = DATA.measured ? [] : [4, 3];

function timeTitle(title) {
  return DATA.measured ? title : `${title}, estimated`;
}

/** Options under which a mark names its problem, and a click on it opens that problem. */
function problemOptions(scales, describe) {
  return {
    scales,
    onClick: (_, [hit], chart) => {
      const problem = hit && chart.data.datasets[hit.datasetIndex].data[hit.index].problem;
      if (problem) location.hash = `problem-${problem.id}`;
    },
    plugins: {
      legend: { display: false },
      tooltip: {
        filter: (item) => item.raw.problem,
        callbacks: {
          title: ([item]) => item && `${item.raw.problem.id} ${item.raw.problem.name}`,
          label: (item) => describe(item.raw),
        },
      },
    },
  };
}

function speedupCard() {
  const compared = DATA.problems.filter((problem) => problem.speedup_over_best_torch > 0);
  if (compared.length === 0) return null;
  const data = compared.map((problem) => (
    { x: String(problem.id), y: problem.speedup_over_best_torch, problem }));
  const scales = {
    x: axis("Problem", { grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 24 } }),
    y: logAxis("Speed-up", [1, ...data.map(({ y }) => y)]),
  };
  const bars = { data, base: 1, minBarLength: 2, maxBarThickness: 48, categoryPercentage: 0.95,
                 backgroundColor: compared.map(colourOf) };
  const place = plot("Speed-up of each problem", {
    type: "bar",
    data: { datasets: [bars] },
    options: problemOptions(scales, ({ y }) => `${y.toFixed(2)}× best PyTorch`),
  });
  place.classList.add("low");
  return card("Speed-up over best PyTorch", null, place);
}

/** The problem's best kernel after each generation, at `x`, under a roof of the height `roof`. */
function pathOf(problem, x, roof) {
  const data = problem.steps.filter((step) => step.best_ms > 0).map((step) => (
    { x, y: (100 * roof * problem.floor_ms) / step.best_ms, problem, step }));
  const colour = colourOf(problem);
  return {
    data,
    showLine: true,
    borderColor: colour,
    borderWidth: 1.5,
    borderDash: DASH,
    backgroundColor: DATA.measured ? colour : "transparent",
    pointRadius: data.map((_, i) => (i === data.length - 1 ? 3.5 : 1)),
  };
}

function guideLine(points, label = "") {
  return { label, data: points, showLine: true, pointRadius: 0, borderWidth: 1.5, borderDash: DASH,
           borderColor: themeColour("--ink"), backgroundColor: "transparent" };
}

function roofPlot(title, paths, roof, x, yTitle) {
  const heights = [...paths, roof].flatMap((path) => path.data.map(({ y }) => y));
  const describe = ({ problem, step }) =>
    `${step.label}: ${DATA.measured ? "" : "≈ "}${digits(step.best_ms)} ms, ` +
    `${(step.best_ms / problem.floor_ms).toFixed(2)}× its floor`;
  return plot(title, {
    type: "scatter",
    data: { datasets: [...paths, roof] },
    options: problemOptions({ x, y: logAxis(timeTitle(yTitle), heights, 1.15) }, describe),
  });
}

function contractionRoofline(problems) {
  const x = logAxis("FLOPs a byte ÷ the ridge's", [0.5, 2, ...problems.map((p) => p.intensity)], 1.5);
  const roof = guideLine([{ x: x.min, y: 100 * x.min }, { x: 1, y: 100 }, { x: x.max, y: 100 }]);
  const paths = problems.map((p) => pathOf(p, p.intensity, Math.min(1, p.intensity)));
  return card("Roofline: contractions",
              "Each line climbs from the first population's best kernel to the winner.",
              roofPlot("Roofline", paths, roof, x, "% of the compute ceiling"));
}

function flatRoofline(problems) {
  const title = "Roofline: other kernels";
  const note = problems.every((problem) => problem.intensity === 0)
    ? "The roof is the memory's speed, which long reads can beat a little."
    : "Those with no contraction, or with no recorded intensity.";
  const x = axis("Problem", {
    min: -1,
    max: problems.length,
    grid: { display: false },
    ticks: { stepSize: 1, maxRotation: 0, autoSkipPadding: 14, callback: (i) => problems[i]?.id ?? "" },
  });
  const roof = guideLine([{ x: x.min, y: 100 }, { x: x.max, y: 100 }]);
  const paths = problems.map((problem, i) => pathOf(problem, i, 1));
  return card(title, note, roofPlot(title, paths, roof, x, "% of the roof"));
}

function rooflineCards() {
  const placed = DATA.problems.filter(
    (problem) => problem.floor_ms > 0 && problem.steps.some((step) => step.best_ms > 0));
  const contractions = placed.filter((problem) => problem.intensity > 0);
  const rest = placed.filter((problem) => !(problem.intensity > 0));
  return [
    contractions.length > 0 && contractionRoofline(contractions),
    rest.length > 0 && flatRoofline(rest),
  ].filter(Boolean);
}

function progressPlot(problem) {
  const { steps, candidates } = problem;
  const colour = themeColour("--accent");
  const timed = candidates.filter((candidate) => candidate.ms > 0 && !candidate.outcome);
  const level = (label, y, borderColor) => y > 0 && {
    ...guideLine([{ x: -0.5, y }, { x: steps.length - 0.5, y }], label),
    borderColor,
    backgroundColor: DATA.measured ? borderColor : "transparent",
  };
  const datasets = [
    { label: "Best so far", data: steps.map((step, x) => ({ x, y: step.best_ms })), showLine: true,
      borderColor: colour, borderWidth: 2, borderDash: DASH,
      backgroundColor: DATA.measured ? colour : "transparent" },
    timed.length > 0 && {
      label: "Candidates",
      data: timed.map(({ step, ms }, i) => ({ x: step + 0.04 * ((i % 7) - 3), y: ms })),
      borderColor: `${PALETTE[4]}99`,
      backgroundColor: DATA.measured ? `${PALETTE[4]}66` : "transparent" },
    level("Best PyTorch", problem.best_torch_ms, PALETTE[1]),
    level("Floor", problem.floor_ms, PALETTE[2]),
  ].filter(Boolean);
  const x = axis(DATA.has_journal ? "Epoch.generation" : "", {
    min: -0.5,
    max: steps.length - 0.5,
    grid: { display: false },
    afterBuildTicks: (scale) => { scale.ticks = steps.map((_, value) => ({ value })); },
    ticks: { callback: (i) => steps[i].label },
  });
  const y = logAxis(timeTitle("ms"), datasets.flatMap(({ data }) => data.map((point) => point.y)));
  const label = (item) => `${item.dataset.label}: ${DATA.measured ? "" : "≈ "}${digits(item.raw.y)} ms`;
  return plot("Best time by generation", {
    type: "scatter",
    data: { datasets },
    options: { scales: { x, y }, plugins: { tooltip: { callbacks: { label } } } },
  });
}
