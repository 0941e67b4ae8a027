// One image and its answer.

import { positionChart } from "./chart.js";
import { figure, percent, sentence, setTerms } from "./text.js";

const PREVIEW_PIXELS = 264;

export class Card {
  verdict = null;
  error = null;

  constructor(file, retry) {
    this.file = file;
    this.node = document.getElementById("card").content.firstElementChild.cloneNode(true);
    this.part(".name bdi").textContent = this.part(".name").title = file.name;
    this.part(".retry").onclick = () => retry(this);
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  /** A small copy, since a page of whole photos would exhaust a phone's memory. */
  async loadPreview() {
    try {
      const bitmap = await createImageBitmap(this.file);
      const canvas = document.createElement("canvas");
      const shrink = PREVIEW_PIXELS / Math.max(bitmap.width, bitmap.height);
      canvas.width = Math.ceil(bitmap.width * shrink);
      canvas.height = Math.ceil(bitmap.height * shrink);
      const context = canvas.getContext("2d");
      context.imageSmoothingQuality = "high";
      context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
      bitmap.close();
      this.part(".preview").replaceChildren(canvas);
    } catch {
      // The service reads formats that browsers do not, such as HEIC and TIFF.
      this.part(".preview").textContent = "No preview";
    }
  }

  /** The verdict at the view's TPR, or null. */
  judged(view) {
    return this.verdict && view.decideAgain(this.verdict);
  }

  render(view) {
    const verdict = this.judged(view);
    const histogram = verdict && !verdict.outdated ? view.histogram(verdict.label) : null;
    const drawn = [
      this.verdict,
      this.error,
      verdict?.threshold,
      verdict?.outdated,
      histogram?.edges.join(),
    ];
    if (this.drawn?.every((value, index) => value === drawn[index])) return;
    this.drawn = drawn;

    const waiting = !verdict && !this.error;
    const state = verdict?.decision ?? (waiting ? "waiting" : "failed");
    this.node.className = `card ${state}${verdict?.outdated ? " outdated" : ""}`;
    this.part(".label").textContent = verdict?.label ?? (waiting ? "Classifying…" : "Not classified");
    this.part(".decision").textContent = verdict?.decision ?? "";
    this.part(".message").textContent = this.message(verdict);
    this.part(".retry").hidden = !this.error?.mayPass;
    this.part(".position").replaceChildren(histogram ? positionChart(histogram, verdict) : "");
    setTerms(this.part(".figures"), verdict ? figures(verdict) : {});
  }

  message(verdict) {
    if (this.error) return sentence(this.error.message);
    return verdict?.outdated ? `Answered by gate ${verdict.gate}, at its own TPR.` : "";
  }
}

function figures({ score, threshold, p_value, confidence }) {
  return {
    score: figure(score, threshold),
    threshold: figure(threshold, score),
    "p-value": figure(Number(p_value.toPrecision(2))),
    confidence: confidence > 0.999 ? ">99.9%" : percent(confidence, 1),
  };
}
