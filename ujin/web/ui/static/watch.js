// The watch form works without this. It previews as you type, and makes the page's copy clickable.
// It uses `ask` and `update` of ui.js. The copy runs no script, so this one listens to it.
"use strict";

const TYPING_MS = 300;
const NUMBER = "data-ujin-number";
const editor = document.getElementById("watch");
// Each post builds on the answer to the one before, so that no quick click is lost.
let queue = Promise.resolve();
let typing;

const copy = () => document.querySelector("#copy iframe")?.contentDocument;

async function send(action) {
  const body = new URLSearchParams(new FormData(editor));
  body.set("do", action);
  body.set("by_script", "");
  const busy = (state) => document.querySelectorAll("#preview, #picked").forEach((one) => one.ariaBusy = state);
  busy("true");
  const page = await ask(editor.getAttribute("action"), {method: "POST", body});
  busy(null);
  if (!page) return;
  // The server fills in some fields, but never one that has been typed in since.
  for (const fresh of page.querySelectorAll("#watch :is([type=hidden], textarea, [name=name])")) {
    const field = editor.elements[fresh.name];
    const isAsSent = field.value === body.get(fresh.name);
    if (isAsSent && field.value.trim() !== fresh.value) field.value = fresh.value;
  }
  const chosen = editor.querySelector("[name=what]:checked")?.value;
  if (chosen !== body.get("what")) page.getElementById("choices").remove();
  const boxes = (root) => root.querySelectorAll("#destinations input").length;
  if (boxes(page) === boxes(editor)) page.getElementById("destinations")?.remove();
  update(page);
  history.replaceState(null, "", withVisit());
  showMarks();
}

// The address at which a reload finds the form as it is now.
function withVisit() {
  const url = new URL(editor.getAttribute("action"), location.href);
  url.searchParams.set("visit", editor.elements.visit.value);
  return url;
}

function enqueue(action) {
  queue = queue.catch(reportError).then(() => send(action));
}

function mark(name, numbers) {
  const wanted = new Set(numbers);
  for (const element of copy()?.querySelectorAll(`[${NUMBER}]`) ?? []) {
    element.toggleAttribute(`data-ujin-${name}`, wanted.has(element.getAttribute(NUMBER)));
  }
}

function showMarks() {
  const marks = document.getElementById("marks")?.dataset;
  if (!marks) return;
  for (const name of ["watched", "ignored"]) mark(name, marks[name].split(" "));
  copy()?.documentElement?.toggleAttribute("data-ujin-ungraded", !("graded" in marks));
}

function point(element) {
  copy().querySelector("[data-ujin-pointed]")?.removeAttribute("data-ujin-pointed");
  element?.setAttribute("data-ujin-pointed", "");
}

function listenTo(page) {
  if (!page?.querySelector(`[${NUMBER}]`) || page.documentElement.hasAttribute("data-ujin-ready")) return;
  // With no script to close it or fade it in, a banner would cover the page, and a part stay unseen.
  const styles = [...page.body.querySelectorAll("*")].map((one) => [one, page.defaultView.getComputedStyle(one)]);
  const fixed = styles.filter(([, style]) => style.position === "fixed");
  const unseen = styles.filter(([, style]) => style.opacity === "0" && style.position === "static");
  for (const [element] of fixed) element.style.setProperty("position", "static", "important");
  for (const [element] of unseen) element.style.setProperty("opacity", "1", "important");
  page.addEventListener("mouseover", ({target}) => point(target.closest(`body [${NUMBER}]`)));
  page.documentElement.addEventListener("mouseleave", () => point(null));
  page.addEventListener("mousedown", (event) => event.preventDefault());
  page.addEventListener("click", (event) => {
    event.preventDefault();
    const number = event.target.closest(`[${NUMBER}]`)?.getAttribute(NUMBER);
    document.activeElement.blur();
    point(null);
    if (number && event.detail < 2) enqueue(`${editor.elements.mode.value} ${number}`);
  });
  page.documentElement.setAttribute("data-ujin-ready", "");
  showMarks();
}

// A destination is set up in another tab, and should be on offer when the user comes back.
editor.addEventListener("click", ({target}) => {
  if (target.matches("#destinations a")) addEventListener("focus", () => enqueue("preview"), {once: true});
});
editor.addEventListener("input", ({target}) => {
  if (target.id === "part") {
    const element = copy()?.querySelector(`[${NUMBER}="${target.value.split(" ")[1]}"]`);
    point(element);
    element?.ownerDocument.defaultView.scrollBy(0, element.getBoundingClientRect().top - 40);
  }
  if (!("previews" in target.dataset) || !document.getElementById("preview")) return;
  clearTimeout(typing);
  typing = setTimeout(enqueue, TYPING_MS, "preview");
});
editor.addEventListener("click", (event) => {
  const button = event.target.closest("[data-picks]");
  if (!button || event.defaultPrevented) return;
  event.preventDefault();
  enqueue(button.value);
});
editor.addEventListener("load", () => listenTo(copy()), true);

document.getElementById("modes")?.removeAttribute("hidden");
if (copy()?.readyState === "complete") listenTo(copy());
if ("unseen" in editor.dataset) enqueue("preview");
