// Grades are kept in localStorage, with one key per grade so that two tabs cannot overwrite each other.
export class GradeStorage {
  constructor(index) {
    this.prefix = `plait-grade ${index} `;
  }

  getGrade(query, id) {
    const grade = localStorage.getItem(this.#buildKey(query, id));
    return grade === null ? null : Number(grade);
  }

  toggleGrade(query, id, grade) {
    if (this.getGrade(query, id) === grade) localStorage.removeItem(this.#buildKey(query, id));
    else localStorage.setItem(this.#buildKey(query, id), grade);
  }

  listQueries() {
    const texts = new Set(this.#listGradedPairs().map(([query]) => query));
    return [...texts].map((text) => ({ _id: computeQueryId(text), text }));
  }

  listQrels() {
    return this.#listGradedPairs().map(([query, id]) =>
      ({ query_id: computeQueryId(query), doc_id: id, relevance: this.getGrade(query, id) }));
  }

  #buildKey(query, id) {
    return this.prefix + JSON.stringify([query, id]);
  }

  #listGradedPairs() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    return keys.sort().map((key) => JSON.parse(key.slice(this.prefix.length)));
  }
}

// FNV-1a. The ID depends only on the text, so exports from different browsers and dates can be merged.
function computeQueryId(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return `q${hash.toString(16)}`;
}
