// Users' text only ever goes in as text nodes.
const byId = (id) => document.getElementById(id);
const MAP_SIDE = 192;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function paint(canvas, map, colours) {
  const levels = Uint8Array.from(atob(map.levels), (letter) => letter.charCodeAt(0));
  const grid = Object.assign(make("canvas", ""), { width: map.columns, height: levels.length / map.columns });
  const cells = new ImageData(grid.width, grid.height);
  levels.forEach((level, cell) => cells.data.set([level, 0, 0, 255], 4 * cell));
  grid.getContext("2d").putImageData(cells, 0, 0);
  // Levels are smoothed before they are coloured, as in the PNG overlays.
  canvas.width = canvas.height = MAP_SIDE;
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(grid, 0, 0, MAP_SIDE, MAP_SIDE);
  const pixels = context.getImageData(0, 0, MAP_SIDE, MAP_SIDE);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const first = 4 * pixels.data[at];
    for (let channel = 0; channel < 4; channel++) pixels.data[at + channel] = colours[first + channel];
  }
  context.putImageData(pixels, 0, 0);
  const [left, top, right, bottom] = map.box.map((share) => 100 * share);
  canvas.style.cssText = `left:${left}%;top:${top}%;width:${right - left}%;height:${bottom - top}%`;
}

function percent(share) {
  if (share == null) return "";
  return share >= 0.995 ? ">99%" : share < 0.005 ? "<1%" : Math.round(100 * share) + "%";
}
