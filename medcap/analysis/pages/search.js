for (const box of document.querySelectorAll("input[data-filters]")) {
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/);
    const items = [...document.getElementById(box.dataset.filters).children];
    for (const item of items) {
      const text = item.textContent.toLowerCase();
      item.hidden = !words.every((word) => text.includes(word));
    }
    const shown = items.filter((item) => !item.hidden).length;
    box.nextElementSibling.value = box.value ? shown + " of " + items.length : "";
  });
}
