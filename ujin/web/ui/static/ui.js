// Every page works without this. It keeps pages fresh, and spares some of them a reload.
"use strict";

const EVERY_MS = 2000;
const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PX = 8;
const dates = new Intl.DateTimeFormat(undefined, {
  day: "numeric", month: "short", hour: "2-digit", minute: "2-digit",
});
// The HTML that the server last sent for each region, so that an unchanged one is not redrawn.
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
  for (const input of root.querySelectorAll("input[data-zone]")) input.value ||= dates.resolvedOptions().timeZone;
  for (const option of root.querySelectorAll("option[data-local]")) {
    option.textContent += ` · ${dates.format(new Date(option.dataset.local))}`;
  }
}

function isInUse(region) {
  const selection = getSelection();
  return region.querySelector(":is(input:not([type=checkbox]), select, textarea):focus, .pick :checked, :is(:popover-open)")
    || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

function swap(region, fresh) {
  if (!fresh || fresh.innerHTML === sent.get(region.id)) return;
  sent.set(region.id, fresh.innerHTML);
  const stops = () => [...region.querySelectorAll("a, button, input:not([type=hidden]), select, [tabindex]")];
  const name = (stop) => stop.id || stop.getAttribute("href");
  const focused = document.activeElement;
  const position = stops().indexOf(focused);
  const chosen = [...region.querySelectorAll("select[id]")].filter((one) => !one.selectedOptions[0]?.defaultSelected);
  const unfolded = [...region.querySelectorAll("details[id][open]")];
  if ("live" in fresh.dataset) region.dataset.live = fresh.dataset.live;
  region.replaceChildren(...fresh.childNodes);
  for (const {id} of unfolded) document.getElementById(id)?.setAttribute("open", "");
  for (const {id, value} of chosen) Object.assign(document.getElementById(id) ?? {}, {value});
  localise(region);
  if (position >= 0) {
    const same = name(focused) && stops().find((stop) => name(stop) === name(focused));
    (same || stops()[position])?.focus({preventScroll: true});
  }
}

function warn(text) {
  Object.assign(document.getElementById("trouble"), {textContent: text, hidden: !text});
}

function report(failure) {
  const toast = document.getElementById("failure");
  toast.firstElementChild.textContent = failure;
  Object.assign(toast, {hidden: !failure, role: failure ? "alert" : null});
}

// The page that the server answers with. It is null if that is an error, which goes to `fail`,
// or if a later request has overtaken this one.
async function ask(url, options, fail = warn) {
  const number = ++latest;
  try {
    const reply = await fetch(url, options);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (new URL(reply.url).pathname === "/ui/sign-in") location.reload();
    warn("");
    if (reply.ok) return number === latest ? page : null;
    fail(page.querySelector("main [role=alert]")?.textContent ?? `ujin answered with HTTP ${reply.status}.`);
  } catch {
    fail(`ujin is not answering, so ${fail === warn ? "this page may be out of date" : "that may not have been saved"}.`);
  }
  return null;
}

function update(page) {
  for (const region of page ? document.querySelectorAll("[data-live]") : []) {
    swap(region, page.getElementById(region.id));
  }
}

function post(form, action, fail) {
  const body = new URLSearchParams(new FormData(form));
  body.set("do", action);
  return ask(form.getAttribute("action") ?? location.href, {method: "POST", body}, fail);
}

async function refresh() {
  const regions = document.querySelectorAll("[data-live='']");
  const page = document.hidden || posting || !regions.length ? null : await ask(location.href);
  for (const region of page ? regions : []) {
    if (!isInUse(region)) swap(region, page.getElementById(region.id));
  }
  setTimeout(refresh, EVERY_MS);
}

function closeOutcome() {
  document.getElementById("outcome").replaceChildren();
  sent.delete("outcome");
}

async function submitQuietly(form, button) {
  report("");
  button.ariaBusy = "true";
  posting++;
  const page = await post(form, button.value, report);
  button.closest("[popover]")?.hidePopover();
  if (page && "resets" in form.dataset) form.reset();
  if (page) closeOutcome();
  update(page);
  posting--;
  button.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  const {target: form, submitter: button} = event;
  if (button && "quiet" in form.dataset) {
    event.preventDefault();
    if (!button.ariaBusy) submitQuietly(form, button);
  } else if (button && form.method === "post" && !("stays" in button.dataset)) {  // as a download does
    if (button.ariaBusy) event.preventDefault();  // a second click would add the watch twice
    button.ariaBusy = "true";
  }
});
// In a list that shifts, the second click of a double click would land on the next row's button.
// Not every touch screen counts its taps in `detail`, so the time and the place are compared too.
let lastPress = null;
document.addEventListener("click", (event) => {
  const control = event.target.closest("button, a");
  if (!control || !event.detail) return;
  const isNear = lastPress && Math.hypot(event.x - lastPress.x, event.y - lastPress.y) < DOUBLE_CLICK_PX;
  const isSecond = isNear && !lastPress.target.isConnected && event.timeStamp - lastPress.timeStamp < DOUBLE_CLICK_MS;
  if (isSecond || (event.detail > 1 && control.form?.method === "post")) event.preventDefault();
  else lastPress = control.type === "submit" && control.closest("[data-shifts]") ? event : null;
}, true);
document.addEventListener("click", (event) => {
  if (!("closes" in event.target.dataset) || event.defaultPrevented) return;
  event.preventDefault();
  if (event.target.closest("#outcome")) closeOutcome();
  else report("");
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button[aria-busy]")) button.ariaBusy = null;
});

document.addEventListener("change", ({target}) => {
  if ("picksAll" in target.dataset) {
    for (const box of target.form.querySelectorAll(".pick input")) box.checked = target.checked;
  }
  if (!target.matches("[data-auto] select")) return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  ask(location.href).then(update);
});
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button")) event.preventDefault();
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

for (const region of document.querySelectorAll("[data-live]")) sent.set(region.id, region.innerHTML);
localise(document);
document.querySelector("[data-at-once]")?.click();
// What a button has done is said once, and not again after a reload.
const closer = document.querySelector("#outcome [data-closes]");
if (closer) history.replaceState(null, "", closer.href);
setTimeout(refresh, EVERY_MS);
