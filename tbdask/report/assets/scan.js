const WHEEL_PX_PER_SLICE = 40;

const stack = document.getElementById("stack");
const slices = [...stack.content.children].map((slice) => ({ zMm: Number(slice.getAttribute("value")), ...slice.dataset }));
const [topMm, heightMm] = [stack.dataset.top, stack.dataset.height].map(Number);
const [viewer, axial, locator, slider, position] = ["viewer", "axial", "locator", "slider", "position"].map((id) =>
  document.getElementById(id),
);
const switches = document.querySelectorAll(".overlay");

// The coronal slice is borrowed rather than stored twice. One line on it follows the slider.
const coronal = locator.appendChild(document.querySelector("#coronal .film").cloneNode(true));
const [line, ...otherLevels] = coronal.querySelectorAll(".level");
otherLevels.forEach((level) => level.remove());

function show(wanted) {
  const index = Math.max(0, Math.min(slices.length - 1, wanted));
  const { zMm, grey, outlines } = slices[index];
  axial.querySelector(".grey").src = grey;
  axial.querySelector(".outlines").src = outlines;
  line.style.top = `${(100 * (topMm - zMm)) / heightMm}%`;
  slider.value = index;
  position.value = `${index + 1} of ${slices.length}, z ${String(Math.round(zMm)).replace("-", "−")} mm`;
  slider.setAttribute("aria-valuetext", position.value);
}

function showNearest(zMm) {
  const distances = slices.map((slice) => Math.abs(slice.zMm - zMm));
  show(distances.indexOf(Math.min(...distances)));
}

function setOutlines(on) {
  document.body.classList.toggle("no-outlines", !on);
  switches.forEach((box) => (box.checked = on));
}

let wheelPx = 0;
function turnWheel(event) {
  const step = Math.sign(event.deltaY);
  const next = slider.valueAsNumber + step;
  // Past the last slice the page scrolls on, and pinching still zooms.
  if (event.ctrlKey || !step || next < 0 || next >= slices.length) return;
  event.preventDefault();
  wheelPx += event.deltaMode ? step * WHEEL_PX_PER_SLICE : event.deltaY;
  if (Math.abs(wheelPx) < WHEEL_PX_PER_SLICE) return;
  wheelPx = 0;
  show(next);
}

const KEY_STEPS = {
  ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, PageUp: -5, PageDown: 5, Home: -Infinity, End: Infinity,
};
function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in KEY_STEPS) {
    event.preventDefault(); // a slider's own Up would go towards the feet
    show(slider.valueAsNumber + KEY_STEPS[event.key]);
  } else if (event.code === "KeyO") {
    setOutlines(!switches[0].checked);
  }
}

slider.addEventListener("input", () => show(slider.valueAsNumber));
viewer.addEventListener("keydown", pressKey);
axial.addEventListener("wheel", turnWheel, { passive: false });
coronal.addEventListener("click", (event) => {
  const { top, height } = coronal.getBoundingClientRect();
  showNearest(topMm - (heightMm * (event.clientY - top)) / height);
});
switches.forEach((box) => box.addEventListener("change", () => setOutlines(box.checked)));
document.querySelectorAll(".jump").forEach((button) =>
  button.addEventListener("click", () => {
    showNearest(Number(button.value));
    viewer.scrollIntoView();
    slider.focus({ preventScroll: true });
  }),
);

setOutlines(true); // a browser may have restored the boxes' state
showNearest(Number(stack.dataset.first));
