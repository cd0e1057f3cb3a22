"""The JavaScript that is run in a page."""

# It runs before each page's own scripts, and tells whether they have more to do.
WATCH = """(() => {
  const due = new Map(), now = performance.now.bind(performance);
  let changed = now();
  new MutationObserver(() => changed = now()).observe(
    document, {subtree: true, childList: true, characterData: true});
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
    return now() - changed < quiet || [...due.values()].some(at => at < now() + left);
  }});
})()"""
SHOWN = "(e => e.getClientRects().length > 0 && getComputedStyle(e).visibility == 'visible')"
ENABLED = "(e => !e.matches(':disabled, [disabled], [aria-disabled=true], .disabled'))"
CONTENT = """(document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "")
  + (document.documentElement?.outerHTML ?? "")"""
HARVEST = """found => found.map(e => {
  const link = e.closest("a[href]") ?? e.querySelector("a[href]");
  const text = (e.innerText ?? e.textContent).replace(/\\s+/g, " ").trim();
  const href = typeof link?.href == "string" ? link.href : null;
  return {text: text.slice(0, 500).toWellFormed(), href};
})"""
MARK_HIDDEN = """[...document.querySelectorAll("body *")].filter(e => {
  const style = getComputedStyle(e);
  return style.display == "none" || style.visibility == "hidden";
}).forEach(e => e.setAttribute("hidden", ""))"""
IS_REACHABLE = """found => {
  const e = found[%d];
  e.scrollIntoView({block: "center", behavior: "instant"});
  const box = e.getBoundingClientRect();
  return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""

# The first page, which is blank, came before WATCH was set.
IS_PARSED = """document.readyState != "loading"
  && (location.href != "about:blank" || Symbol.for("ujin.busy") in window)"""
# A page can replace any function, but not the length of a string.
AT_MOST = "((text, most) => typeof text == 'string' && text.length <= most ? text : null)"
# The form of the script is settled before any of it runs, so that none of it runs twice.
RUN = """async (script, isFunction, most, atMost) => {
  const run = eval;
  const compiles = code => { try { run("throw 0;" + code) } catch (e) { return e === 0 } };
  const call = `(${script.trim().replace(/;$/, "")}\\n)()`;
  try {
    const code = isFunction && compiles(call) ? call
      : compiles(`{${script}\\n}`) ? `{${script}\\n}` : `(async () => {${script}\\n})()`;
    const value = await run(code);
    try { return [atMost(JSON.stringify(value), most), null] } catch { return [null, null] }
  } catch (error) {
    return [null, atMost(String(error).slice(0, 1000), 1000) || "the script threw"];
  }
}"""
# Nothing can be typed into these. It gives an error, or "" when it has set the value.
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
