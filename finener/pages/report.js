// Filters the list of errors. Without scripts, the page shows them all.
const PAGE = 20;
const form = document.querySelector("#errors form");
const more = document.querySelector("#more");
const rows = [...document.querySelectorAll("#errors tbody tr")];
let limit = PAGE;

function show() {
  const { kind, gold, predicted, words, shown } = form.elements;
  const has = (types, wanted) => !wanted || types.split(" ").includes(wanted);
  let found = 0;
  for (const row of rows) {
    const fits =
      has(row.dataset.kind, kind.value) &&
      has(row.dataset.gold, gold.value) &&
      has(row.dataset.predicted, predicted.value) &&
      row.querySelector("p").textContent.toLowerCase().includes(words.value.toLowerCase());
    row.hidden = !fits || ++found > limit;
  }
  shown.value = `${Math.min(found, limit)} of ${found.toLocaleString("en")}`;
  more.hidden = found <= limit;
}

form.oninput = () => {
  limit = PAGE;
  show();
};
form.onsubmit = () => false;
more.onclick = () => {
  limit += 5 * PAGE;
  show();
};
for (const cell of document.querySelectorAll(".heat a")) {
  cell.onclick = () => {
    for (const name of ["kind", "gold", "predicted", "words"]) {
      form.elements[name].value = cell.dataset[name] ?? "";
    }
    form.oninput();
  };
}
form.hidden = false;
show();
