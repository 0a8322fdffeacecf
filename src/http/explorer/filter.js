import { make, redraw } from "./dom.js";

/** @typedef {string[] | {contains?: string, gte?: string, lte?: string}} Condition */

const OPERATORS = /** @type {const} */ ([
  ["contains", "contains"],
  ["gte", "from"],
  ["lte", "to"],
]);

/** One header's dropdown: either some of its values, or a text and a range. */
export class Filter {
  /**
   * @param {string} field
   * @param {(condition: Condition | null) => void} onChange
   * @param {() => void} onSearch
   */
  constructor(field, onChange, onSearch) {
    this.onChange = onChange;
    /** @type {string[]} */
    this.chosen = [];
    this.summary = make("span");
    this.search = make("input", { type: "search", placeholder: "Find a value", oninput: onSearch });
    this.search.ariaLabel = `Find a value of ${field}`;
    this.values = make("div", { className: "values" });
    this.inputs = OPERATORS.map(([name, placeholder]) =>
      make("input", { name, placeholder, ariaLabel: `${field} ${placeholder}`, oninput: () => this.typed() }),
    );
    const range = make("div", { className: "pair" }, ...this.inputs.slice(1));
    this.element = make(
      "details",
      { ontoggle: onSearch },
      make("summary", {}, field || "(no name)", this.summary),
      make("div", {}, this.search, this.values, ...this.inputs.slice(0, 1), range),
    );
  }

  /** @returns {void} */
  typed() {
    const filled = this.inputs.filter((input) => input.value).map((input) => [input.name, input.value]);
    this.onChange(filled.length ? Object.fromEntries(filled) : null);
  }

  /**
   * @param {Condition | undefined} condition
   * @returns {void}
   */
  showCondition(condition) {
    this.chosen = Array.isArray(condition) ? condition : [];
    const typed = new Map(Object.entries(Array.isArray(condition) ? {} : (condition ?? {})));
    for (const input of this.inputs) {
      const value = typed.get(input.name) ?? "";
      if (input.value !== value) input.value = value;
    }
    const phrases = OPERATORS.filter(([name]) => typed.has(name)).map(([name, word]) => `${word} ${typed.get(name)}`);
    this.summary.textContent = this.chosen.join(", ") || phrases.join(" ");
  }

  /**
   * @param {import("./api.js").Facet} facet
   * @returns {void}
   */
  showValues({ values, distinct }) {
    // A chosen value stays in reach when no row has it any more.
    const unlisted = this.chosen.filter((chosen) => !values.some(({ value }) => value === chosen));
    const more = distinct - values.length;
    redraw(this.values, [values, distinct, this.chosen], () => [
      ...unlisted.map((value) => this.option(value, "")),
      ...values.map(({ value, count }) => this.option(value, count.toLocaleString())),
      make("small", {}, more > 0 ? `${more.toLocaleString()} more; type to find them` : distinct ? "" : "No values"),
    ]);
  }

  /**
   * @param {string} value
   * @param {string} count
   * @returns {HTMLElement}
   */
  option(value, count) {
    const box = make("input", { type: "checkbox", name: value, checked: this.chosen.includes(value) });
    box.onchange = () => {
      const chosen = this.chosen.filter((other) => other !== value).concat(box.checked ? [value] : []);
      this.onChange(chosen.length ? chosen : null);
    };
    return make("label", {}, box, value, make("small", {}, count));
  }
}
