// Every page works without this. It keeps pages fresh, and spares some of them a reload.
"use strict";

const EVERY_MS = 2000;
const TYPING_MS = 300;
const dates = new Intl.DateTimeFormat(undefined, {
  day: "numeric", month: "short", hour: "2-digit", minute: "2-digit",
});
// What the server last sent for each region. One that is the same again is left alone.
const sent = new Map();
// Only the answer to the latest request counts.
let latest = 0;
let posting = 0;

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString();
    if ("local" in time.dataset) time.textContent = dates.format(date);
  }
  for (const option of root.querySelectorAll("option[data-local]")) {
    option.textContent += ` · ${dates.format(new Date(option.dataset.local))}`;
  }
}

function isInUse(region) {
  const selection = getSelection();
  return (region.contains(document.activeElement) && document.activeElement.matches("input, select, textarea"))
    || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

function swap(region, fresh) {
  if (!fresh || fresh.innerHTML === sent.get(region.id)) return;
  sent.set(region.id, fresh.innerHTML);
  const stops = () => [...region.querySelectorAll("a, button, [tabindex]")];
  const name = (stop) => stop.id || stop.getAttribute("href");
  const focused = document.activeElement;
  const position = stops().indexOf(focused);
  region.replaceChildren(...fresh.childNodes);
  localise(region);
  if (position >= 0) {
    const same = name(focused) && stops().find((stop) => name(stop) === name(focused));
    (same || stops()[position])?.focus({preventScroll: true});
  }
}

// The page that the server answers with, or null if a later request has overtaken this one.
async function ask(url, options) {
  const number = ++latest;
  try {
    const reply = await fetch(url, options);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.getElementById("offline").hidden = true;
    if (new URL(reply.url).pathname === "/ui/sign-in") location.reload();
    return number === latest ? page : null;
  } catch {
    document.getElementById("offline").hidden = false;
    return null;
  }
}

function post(form, action) {
  const body = new URLSearchParams(new FormData(form));
  body.set("do", action);
  return ask(form.getAttribute("action") ?? location.href, {method: "POST", body});
}

async function refresh() {
  const regions = document.querySelectorAll("[data-live='']");
  if (!regions.length) return;
  const page = document.hidden || posting ? null : await ask(location.href);
  for (const region of page ? regions : []) {
    if (!isInUse(region)) swap(region, page.getElementById(region.id));
  }
  setTimeout(refresh, EVERY_MS);
}

async function submitQuietly(form, button) {
  document.getElementById("failure")?.remove();
  button.ariaBusy = "true";
  posting++;
  const page = await post(form, button.value);
  posting--;
  button.ariaBusy = null;
  const failure = page?.querySelector(".empty [role=alert]");
  if (failure) {
    form.after(Object.assign(failure, {id: "failure", className: "notice bad"}));
  } else if (page) {
    for (const region of document.querySelectorAll("[data-live]")) swap(region, page.getElementById(region.id));
  }
}

async function preview(form) {
  const region = document.getElementById("preview");
  if (!region) return;
  region.ariaBusy = "true";
  const page = await post(form, "preview");
  if (!page) return;
  region.ariaBusy = null;
  swap(region, page.getElementById("preview"));
}

document.addEventListener("submit", (event) => {
  const {target: form, submitter: button} = event;
  if (button && "quiet" in form.dataset) {
    event.preventDefault();
    if (!button.ariaBusy) submitQuietly(form, button);
  } else if (button && form.method === "post") {
    if (button.ariaBusy) event.preventDefault();  // a second click would add the watch twice
    button.ariaBusy = "true";
  }
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button[aria-busy]")) button.ariaBusy = null;
});

let typing;
document.addEventListener("input", ({target}) => {
  if (!("previews" in target.dataset)) return;
  clearTimeout(typing);
  typing = setTimeout(preview, TYPING_MS, target.form);
});
document.addEventListener("change", ({target}) => {
  if (target.matches("[data-auto] select")) target.form.submit();
});
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

for (const region of document.querySelectorAll("[data-live]")) sent.set(region.id, region.innerHTML);
localise(document);
for (const form of document.querySelectorAll("[data-unseen]")) preview(form);
setTimeout(refresh, EVERY_MS);
