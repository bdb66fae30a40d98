// Draws a Document of document.h: the pages of an ablation and of the paper's results.

/** The series itself, and for an interval two unseen lines with a band between them. */
function datasetsOf(series, bars, estimated) {
  const colour = PALETTE[series.colour % PALETTE.length];
  const own = {
    label: series.name,
    data: series.values,
    borderColor: colour,
    backgroundColor: colour,
    ...(bars ? { base: 1 } : { borderWidth: 2, borderDash: estimated ? [5, 4] : [] }),
  };
  if (series.lows.length === 0) return [own];
  const edge = { label: "", borderWidth: 0, pointRadius: 0, backgroundColor: `${colour}22` };
  return [own, { ...edge, data: series.lows }, { ...edge, data: series.highs, fill: "-1" }];
}

function plotOf({ title, warning, plot: { bars, logarithmic, x_title, y_title, labels, series } }) {
  const datasets = series.flatMap((each) => datasetsOf(each, bars, Boolean(warning)));
  const yTitle = warning ? `${y_title}, estimated` : y_title;
  const values = [1, ...datasets.flatMap((dataset) => dataset.data)];
  return plot(title, {
    type: bars ? "bar" : "line",
    data: { labels, datasets },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: {
        x: axis(x_title, { grid: { display: false } }),
        y: logarithmic ? logAxis(yTitle, values, 1.02) : axis(yTitle),
      },
      plugins: {
        legend: { labels: { filter: (item) => item.text }, onClick: null },
        tooltip: { filter: (item) => item.dataset.label },
      },
    },
  });
}

function sectionOf(section) {
  const show = (text, column) => element(section.warning && column > 0 ? "span.estimate" : "span", text);
  const columns = section.columns.map((title, i) => ({ title, cell: (row) => show(row[i], i) }));
  return card(section.title, section.text,
              section.warning ? element("p.warning", section.warning) : null,
              section.plot && plotOf(section),
              columns.length > 0 && table(columns, section.rows));
}

document.title = DATA.title;
MAIN.append(element("header", element("h1", DATA.title), element("p.note", DATA.text)),
            ...DATA.sections.map(sectionOf));
drawPlots();
