// Keeps the page up to date, and sends its forms without leaving it. All of it works without this.
//
// An element with `data-version` shows something to decide on, so it is never swapped for another
// version unasked: it is marked stale, or folded up if it is gone.
"use strict";

const POLL_MS = 2000;
const HOLD_MS = 1000; // How long a button that has moved or changed takes no click.
const TOAST_MS = 6000;
const main = document.querySelector("main");
const toast = document.getElementById("toast");
const incoming = new WeakMap(); // What a stale element would become.
const holds = new Map(); // Each form that is held, with since when.
const sending = new Set();
let pointer = null;
let loads = 0;
let toastTimer;

const parse = (text) => new DOMParser().parseFromString(text, "text/html");
const forms = () => [...main.querySelectorAll("form[method=post]")];
const hasTyping = (node) => [...node.querySelectorAll("textarea")].some((each) => each.value && !each.readOnly);
const showEndOfLog = () => main.querySelector(".log")?.scrollTo(0, 1e9);
const isSameKind = (a, b) => a.nodeName === b.nodeName && a.className === b.className && a.type === b.type;

// Updating

function morph(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return;
  }
  if (node.matches("textarea")) return;
  const { version } = node.dataset;
  if (version && version !== next.dataset.version && !node.matches(".settled")) {
    incoming.set(node, next);
    node.classList.remove("gone");
    node.classList.add("stale");
    return;
  }
  const isRenewed = node.matches(".renewed") || (version && version !== next.dataset.version);
  const wasAtEnd = node.matches(".log") && node.scrollHeight - node.scrollTop - node.clientHeight < 8;
  const chosen = node.matches("select") ? node.value : null;
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || name === "aria-disabled" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morphChildren(node, next);
  if (isRenewed) node.classList.add("renewed");
  if (wasAtEnd) node.scrollTop = node.scrollHeight;
  if (chosen !== null && [...node.options].some((each) => each.value === chosen)) node.value = chosen;
}

function morphChildren(parent, next) {
  const old = [...parent.childNodes];
  const byId = new Map(old.filter((each) => each.id).map((each) => [each.id, each]));
  const unnamed = old.filter((each) => !each.id).reverse();
  const left = new Set(old);
  let last = null;
  for (const wanted of [...next.childNodes]) {
    const at = wanted.id ? -1 : unnamed.findLastIndex((each) => isSameKind(each, wanted));
    const match = at < 0 ? byId.get(wanted.id) : unnamed.splice(at, 1)[0];
    const node = match ?? document.importNode(wanted, true);
    const isInOrder = match && (!last || last.compareDocumentPosition(match) & Node.DOCUMENT_POSITION_FOLLOWING);
    // Moving an element would take its focus away.
    const mustStay = match && (match.dataset?.version || match.contains(document.activeElement));
    if (!isInOrder && !mustStay) parent.insertBefore(node, last ? last.nextSibling : parent.firstChild);
    if (match) morph(match, wanted);
    left.delete(match);
    if (isInOrder || !mustStay) last = node;
  }
  left.forEach(leave);
}

function leave(node) {
  const isElement = node.nodeType === Node.ELEMENT_NODE;
  if (isElement && node.matches(".matter")) {
    if (!node.matches(".settled")) settle(node, node.querySelector(".receipt").dataset.gone);
  } else if (!(isElement && hasTyping(node))) {
    node.remove();
  }
}

function settle(matter, text) {
  const hadFocus = matter.contains(document.activeElement);
  incoming.delete(matter);
  matter.querySelector(".receipt").textContent = text;
  matter.classList.remove("stale");
  matter.classList.add(hasTyping(matter) ? "gone" : "settled");
  if (hadFocus && matter.matches(".settled")) matter.focus({ preventScroll: true });
}

// Makes a change without moving what is being read, and holds each button that it did move.
function steadily(change) {
  const place = (form) => `${form.elements.version.value} ${Math.round(form.getBoundingClientRect().top)}`;
  const before = new Map(forms().map((form) => [form, place(form)]));
  const isInView = (each) => each.getBoundingClientRect().bottom > 0 && each.getBoundingClientRect().top < innerHeight;
  const candidates = [...main.querySelectorAll(":focus, .matter:not(.settled), section")].filter(isInView);
  const anchor = scrollY > 0 && (candidates.find((each) => each.matches(":focus")) ?? candidates[0]);
  const top = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor && anchor.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
  for (const form of forms()) if (before.get(form) !== place(form)) holds.set(form, performance.now());
  showHolds();
  setTimeout(showHolds, HOLD_MS + 20);
}

// A form that came to lie under a resting pointer is held until the pointer moves.
function showHolds() {
  const under = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("button")?.form;
  for (const [form, since] of holds) {
    const isUnaimed = form === under && pointer.movedAt < since + HOLD_MS / 2;
    if (performance.now() - since >= HOLD_MS && !isUnaimed) holds.delete(form);
  }
  for (const form of forms()) {
    const isOff = holds.has(form) || sending.has(form) || form.closest(".stale, .gone");
    for (const button of form.querySelectorAll("button:not([data-renew])")) button.ariaDisabled = isOff ? "true" : null;
  }
}

async function get(address) {
  const response = await fetch(address).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response) && response.status < 500;
  document.getElementById("signed-out").hidden = response?.status !== 401;
  return response?.ok || response?.status === 404 ? response.text().catch(() => null) : null;
}

async function load() {
  const number = ++loads;
  const text = await get(location.href);
  if (text === null || number !== loads || sending.size) return;
  const page = parse(text);
  document.title = page.title;
  const hadLog = main.querySelector(".log");
  steadily(() => morph(main, page.querySelector("main")));
  if (!hadLog) showEndOfLog();
}

async function poll() {
  try {
    if (!document.hidden && main.dataset.stamp) {
      const stamp = await get("/stamp");
      if (stamp !== null && (stamp !== main.dataset.stamp || "following" in main.dataset)) await load();
    }
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

// Acting

function say(text, isDone) {
  clearTimeout(toastTimer);
  toast.firstChild.textContent = text;
  toast.classList.toggle("warn", !isDone);
  toast.hidden = false;
  if (isDone && text.length < 80) toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS);
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  let isDone = false;
  let text = toast.dataset.noReply;
  loads++;
  sending.add(form);
  showHolds();
  try {
    const response = await fetch(form.action, { method: "POST", body });
    const page = parse(await response.text());
    const outcome = page.getElementById("outcome");
    isDone = response.ok;
    text = (outcome ?? page.body).textContent;
    if (outcome && !isDone) text = `${page.title} · ${text}`;
  } catch {
    // `text` says so.
  }
  sending.delete(form);
  const shown = form.closest("[data-version]");
  const isMatter = isDone && shown?.matches(".matter");
  toast.hidden = true;
  if (!isMatter) say(text, isDone);
  steadily(() => {
    if (!isDone) return;
    holds.set(form, performance.now());
    for (const each of (shown ?? form).querySelectorAll("textarea")) each.value = "";
    for (const each of shown?.querySelectorAll(".fold") ?? []) each.open = false;
    if (isMatter) settle(shown, text);
    else if (shown) delete shown.dataset.version;
  });
  if (isMatter) {
    shown.focus({ preventScroll: true });
    shown.scrollIntoView({ block: "nearest" });
    for (const each of forms()) holds.set(each, performance.now());
    showHolds();
  }
  await load();
}

main.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  if (!event.submitter?.ariaDisabled) send(event.target, event.submitter);
});

main.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  // The second click of a double click may land on what the first one brought there.
  if (button && (event.detail > 1 || button.ariaDisabled)) event.preventDefault();
  const stale = button?.matches("[data-renew]") && button.closest(".stale");
  if (!stale) return;
  steadily(() => {
    stale.classList.add("settled");
    morph(stale, incoming.get(stale));
  });
  stale.focus({ preventScroll: true });
  stale.scrollIntoView();
});

main.addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing;
  if (isSend && event.target.matches("textarea")) event.target.form?.querySelector(".row button").click();
});

main.addEventListener("toggle", (event) => event.target.open && event.target.querySelector("textarea")?.focus(), true);

addEventListener("pointermove", (event) => {
  if (event.pointerType !== "mouse" || (event.x === pointer?.x && event.y === pointer?.y)) return;
  pointer = { x: event.x, y: event.y, movedAt: performance.now() };
  if (holds.size) showHolds();
});

// A link, or the switch of language, would take away what was typed.
addEventListener("beforeunload", (event) => hasTyping(main) && event.preventDefault());

toast.lastChild.addEventListener("click", () => (toast.hidden = true));
showEndOfLog();
setTimeout(poll, POLL_MS);
