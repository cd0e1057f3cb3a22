"""The JavaScript that is run in a page."""

# Runs before the page's own scripts, and tracks their timers and DOM changes to tell if it is busy.
WATCH = """(() => {
  const due = new Map(), now = performance.now.bind(performance);
  let changed = now();
  const observer = new MutationObserver(() => changed = now());
  const observe = root => observer.observe(
    root, {subtree: true, childList: true, characterData: true});
  observe(document);
  Element.prototype.attachShadow = new Proxy(Element.prototype.attachShadow, {
    apply(attach, host, args) {
      const root = Reflect.apply(attach, host, args);
      observe(root);
      return root;
    }});
  for (const name of ["setTimeout", "setInterval"]) window[name] = new Proxy(window[name], {
    apply(set, self, args) {
      const id = Reflect.apply(set, window, args), delay = Number(args[1]) || 0;
      if (due.size < 1000) due.set(id, now() + delay * (name == "setInterval" ? 1.5 : 1));
      return id;
    }});
  for (const name of ["clearTimeout", "clearInterval"]) window[name] = new Proxy(window[name], {
    apply(clear, self, args) { due.delete(args[0]); return Reflect.apply(clear, window, args); }});
  Object.defineProperty(window, Symbol.for("ujin.busy"), {value: (quiet, left) => {
    for (const [id, at] of due) if (at < now() - quiet) due.delete(id);
    const frames = [...document.querySelectorAll("iframe, frame")].map(f => f.contentDocument);
    return now() - changed < quiet || [...due.values()].some(at => at < now() + left)
      || frames.some(inner => inner?.readyState == "loading"
        || inner?.defaultView?.[Symbol.for("ujin.busy")]?.(quiet, left));
  }});
})()"""
SHOWN = "(e => e.getClientRects().length > 0 && getComputedStyle(e).visibility == 'visible')"
ENABLED = "(e => !e.matches(':disabled, [disabled], [aria-disabled=true], .disabled'))"
HARVEST = """found => found.map(e => {
  const link = e.closest("a[href]") ?? e.querySelector("a[href]");
  const text = (e.innerText ?? e.textContent).replace(/\\s+/g, " ").trim();
  const href = typeof link?.href == "string" ? link.href : null;
  return {text: text.slice(0, 500).toWellFormed(), href};
})"""
MARK_HIDDEN = """(function mark(root) {
  const all = [...root.querySelectorAll("*")];
  const hidden = all.filter(e => {
    const style = getComputedStyle(e);
    return style.display == "none" || style.visibility == "hidden";
  });
  for (const inner of all.map(e => e.shadowRoot ?? e.contentDocument?.body)) if (inner) mark(inner);
  hidden.forEach(e => e.setAttribute("hidden", ""));
})(document.body ?? document)"""
IS_REACHABLE = """found => {
  const e = found[%d];
  e.scrollIntoView({block: "center", behavior: "instant"});
  const box = e.getBoundingClientRect();
  return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""

# The initial blank page loaded before WATCH was installed, so it does not count as parsed.
IS_PARSED = """document.readyState != "loading"
  && (location.href != "about:blank" || Symbol.for("ujin.busy") in window)"""
# Enforces a size limit by a string's length, which a page cannot override as it can a function.
WITHIN_LIMIT = "((text, limit) => typeof text == 'string' && text.length <= limit ? text : null)"
# Finds out what form the script has before running any of it, so that nothing runs twice.
RUN = """async (script, isFunction, limit, withinLimit) => {
  const run = eval;
  const compiles = code => { try { run("throw 0;" + code) } catch (e) { return e === 0 } };
  const call = `(${script.trim().replace(/;$/, "")}\\n)()`;
  try {
    const code = isFunction && compiles(call) ? call
      : compiles(`{${script}\\n}`) ? `{${script}\\n}` : `(async () => {${script}\\n})()`;
    const value = await run(code);
    try { return [withinLimit(JSON.stringify(value), limit), null] } catch { return [null, null] }
  } catch (error) {
    return [null, withinLimit(String(error).slice(0, 1000), 1000) || "the script threw"];
  }
}"""
# Sets a field that cannot be typed into. Returns "" if done, an error, or null for other fields.
SET_VALUE = """found => {
  const e = found[%d], value = %s;
  if (e.matches("select")) {
    const option = [...e.options].find(o => o.value == value || o.label.trim() == value);
    if (!option) return "there is no such option";
    option.selected = true;
  } else if (e.matches("input") && /^(date|time|month|week|color|range)/.test(e.type)) {
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(e, value);
    if (value && !e.value) return `it is not a valid ${e.type}`;
  } else return null;
  for (const name of ["input", "change"]) e.dispatchEvent(new Event(name, {bubbles: true}));
  return "";
}"""
