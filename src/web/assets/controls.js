// The keyboard, the theme switch, and conveniences in forms. Every page works without them.

let previousKey = "";

/**
 * @param {string} selector
 * @param {ParentNode | null} [root]
 * @returns {HTMLElement | undefined}
 */
function find(selector, root = document) {
  const element = root?.querySelector(selector);
  return element instanceof HTMLElement ? element : undefined;
}

/** @returns {Element | null} */
function focusedRow() {
  return document.activeElement?.closest("tbody tr") ?? null;
}

/**
 * @param {number} step
 * @returns {void}
 */
function moveFocus(step) {
  const rows = [...document.querySelectorAll("tbody tr:has(a)")];
  const row = focusedRow();
  find("a", rows[row ? rows.indexOf(row) + step : 0] ?? null)?.focus();
}

/** @type {Partial<Record<string, () => void>>} */
const KEYS = {
  "/": () => find("#find")?.focus(),
  "?": () => find("#shortcuts")?.togglePopover(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  x: () => find("[type=checkbox]", focusedRow())?.click(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const field = find("input:focus:not([type=checkbox])");
  if (field) {
    if (event.key === "Escape") field.blur();
    return;
  }
  const section = previousKey === "g" && find(`[data-go="${CSS.escape(event.key)}"]`);
  const action = section ? () => section.click() : KEYS[event.key];
  previousKey = event.key;
  if (action === undefined) return;
  event.preventDefault();
  action();
});

find("#theme")?.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const opposite = system === "dark" ? "light" : "dark";
  // Switching back goes back to following the system.
  dataset.theme = dataset.theme === opposite ? "system" : opposite;
  localStorage.setItem("taskrow-theme", dataset.theme);
});

document.addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.id !== "select-all") return;
  for (const box of document.querySelectorAll("tbody [type=checkbox]")) {
    if (box instanceof HTMLInputElement) box.checked = target.checked;
  }
});

// The second click of a double click may land on the button of the page that the first one opened.
document.addEventListener("click", (event) => {
  const button = event.target instanceof Element && event.target.closest("form button");
  if (button && event.detail > 1) event.preventDefault();
});

// The server reads a filter's time in this zone, in which the page shows times too.
const zoneCookie = `taskrow_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
// biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS.
document.cookie = `${zoneCookie}; path=/; max-age=31536000; samesite=lax`;
if (find("[data-awaits-zone]") && document.cookie.includes(zoneCookie)) location.reload();

// Leaves empty filters out of the address, which people pass on.
find("#filters")?.addEventListener("formdata", ({ formData }) => {
  const filled = [...formData].filter(([, value]) => value !== "");
  for (const name of [...formData.keys()]) formData.delete(name);
  for (const [name, value] of filled) formData.append(name, value);
});

export {};
