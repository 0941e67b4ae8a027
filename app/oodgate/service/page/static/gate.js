// What the gate knows: its classes and where it came from.

import { counted, element, percent, setTerms } from "./text.js";

const LONG_LIST = 24;

export function showGate(info) {
  const list = document.getElementById("classes");
  const filter = document.getElementById("class-filter");
  document.getElementById("gate-title").textContent = counted(
    info.labels.length,
    "known class",
    "known classes",
  );
  filter.hidden = info.labels.length < LONG_LIST;
  filter.value = "";
  filter.oninput = () => {
    const wanted = filter.value.trim().toLowerCase();
    const found = info.labels.filter((label) => label.toLowerCase().includes(wanted));
    list.replaceChildren(...found.map((label) => element("li", label)));
  };
  filter.oninput();

  const { images, accuracy } = info.calibration;
  setTerms(document.getElementById("facts"), {
    Gate: info.gate,
    Detector: info.detector.name,
    Backbone: info.backbone.name,
    Calibration: `${counted(images, "image")}, ${percent(accuracy, 1)} labelled right`,
  });
}
