// The page's state: the view of the gate, the cards, and the uploads that fill them.

import { classify } from "./api.js";
import { Card } from "./card.js";
import { overviewChart } from "./chart.js";
import { showGate } from "./gate.js";
import { listenForImages } from "./intake.js";
import { percent, sentence } from "./text.js";
import { loadView } from "./view.js";

const MOST_UPLOADS = 3;
const MOST_CARDS = 500;

const $ = (id) => document.getElementById(id);

let view = null;
let cards = [];
// While this is null, the page uses the gate's own TPR.
let wantedTpr = null;

let syncing = false;
let syncAgain = false;
let recheckGate = false;

/** Brings the view up to date. Calls made while it runs cause one more update afterwards. */
async function sync({ recheck = false } = {}) {
  recheckGate ||= recheck;
  syncAgain = true;
  if (syncing) return;
  syncing = true;
  $("threshold").ariaBusy = "true";
  while (syncAgain) {
    const labels = [$("chart-label").value, ...cards.map((card) => card.verdict?.label)];
    const wanted = { tpr: wantedTpr, labels, recheck: recheckGate };
    syncAgain = recheckGate = false;
    try {
      adopt(await loadView(view, wanted));
      $("problem").hidden = true;
    } catch (error) {
      $("problem-text").textContent = sentence(error.message);
      $("problem").hidden = false;
      // A first start may take minutes, to fetch and convert its backbone.
      syncAgain ||= !view && error.status === 503;
    }
  }
  syncing = false;
  $("threshold").ariaBusy = "false";
  $("loading").hidden = true;
  // The slider must not rest on a TPR that the decisions beside it were not made at.
  if (view) showTpr(view.tpr);
}

function adopt(next) {
  if (next.info !== view?.info) {
    showGate(next.info);
    const labels = next.perClass ? next.info.labels : next.info.labels.slice(0, 1);
    $("chart-label").replaceChildren(...labels.map((label) => new Option(label, label)));
    $("chart-label").hidden = !next.perClass;
    $("tpr").max = next.stops.length - 1;
    $("tpr-reset").textContent = `Reset to ${percent(next.info.calibration.tpr, 4)}`;
    document.querySelector("main").hidden = false;
  }
  view = next;
  render();
}

function showTpr(tpr) {
  wantedTpr = tpr === view.info.calibration.tpr ? null : tpr;
  $("tpr").value = view.stops.indexOf(tpr);
  $("tpr").ariaValueText = $("tpr-value").value = percent(tpr, 4);
  $("tpr-reset").ariaDisabled = String(wantedTpr === null);
}

function moveTpr(tpr) {
  showTpr(tpr);
  sync();
}

function render() {
  for (const card of cards) card.render(view);
  const verdicts = cards.map((card) => card.judged(view)).filter(Boolean);
  const current = verdicts.filter((verdict) => !verdict.outdated);
  const failed = cards.filter((card) => card.error).length;
  const counts = {
    accepted: current.filter(({ decision }) => decision === "accept").length,
    rejected: current.filter(({ decision }) => decision === "reject").length,
    "from another gate": verdicts.length - current.length,
    failed,
    waiting: cards.length - verdicts.length - failed,
  };
  const parts = Object.entries(counts).filter(([, count]) => count);
  $("summary").textContent =
    parts.map(([what, count]) => `${count}\u00a0${what}`).join(", ") || "None yet";
  $("clear").hidden = !cards.length;
  $("outdated").hidden = verdicts.length === current.length;

  const label = $("chart-label").value;
  const marked = current.filter((verdict) => !view.perClass || verdict.label === label);
  const histogram = view.histogram(label);
  if (histogram) {
    $("overview").replaceChildren(overviewChart(histogram, view.thresholds.get(label), marked));
  }
}

let waiting = [];
let uploads = 0;
let cancel = new AbortController();

function send(...some) {
  for (const card of some) card.verdict = card.error = null;
  waiting.push(...some);
  render();
  while (uploads < MOST_UPLOADS && waiting.length) upload();
}

async function upload() {
  uploads++;
  while (waiting.length) {
    const card = waiting.shift();
    try {
      const verdict = await classify(card.file, cancel.signal);
      // The preview waits until the service has found the image to be within its size limits.
      await card.loadPreview();
      card.verdict = verdict;
      const recheck = verdict.gate !== view.info.gate;
      const newest = card.node === $("cards").firstChild;
      if (view.perClass && newest && !recheck) $("chart-label").value = verdict.label;
      if (recheck || !view.histogram(verdict.label)) sync({ recheck });
    } catch (error) {
      card.error = error;
    }
    render();
  }
  uploads--;
}

function refuse(message) {
  $("intake-problem").textContent = sentence(message);
}

function add(files) {
  if (!view) return;
  if (cards.length + files.length > MOST_CARDS) {
    refuse(`the page holds ${MOST_CARDS} images: clear it, add fewer, or use "oodgate classify"`);
    return;
  }
  $("intake-problem").textContent = "";
  const added = files.map((file) => new Card(file, send));
  cards.push(...added);
  $("cards").prepend(...added.map((card) => card.node));
  send(...added);
  added[0]?.node.scrollIntoView({ block: "nearest" });
}

function clear() {
  cancel.abort();
  cancel = new AbortController();
  cards = [];
  waiting = [];
  $("cards").replaceChildren();
  $("intake-problem").textContent = "";
  $("choose").focus();
  render();
}

$("tpr").oninput = () => moveTpr(view.stops[$("tpr").value]);
$("tpr-reset").onclick = () => moveTpr(view.info.calibration.tpr);
$("chart-label").onchange = () => sync();
$("reconnect").onclick = () => sync({ recheck: true });
$("resend").onclick = () => send(...cards.filter((card) => card.judged(view)?.outdated));
$("clear").onclick = clear;
listenForImages(add, refuse, MOST_CARDS);
sync();
