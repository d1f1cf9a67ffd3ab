// String children become text nodes, so document content is never parsed as HTML.
export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function createTable(className, headings, rows) {
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));
  return createElement("table", { className },
    createRow("th", headings), ...rows.map((cells) => createRow("td", cells)));
}
