// The page's cards as CSV, in their order. Cards of earlier models keep columns of their own.
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel misreads every letter beyond ASCII.
const FORMULA = /^'*\s*[=+\-@]/;

// As the server writes a cell: text that a spreadsheet would run as a formula gets an apostrophe.
function csvCell(cell) {
  const text = typeof cell === "string" && FORMULA.test(cell) ? "'" + cell : String(cell ?? "");
  return /[,;|\t"\r\n]|^\s|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// `rows` are pairs of a result and the runs that answered it. `runs` has all of those, each once.
function csvOf(rows, runs) {
  const header = runs.flatMap((run) => {
    const name = runs.some((other) => other !== run && other.name === run.name) ? `${run.name} (${run.digest})` : run.name;
    return run.columns.map((column) => (runs.length > 1 ? `${name}: ${column}` : column));
  });
  const lines = rows.map(([result, answering]) => {
    const cells = runs.flatMap((run) => {
      const answer = result.answers.find((given) => identityOf(runOf(given, answering)) === identityOf(run));
      return answer?.cells ?? run.columns.map(() => null);
    });
    return [result.id, ...cells, result.file, result.error, notesOf(result).join(" ")];
  });
  return BYTE_ORDER_MARK + [["ID", ...header, "File", "Error", "Note"], ...lines].map((cells) => cells.map(csvCell).join(",") + "\n").join("");
}
