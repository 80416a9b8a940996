// The volcano plot's tooltip and search marks. The plot itself is static, and dense parts of it are a bitmap.
const MAX_POSITION = 2 ** 16 - 1;
const HOVER_DISTANCE_PIXELS = 12;
const MARK_RADIUS_POINTS = 4;

// Add the tooltip, with the lines `describeRow(row)`. Return a function that marks some rows, or none for null.
function createPointExplorer(data, describeRow) {
  const [figure, area, tooltip, status, controls] = ["points", data.pointAreaId, "tooltip", "point-status", "point-controls"]
    .map((id) => document.getElementById(id));
  const svg = area.ownerSVGElement;
  const bytes = new DataView(Uint8Array.from(atob(data.positions), (character) => character.charCodeAt(0)).buffer);
  // Fractions of the plot area, from its upper left.
  const xs = Float32Array.from(data.names, (_, row) => bytes.getUint16(4 * row, true) / MAX_POSITION);
  const ys = Float32Array.from(data.names, (_, row) => 1 - bytes.getUint16(4 * row + 2, true) / MAX_POSITION);
  const [searchMarks, hoverMark] = ["search-marks", "hover-mark"].map((id) => {
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    path.id = id;
    path.classList.add("marks");
    return path;
  });
  let bestMatch;

  function drawRings(path, rows) {
    const box = area.getBBox();
    const radius = MARK_RADIUS_POINTS;
    // Rings that would coincide are drawn once, so that thousands of matches stay quick.
    const scale = rows.length > 500 ? 1 / radius : 10;
    const round = (value) => Math.round(value * scale) / scale;
    const starts = new Set(rows.map((row) =>
      `M${round(box.x + xs[row] * box.width - radius)} ${round(box.y + ys[row] * box.height)}`));
    const ring = `a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;
    path.setAttribute("d", [...starts].map((start) => start + ring).join(""));
  }

  function showTooltip(row) {
    tooltip.hidden = row === undefined;
    drawRings(hoverMark, tooltip.hidden ? [] : [row]);
    if (tooltip.hidden) return;
    tooltip.replaceChildren(...[data.names[row], ...describeRow(row)]
      .map((text) => Object.assign(document.createElement("div"), { textContent: text })));
    const [box, frame] = [area, figure].map((element) => element.getBoundingClientRect());
    const left = box.left - frame.left + xs[row] * box.width - tooltip.offsetWidth / 2;
    tooltip.style.left = `${Math.max(0, Math.min(left, frame.width - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${box.top - frame.top + ys[row] * box.height - tooltip.offsetHeight - HOVER_DISTANCE_PIXELS}px`;
  }

  function findNearestRow(event) {
    const { left, top, width, height } = area.getBoundingClientRect();
    const [x, y] = [event.clientX - left, event.clientY - top];
    let nearestRow;
    let minSquaredDistance = HOVER_DISTANCE_PIXELS ** 2;
    for (let row = 0; row < xs.length; row++) {
      const squaredDistance = (xs[row] * width - x) ** 2 + (ys[row] * height - y) ** 2;
      if (squaredDistance < minSquaredDistance) [nearestRow, minSquaredDistance] = [row, squaredDistance];
    }
    return nearestRow;
  }

  for (const type of ["pointermove", "pointerdown"]) {
    svg.addEventListener(type, (event) => showTooltip(findNearestRow(event) ?? bestMatch));
  }
  // A touch leaves as soon as it ends, so its tooltip stays.
  svg.addEventListener("pointerleave", (event) => event.pointerType === "touch" || showTooltip(bestMatch));
  addEventListener("resize", () => showTooltip(bestMatch));
  controls.hidden = false;

  return (rows) => {
    bestMatch = rows?.[0];
    drawRings(searchMarks, rows ?? []);
    showTooltip(bestMatch);
    const count = rows?.length;
    status.textContent = !rows ? "Point at a dot for its name."
      : count ? `${count.toLocaleString("en")} ${count > 1 ? "matches are" : "match is"} circled.` : "No match";
  };
}
