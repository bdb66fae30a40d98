// How a run's figures are written. An estimate is always amber, slanted and marked with "≈".

const FAMILIES = [...new Set(DATA.problems.map((problem) => problem.family ?? "unknown"))];

function colourOf(problem) {
  return PALETTE[FAMILIES.indexOf(problem.family ?? "unknown") % PALETTE.length];
}

function familyLabel(family) {
  const swatch = element("span.swatch");
  swatch.style.background = colourOf({ family });
  return element("span.whole", swatch, family ?? "unknown");
}

function figure(text, measured) {
  return measured ? text : element("span.estimate", `≈ ${text}`);
}

function digits(value) {
  return value >= 1000 ? value.toFixed(0) : value.toPrecision(3);
}

function milliseconds(value, measured = DATA.measured) {
  return value > 0 ? figure(`${digits(value)} ms`, measured) : "–";
}

function factor(value, measured = DATA.measured) {
  return value > 0 ? figure(`${value.toFixed(2)}×`, measured) : "–";
}

function percentChange(after, before, measured = DATA.measured) {
  if (!(after > 0 && before > 0)) return "";
  const change = 100 * (after / before - 1);
  return figure(`${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(1)}%`, measured);
}

function overFloor(problem) {
  return problem.latency_ms && problem.floor_ms ? problem.latency_ms / problem.floor_ms : null;
}

function statusChip({ status }) {
  const kind = { verified: "span.chip.good", failed: "span.chip.bad" }[status];
  return element(typeof kind === "string" ? kind : "span.chip", status);
}

function tile(value, label) {
  return element("div.tile", element("b", value), element("span.note", label));
}

/** "row: a(x=1) b; map: c" gives a(x=1), b and c, behind their region if there are several. */
function techniquesOf(strategy) {
  const regions = (strategy ?? "").split("; ");
  return regions.flatMap((region, i) => {
    const [, kind, rest] = region.match(/^(?:(\w+): ?)?(.*)$/s);
    const isList = /^(\w+(\([^()]*\))?( |$))*$/.test(rest);
    const names = isList ? rest.match(/\w+(\([^()]*\))?/g) ?? [] : [rest];
    return names.map((name) => (regions.length > 1 && kind ? `${i} ${kind}: ${name}` : name));
  });
}

function strategyChips(strategy) {
  return techniquesOf(strategy).map((name) => element("span.chip", name));
}

function strategyDiff(before, after) {
  const [was, is] = [techniquesOf(before), techniquesOf(after)];
  const only = (these, those, kind, sign) =>
    these.filter((name) => !those.includes(name)).map((name) => element(kind, sign + name));
  return [...only(was, is, "span.chip.bad", "− "), ...only(is, was, "span.chip.good", "+ ")];
}

function usageCard(usage) {
  const tokens = (field) => ([, used]) =>
    figure(used[field].toLocaleString("en"), !used.tokens_estimated);
  const dollars = ([, used]) =>
    used.dollars === null ? "no price" : figure(`$${used.dollars.toFixed(4)}`, !used.tokens_estimated);
  return card("Language models", `${usage.usable_replies} of ${usage.replies} replies were usable.`,
              table([
                { title: "Agent", cell: ([agent]) => agent },
                { title: "Requests", number: true, cell: ([, used]) => used.requests },
                { title: "Tokens in", number: true, cell: tokens("input_tokens") },
                { title: "Tokens out", number: true, cell: tokens("output_tokens") },
                { title: "Cost", number: true, cell: dollars },
              ], [...Object.entries(usage.agents ?? {}), ["all", usage]]));
}
