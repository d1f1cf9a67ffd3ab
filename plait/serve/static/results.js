// Renders one pipeline's search response as DOM elements.
import { createElement, createTable } from "./dom.js";

const GRADE_LABELS = ["Not relevant", "Related", "Relevant", "Perfect"];

export function renderResults({ query, hits, milliseconds, ended, notes }) {
  const timings = Object.entries(milliseconds);
  const totalMilliseconds = timings.reduce((sum, [, duration]) => sum + duration, 0);
  const timingDetails = createElement("details", { className: "timings", open: true },
    createElement("summary", {}, `${totalMilliseconds.toFixed(1)} ms`),
    createTable("numeric", ["Step", "ms"], timings.map(([step, duration]) => [step, duration.toFixed(1)])));
  // A stage that returned any hit gets a row under every hit, which shows the hits that it missed.
  const stagesPerHit = hits.map((hit) => Object.keys(hit.stages)).sort((a, b) => b.length - a.length);
  const stages = [...new Set(stagesPerHit.flat())];
  const hitList = createElement("div", {}, ...hits.map((hit) => renderHit(query, hit, stages)));
  if (ended) hitList.append(createElement("p", { className: "muted" }, hits.length ? "No more hits." : "No hits."));
  hitList.append(...notes.map((note) => createElement("p", { className: "muted" }, note)));
  return [timingDetails, hitList];
}

function renderHit(query, hit, stages) {
  const stageRows = stages.map((stage) =>
    [stage, hit.stages[stage]?.rank ?? "–", hit.stages[stage]?.score.toPrecision(4) ?? "–"]);
  const gradeButtons = GRADE_LABELS.map((title, grade) =>
    createElement("button", { title, value: grade, className: "grade" }, grade));
  const article = createElement("article", {},
    createElement("h2", {}, `${hit.rank}. `,
      createElement("bdi", {}, hit.title), " ", createElement("bdi", { className: "muted" }, `(${hit.id})`)),
    createElement("p", { className: "passage", dir: "auto" }, ...highlightPassage(hit)),
    createTable("numeric stages", ["Stage", "Rank", "Score"], stageRows),
    createElement("details", {},
      createElement("summary", {}, "Full document"),
      createElement("p", { dir: "auto" }, hit.text),
      createElement("p", { className: "code" }, JSON.stringify(hit.metadata))),
    createElement("div", { className: "grades", role: "group", ariaLabel: "Grade" }, "Grade", ...gradeButtons));
  Object.assign(article.dataset, { query, id: hit.id });
  return article;
}

function highlightPassage({ passage, highlights }) {
  // The offsets count code points, whereas string indexes count UTF-16 code units.
  const codePoints = [...passage];
  const sliceText = (start, end) => codePoints.slice(start, end).join("");
  const nodes = highlights.flatMap(([start, end], index) => [
    sliceText(highlights[index - 1]?.[1] ?? 0, start),
    createElement("mark", {}, sliceText(start, end)),
  ]);
  return [...nodes, sliceText(highlights.at(-1)?.[1] ?? 0)];
}
