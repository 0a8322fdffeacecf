/**
 * Children are nodes or text, never markup, so cell text cannot become HTML.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${id}`);
  return element;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Redraws only when `data` has changed, and gives the focus back to the control of the same name.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Node[]} draw
 * @returns {void}
 */
export function redraw(parent, data, draw) {
  const json = JSON.stringify(data);
  if (shown.get(parent) === json) return;
  shown.set(parent, json);
  const focused = parent.contains(document.activeElement) ? document.activeElement?.getAttribute("name") : null;
  parent.replaceChildren(...draw());
  for (const control of parent.querySelectorAll("input, button")) {
    if (control instanceof HTMLElement && focused && control.getAttribute("name") === focused) control.focus();
  }
}
