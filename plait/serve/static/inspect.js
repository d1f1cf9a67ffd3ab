// The inspection page: event handlers and API requests.
import { createElement } from "./dom.js";
import { GradeStorage } from "./grades.js";
import { renderResults } from "./results.js";

const getElement = (id) => document.getElementById(id);
let grades = null;

async function callApi(path, body, signal) {
  const token = sessionStorage.getItem("plait-token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  getElement("login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "The token is invalid." : "This server requires a token.");
  const responseBody = await response.json();
  if (!response.ok) throw new Error(responseBody.error);
  return responseBody;
}

async function loadPipelines() {
  const { index, pipelines } = await callApi("pipelines");
  grades = new GradeStorage(index);
  getElement("index").textContent = index;
  const suggestions = [...new Set([...pipelines, "bm25", "default", "dense", "rrf(bm25, dense)"])];
  getElement("pipeline-suggestions").replaceChildren(...suggestions.map((value) => createElement("option", { value })));
  if (!getElement("columns").children.length) suggestions.slice(0, Math.max(2, pipelines.length)).forEach(addColumn);
  renderGrades();
}

function addColumn(value) {
  const input = createElement("input", { value, className: "code", ariaLabel: "Pipeline" });
  input.setAttribute("list", "pipeline-suggestions");
  input.setAttribute("form", "search");
  const removeButton = createElement("button", { ariaLabel: "Remove pipeline", onclick: () => column.remove() }, "×");
  const column = createElement("section", {}, createElement("div", { className: "row" }, input, removeButton));
  getElement("columns").append(column);
}

function readFilter() {
  const text = getElement("filter").value.trim();
  try {
    return text ? JSON.parse(text) : null;
  } catch {
    throw new Error('The filter must be JSON, such as {"lang": "en"}.');
  }
}

let searchController = new AbortController();

async function runSearch() {
  if (!grades) await loadPipelines();
  const request = {
    query: getElement("query").value.trim(),
    limit: Number(getElement("limit").value),
    filter: readFilter(),
  };
  searchController.abort();
  const { signal } = (searchController = new AbortController());
  const columns = [...getElement("columns").children];
  const setContent = (column, ...nodes) => column.replaceChildren(column.firstChild, ...nodes);
  for (const column of columns) setContent(column, createElement("p", { className: "muted" }, "Searching…"));
  // Sequential requests keep one pipeline's work out of another's timings.
  for (const column of columns) {
    const pipeline = column.querySelector("input").value.trim() || "default";
    const nodes = await callApi("search", { ...request, pipeline }, signal)
      .then(renderResults, (error) => [createElement("p", { className: "error" }, error.message)]);
    if (signal.aborted) return;
    setContent(column, ...nodes);
    renderGrades();
  }
}

function renderGrades() {
  if (!grades) return;
  for (const button of document.querySelectorAll(".grade")) {
    const { query, id } = button.closest("article").dataset;
    button.ariaPressed = grades.getGrade(query, id) === Number(button.value);
  }
  const gradeCount = grades.listQrels().length;
  getElement("grade-count").textContent = `Grades: ${gradeCount}, queries: ${grades.listQueries().length}`;
  getElement("export-queries").disabled = getElement("export-qrels").disabled = !gradeCount;
}

function downloadJsonLines(fileName, rows) {
  const href = URL.createObjectURL(new Blob(rows.map((row) => `${JSON.stringify(row)}\n`)));
  createElement("a", { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

async function runAndReportErrors(action) {
  getElement("error-message").textContent = "";
  try {
    await action();
  } catch (error) {
    getElement("error-message").textContent = error.message;
  }
}

document.addEventListener("submit", (event) => event.preventDefault());
getElement("search").onsubmit = () => runAndReportErrors(runSearch);
getElement("login").onsubmit = () => {
  sessionStorage.setItem("plait-token", getElement("token").value.trim());
  runAndReportErrors(loadPipelines);
};
getElement("add-pipeline").onclick = () => addColumn("");
getElement("columns").onclick = ({ target }) => {
  if (!target.matches(".grade")) return;
  const { query, id } = target.closest("article").dataset;
  runAndReportErrors(() => grades.toggleGrade(query, id, Number(target.value)));
  renderGrades();
};
getElement("export-queries").onclick = () =>
  runAndReportErrors(() => downloadJsonLines("queries.jsonl", grades.listQueries()));
getElement("export-qrels").onclick = () =>
  runAndReportErrors(() => downloadJsonLines("qrels.jsonl", grades.listQrels()));
window.onstorage = renderGrades;
runAndReportErrors(loadPipelines);
