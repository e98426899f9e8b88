// Users' text only ever goes in as text nodes. The block keeps these names apart from the base page's.
{
  const data = JSON.parse(document.getElementById("catalogue").textContent);
  const splits = Object.keys(data.splits);
  const viewer = document.getElementById("viewer");
  const VALUES_AT_FIRST = 12;
  const RECORDS_AT_FIRST = 48;
  const BADGES = { rare: "rare", unseen: "not in train", far: "far out", suspect: "word not in name" };
  const FILTERS = {
    scarce: ["Rare or not in train", ["rare", "unseen"]],
    unseen: ["Not in train", ["unseen"]],
    far: ["Far out", ["far"]],
    suspect: ["Word not in name", ["suspect"]],
  };

  const number = (count) => count.toLocaleString("en");
  const sum = (counts) => counts.reduce((total, count) => total + count, 0);
  const wordsOf = (box) => (box?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const hasAll = (text, words) => words.every((word) => text.includes(word));

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    made.className = className;
    made.append(...children);
    return made;
  }

  // Show the first of `items` in `list`, and more on request. The status line is printed too, so it says whatever
  // is hidden: `total` counts the items before any filter, and `filters` names those in force.
  function show({ within, list, items, draw, step, total, nouns, filters = [] }) {
    const status = within.querySelector(".status output");
    const more = within.querySelector(".status .more");
    function extend(count) {
      const added = items.slice(list.children.length, list.children.length + count).map(draw);
      list.append(...added);
      const shown = list.children.length;
      more.hidden = shown === items.length;
      if (filters.length) {
        status.value = `Showing ${number(shown)} of ${number(items.length)} that match ${filters.join(" and ")}, ` +
          `among ${number(total)} ${nouns}.`;
      } else {
        status.value = shown < total ? `Showing ${number(shown)} of ${number(total)} ${nouns}.` : "";
      }
      return added[0];
    }
    list.replaceChildren();
    extend(step);
    more.onclick = () => focusOn(extend(Math.max(4 * step, list.children.length)));
  }

  function focusOn(place) {
    const control = place.matches("tr") && place.querySelector("button");
    if (!control) place.tabIndex = -1;
    (control || place).focus({ preventScroll: true });
  }

  const searched = (box) => (wordsOf(box).length ? [`“${box.value.trim()}”`] : []);

  // Returns a function that clears the list's search.
  function listEvidence(within) {
    const list = within.querySelector("[data-items]");
    const box = within.querySelector("input");
    const all = [...list.children];
    const { step, total, nouns } = within.dataset;
    function update() {
      const items = all.filter((item) => hasAll(item.textContent.toLowerCase(), wordsOf(box)));
      show({ within, list, items, draw: (item) => item, step: +step, total: +total, nouns, filters: searched(box) });
    }
    box?.addEventListener("input", update);
    update();
    return () => {
      if (box) box.value = "";
      update();
    };
  }

  const titleOf = (value) => (value.name ? [value.name, " ", element("code", "quiet", value.value)] : [value.value]);

  function valueRow(target, value, most) {
    const button = element("button", "value", ...titleOf(value));
    button.type = "button";
    button.onclick = () => openValue(target, value);
    const title = element("td", "", button);
    if (value.cue) title.append(" ", element("small", "cue", `word “${value.cue[0][0]}”, F1 ${value.cue[1].toFixed(2)}`));
    for (const mark of value.marks ?? []) {
      title.append(" ", element("span", mark === "rare" ? "badge" : "badge warn", BADGES[mark]));
    }
    const bar = element("span", "");
    bar.style.width = `${(100 * sum(value.counts)) / most}%`;
    const counts = value.counts.map((count) => element("td", count ? "n" : "n quiet", number(count)));
    return element("tr", "", title, element("td", "bar", bar), ...counts);
  }

  // Returns a function that clears the list's search, and applies one of FILTERS.
  function listValues(within, target) {
    const box = within.querySelector("input");
    const choice = within.querySelector("select");
    const all = target.values;
    const most = all.reduce((largest, value) => Math.max(largest, sum(value.counts)), 1);
    const marked = (key) => all.filter((value) => value.marks?.some((mark) => FILTERS[key][1].includes(mark)));
    choice.append(new Option(`All (${number(all.length)})`, ""));
    for (const [key, [label]] of Object.entries(FILTERS)) {
      if (marked(key).length) choice.append(new Option(`${label} (${number(marked(key).length)})`, key));
    }
    choice.hidden = choice.length === 1;
    box.hidden = all.length <= VALUES_AT_FIRST;

    function update() {
      const words = wordsOf(box);
      const isExact = (value) => [value.value, value.name].some((name) => name?.toLowerCase() === words.join(" "));
      const found = (choice.value ? marked(choice.value) : all).filter((value) =>
        hasAll([value.value, value.name, ...(value.cue?.[0] ?? [])].join(" ").toLowerCase(), words));
      show({
        within,
        list: within.querySelector("tbody"),
        items: [...found.filter(isExact), ...found.filter((value) => !isExact(value))],
        draw: (value) => valueRow(target, value, most),
        step: all.length <= 1.5 * VALUES_AT_FIRST ? all.length : VALUES_AT_FIRST,
        total: all.length,
        nouns: `${target.noun}s`,
        filters: [...searched(box), ...(choice.value ? [`“${FILTERS[choice.value][0]}”`] : [])],
      });
    }
    box.addEventListener("input", update);
    choice.addEventListener("change", update);
    update();
    return (mark) => {
      box.value = "";
      choice.value = mark;
      update();
    };
  }

  function splitAt(place) {
    let end = 0;
    return splits.find((split) => place < (end += data.splits[split]));
  }

  function recordItem(place) {
    const item = element("li", "long", element("b", "", splitAt(place)), " ", data.ids[place]);
    if (place in data.pictures) {
      item.prepend(Object.assign(new Image(), { src: data.pictures[place], alt: `Picture of ${data.ids[place]}` }));
    }
    return item;
  }

  function openValue(target, value) {
    let place = 0;
    const places = (value.steps ?? []).map((step) => (place += step));
    const pictured = places.filter((at) => at in data.pictures);
    const total = sum(value.counts);
    const counts = splits.map((split, at) => `${number(value.counts[at])} in ${split}`).join(", ");
    const about = [`${number(total)} ${data.noun}${total === 1 ? "" : "s"}: ${counts}.`];
    if (value.unknown) about.push(`It is unknown for ${number(value.unknown)} more.`);
    if (!data.ids) about.push("Their pictures and ids are left out of this page.");
    else if (pictured.length < total) {
      about.push(`The page holds a picture for ${number(pictured.length)} of them, and the id of each.`);
    }
    const paragraphs = [about.join(" ")];
    if (value.cue) {
      const [words, f1, precision, recall, example] = value.cue;
      paragraphs.push(`The caption word “${words.join("”, “")}” predicts it with F1 ${f1.toFixed(2)}, precision ` +
        `${precision.toFixed(2)} and recall ${recall.toFixed(2)}. For example: “${example}”`);
    }
    viewer.querySelector("h2").replaceChildren(`${target.name}: `, ...titleOf(value));
    document.getElementById("viewer-about").replaceChildren(...paragraphs.map((text) => element("p", "long", text)));
    show({
      within: viewer,
      list: document.getElementById("viewer-records"),
      items: [...pictured, ...places.filter((at) => !(at in data.pictures))],
      draw: recordItem,
      step: RECORDS_AT_FIRST,
      total: places.length,
      nouns: `${data.noun}s`,
    });
    viewer.showModal();
    viewer.scrollTop = 0;
  }

  viewer.querySelector(".head button").addEventListener("click", () => viewer.close());

  const resets = new Map();
  for (const within of document.querySelectorAll(".listing")) {
    resets.set(within.closest("section"), listEvidence(within));
  }
  for (const within of document.querySelectorAll(".values")) {
    const section = within.closest("section");
    resets.set(section, listValues(within, data.targets[section.dataset.target]));
  }

  document.addEventListener("click", (event) => {
    const concept = event.target.closest("[data-concept]")?.dataset.concept;
    if (concept !== undefined) {
      const [concepts] = data.targets;
      openValue(concepts, concepts.values.find((value) => value.value === concept));
    }
    const link = event.target.closest("a[href^='#']");
    if (link) {
      // In a notebook's frame, the link itself would lead to the notebook's address.
      event.preventDefault();
      const section = document.querySelector(link.hash);
      if ("mark" in link.dataset) resets.get(section)?.(link.dataset.mark);
      location.hash = link.hash;
      section.scrollIntoView();
      focusOn(section);
    }
  });
}
