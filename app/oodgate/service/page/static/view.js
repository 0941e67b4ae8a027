// One gate at one TPR, exactly as the service reports it.

import { RequestError, request, sleep } from "./api.js";

const ATTEMPTS = 5;
const FINE_TPRS = [0.995, 0.998, 0.999, 0.9995, 0.9999];

function tprStops(own, highest) {
  const coarse = Array.from({ length: 50 }, (_, step) => (50 + step) / 100);
  const possible = [...coarse, ...FINE_TPRS].filter((stop) => stop < highest);
  return [...new Set([...possible, highest, own])].sort((a, b) => a - b);
}

class View {
  constructor(info, distribution, histograms) {
    this.info = info;
    this.tpr = distribution.tpr;
    this.stops = tprStops(info.calibration.tpr, distribution.highest_tpr);
    this.perClass = info.calibration.per_class;
    this.thresholds = new Map(info.labels.map((label, i) => [label, distribution.thresholds[i]]));
    this.histograms = histograms;
  }

  /** Undefined for a label whose own histogram is not yet loaded. */
  histogram(label) {
    return this.histograms.get(this.perClass ? label : this.info.labels[0]);
  }

  /** A score means nothing to another gate, so such a verdict stays as it was given. */
  decideAgain(verdict) {
    if (verdict.gate !== this.info.gate) return { ...verdict, outdated: true };
    const threshold = this.thresholds.get(verdict.label);
    return { ...verdict, threshold, decision: verdict.score >= threshold ? "accept" : "reject" };
  }
}

class GateChanged extends Error {}

async function viewOf(info, previous, wanted) {
  const same = previous?.info === info;
  const histograms = same ? previous.histograms : new Map();
  const missing = (label) => info.labels.includes(label) && !histograms.has(label);

  async function load(label, tpr = info.calibration.tpr) {
    const query = new URLSearchParams({ tpr, label: info.labels.indexOf(label) });
    const distribution = await request(`gate/distribution?${query}`);
    if (distribution.gate !== info.gate) throw new GateChanged();
    histograms.set(label, distribution.histogram);
    return distribution;
  }

  const viewAt = async (tpr) => new View(info, await load(info.labels[0], tpr), histograms);
  let view = same ? previous : await viewAt();
  // A new gate may not reach the TPR that was chosen for the last one.
  const tpr = view.stops.includes(wanted.tpr) ? wanted.tpr : info.calibration.tpr;
  if (tpr !== view.tpr) view = await viewAt(tpr);
  for (const label of view.perClass ? wanted.labels : []) {
    if (missing(label)) await load(label);
  }
  return view;
}

/** `wanted` is a TPR or null, the labels to draw, and whether to ask which gate is served. */
export async function loadView(previous, wanted) {
  for (let attempt = 0; ; attempt++) {
    const trusted = previous && !wanted.recheck && attempt === 0;
    const served = trusted ? previous.info : await request("gate");
    try {
      return await viewOf(
        served.gate === previous?.info.gate ? previous.info : served,
        previous,
        wanted,
      );
    } catch (error) {
      // A new gate may refuse the old one's TPR or label before it has named itself.
      if (!(error instanceof GateChanged || (trusted && error.status === 422))) throw error;
    }
    if (attempt === ATTEMPTS) {
      throw new RequestError("the service answers with several gates: wait for its update to end");
    }
    await sleep(attempt / 4);
  }
}
