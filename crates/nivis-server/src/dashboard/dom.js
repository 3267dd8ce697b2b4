// Builds elements, and brings the page up to date without disturbing the selection or the focus.
// Text only ever enters the page as text nodes and attribute values.

/** @typedef {Node | string | null | undefined | false} Piece */
/** @typedef {Piece | Piece[]} Content */

const SVG_TAGS = ["svg", "path", "polygon", "polyline"];

/**
 * @param {string} selector A tag and its classes, such as `p.muted`.
 * @param {Record<string, string>} attributes `data-key` tells an element from its siblings.
 * @param {Content[]} content
 */
export function make(selector, attributes, ...content) {
  const [tag = "", ...classes] = selector.split(".");
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length > 0) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...nodes(content));
  return node;
}

/** @type {(selector: string, ...content: Content[]) => Element} */
export const element = (selector, ...content) => make(selector, {}, ...content);

/** @param {Content[]} content */
function nodes(content) {
  return content.flat().flatMap((piece) => (piece ? [typeof piece === "string" ? new Text(piece) : piece] : []));
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const control = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Makes the element `id` show `content`, changing only what differs. Selected text is left as it is
 * until it has been copied, except inside `data-urgent`, which must never be out of date.
 * @param {string} id
 * @param {Content[]} content
 */
export function show(id, ...content) {
  patchChildren(byId(id), nodes(content));
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/** @param {Node} node */
function mustStay(node) {
  return isSelected(node) && !(node instanceof Element ? node : node.parentElement)?.closest("[data-urgent]");
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const spare = [...parent.childNodes];
  const placed = wanted.map((fresh) => {
    const at = spare.findIndex((live) => identity(live) === identity(fresh));
    const [live] = at < 0 ? [] : spare.splice(at, 1);
    if (live) patch(live, fresh);
    return live ?? fresh;
  });
  for (const live of spare) if (!mustStay(live)) live.remove();

  // Moving a node would clear a selection or the focus inside it, so the others move around it.
  /** @type {Node | null} */
  let cursor = parent.firstChild;
  for (const node of placed) {
    const isHeld = node.parentNode === parent && (isSelected(node) || node.contains(document.activeElement));
    if (node === cursor || isHeld) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/**
 * @param {Node} live
 * @param {Node} fresh
 */
function patch(live, fresh) {
  if (live.isEqualNode(fresh)) return;
  if (live instanceof Element && fresh instanceof Element) {
    for (const { name } of [...live.attributes]) {
      // The reader opens and closes a <details>.
      if (!fresh.hasAttribute(name) && name !== "open") live.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (live.getAttribute(name) !== value) live.setAttribute(name, value);
    }
    patchChildren(live, [...fresh.childNodes]);
  } else if (!mustStay(live)) {
    live.nodeValue = fresh.nodeValue;
  }
}

/**
 * Calls `act` with the `data-value` of any button that is pressed inside the element `id`.
 * @param {string} id
 * @param {(value: string) => void} act
 */
export function onButton(id, act) {
  byId(id).addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button[data-value]") : null;
    if (button && button.getAttribute("aria-disabled") !== "true") act(button.getAttribute("data-value") ?? "");
  });
}

/**
 * Calls `act` when the form `id` is submitted, and when typing in it pauses.
 * @param {string} id
 * @param {() => void} act
 */
export function onEntry(id, act) {
  let timer = 0;
  byId(id).addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(act, 250);
  });
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    clearTimeout(timer);
    act();
  });
}
