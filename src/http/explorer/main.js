import { ApiError, asCurl, call } from "./api.js";
import { find, make, redraw } from "./dom.js";
import { Filter } from "./filter.js";

/**
 * @typedef {import("./api.js").Facet} Facet
 * @typedef {import("./api.js").Page} Page
 * @typedef {import("./api.js").IndexStatus} IndexStatus
 * @typedef {{field: string, descending: boolean}} Sort
 * @typedef {{filter?: Record<string, import("./filter.js").Condition>, sort?: Sort, page?: number}} Query
 */

const POLL_MS = 1000;
const VALUES_SHOWN = 100;

const indexes = find("index", HTMLSelectElement);
const tenant = find("tenant", HTMLInputElement);
const pageNumber = find("page", HTMLInputElement);
const request = find("request", HTMLElement);
/** @type {Map<string, Filter>} */
const filters = new Map();
let isBusy = false;
let isOutdated = false;

/**
 * The URL is the only state.
 * @returns {{index: string | null, tenant: string | null, query: Query}}
 */
function here() {
  const parameters = new URLSearchParams(location.search);
  const query = JSON.parse(parameters.get("query") ?? "{}");
  return { index: parameters.get("index"), tenant: parameters.get("tenant"), query };
}

/**
 * @param {{index?: string, tenant?: string | null, query?: Query}} changes
 * @returns {void}
 */
function go(changes) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    if (value === null || text === "{}") url.searchParams.delete(name);
    else url.searchParams.set(name, text);
  }
  history.replaceState(null, "", url);
  void refresh();
}

/**
 * @param {Query} query
 * @param {string} field
 * @returns {[string, import("./filter.js").Condition][]}
 */
function conditionsBut(query, field) {
  return Object.entries(query.filter ?? {}).filter(([name]) => name !== field);
}

/**
 * @param {string} field
 * @returns {Filter}
 */
function filterFor(field) {
  const change = (/** @type {import("./filter.js").Condition | null} */ condition) => {
    const { query } = here();
    const filter = Object.fromEntries(conditionsBut(query, field).concat(condition ? [[field, condition]] : []));
    go({ query: { filter, sort: query.sort } });
  };
  const filter = filters.get(field) ?? new Filter(field, change, () => void refresh());
  filters.set(field, filter);
  return filter;
}

/**
 * @param {IndexStatus[]} all
 * @param {IndexStatus} index
 * @returns {void}
 */
function showStatus(all, index) {
  const names = all.map(({ name }) => name);
  redraw(indexes, names, () => names.map((name) => make("option", {}, name)));
  indexes.value = index.name;
  const tenants = index.largest_tenants.map(({ tenant }) => tenant);
  redraw(find("tenants", HTMLElement), tenants, () => tenants.map((value) => make("option", { value })));
  const lag = index.lag_seconds === null ? "no worker" : `${Math.round(index.lag_seconds * 1000)} ms behind`;
  Object.assign(find("state", HTMLElement), { className: index.state, textContent: `● ${index.state}, ${lag}` });
}

/**
 * @param {string} field
 * @param {Sort | undefined} sort
 * @returns {HTMLElement}
 */
function header(field, sort) {
  const direction = sort?.field !== field ? null : sort.descending ? "descending" : "ascending";
  const next = direction === "descending" ? undefined : { field, descending: direction === "ascending" };
  const onclick = () => go({ query: { filter: here().query.filter, sort: next } });
  return make("th", { scope: "col", ariaSort: direction }, make("button", { name: field, onclick }, field));
}

/**
 * @param {Page} page
 * @param {Query} query
 * @returns {void}
 */
function showPage({ rows, total, page_size, cached }, query) {
  const columns = [...new Set(rows.flatMap(({ details }) => Object.keys(details ?? {})))];
  const cell = (/** @type {unknown} */ value) => {
    const text = typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);
    return make("td", { title: text }, text);
  };
  redraw(find("headers", HTMLElement), [columns, query.sort], () => [
    make("th", { scope: "col" }, "id"),
    ...columns.map((field) => header(field, query.sort)),
  ]);
  redraw(find("rows", HTMLElement), rows, () =>
    rows.map(({ id, details }) => {
      const cells = new Map(Object.entries(details ?? {}));
      return make("tr", {}, cell(id), ...columns.map((field) => cell(cells.get(field))));
    }),
  );
  const [page, pages] = [query.page ?? 1, Math.max(1, Math.ceil(total / page_size))];
  const heading = `${total.toLocaleString()} ${total === 1 ? "row" : "rows"}`;
  redraw(find("total", HTMLElement), heading, () => [new Text(heading)]);
  find("total", HTMLElement).title = cached ? "From a cached page" : "";
  find("pages", HTMLElement).textContent = `of ${pages.toLocaleString()}`;
  if (document.activeElement !== pageNumber) pageNumber.valueAsNumber = page;
  find("previous", HTMLButtonElement).disabled = page <= 1;
  find("next", HTMLButtonElement).disabled = page >= pages;
}

/**
 * Counts the values of the open dropdowns only, each under every condition but its own.
 * @param {string} path
 * @param {Query} query
 * @returns {Promise<void>}
 */
async function showFilters(path, query) {
  const options = async (/** @type {object} */ body) =>
    /** @type {{fields: Facet[]}} */ (await call(path, body)).fields;
  const listed = (await options({ limit: 0 })).map(({ name }) => name);
  const fields = [...new Set([...listed, ...Object.keys(query.filter ?? {})])];
  redraw(find("filters", HTMLElement), fields, () => fields.map((field) => filterFor(field).element));
  const conditions = new Map(Object.entries(here().query.filter ?? {}));
  const show = async (/** @type {string} */ field) => {
    const dropdown = filterFor(field);
    dropdown.showCondition(conditions.get(field));
    if (!dropdown.element.open) return;
    const typed = dropdown.search.value.trim().replace(/[*?\\]/g, "\\$&");
    const filter = Object.fromEntries(conditionsBut(query, field));
    const facets = await options({ field, filter, match: typed && `*${typed}*`, limit: VALUES_SHOWN });
    dropdown.showValues(facets.find(({ name }) => name === field) ?? { name: field, distinct: 0, values: [] });
  };
  await Promise.all(fields.map(show));
}

/** @returns {Promise<void>} */
async function load() {
  const status = /** @type {{indexes: IndexStatus[]}} */ (await call("v1/status"));
  const place = here();
  const index = status.indexes.find(({ name }) => name === (place.index ?? name));
  if (!index) throw new Error(`There is no index named ${place.index}.`);
  showStatus(status.indexes, index);
  const name = place.tenant ?? index.largest_tenants[0]?.tenant;
  if (name === undefined) throw new Error("The index has no rows yet. Add some with `facetsync import`.");
  if (place.tenant === null) return go({ index: index.name, tenant: name });
  if (document.activeElement !== tenant) tenant.value = name;

  const base = `v1/indexes/${encodeURIComponent(index.name)}/tenants/${encodeURIComponent(name)}`;
  const curl = asCurl(`${base}/query`, place.query);
  redraw(request, curl, () => [new Text(curl)]);
  const rows = call(`${base}/query`, place.query).then((page) => showPage(/** @type {Page} */ (page), place.query));
  await Promise.all([rows, showFilters(`${base}/options`, place.query)]);
}

/**
 * One load at a time, so that an old reply never overwrites a new one.
 * @returns {Promise<void>}
 */
async function refresh() {
  isOutdated = true;
  if (isBusy) return;
  isBusy = true;
  while (isOutdated) {
    isOutdated = false;
    const failure = await load().catch((/** @type {Error} */ error) => error);
    if (failure instanceof ApiError && failure.status === 401) find("token-field", HTMLElement).hidden = false;
    const [banner, message] = [find("error", HTMLElement), failure?.message ?? ""];
    redraw(banner, message, () => [new Text(message)]);
    banner.hidden = !failure;
  }
  isBusy = false;
}

/**
 * @param {number} page
 * @returns {void}
 */
function turnTo(page) {
  go({ query: { ...here().query, page: Math.max(1, Math.floor(page) || 1) } });
}

indexes.onchange = () => go({ index: indexes.value, tenant: null, query: {} });
tenant.onchange = () => go({ tenant: tenant.value || null, query: {} });
pageNumber.onchange = () => turnTo(pageNumber.valueAsNumber);
find("previous", HTMLElement).onclick = () => turnTo((here().query.page ?? 1) - 1);
find("next", HTMLElement).onclick = () => turnTo((here().query.page ?? 1) + 1);
find("clear", HTMLElement).onclick = () => go({ query: {} });
find("copy", HTMLElement).onclick = () => {
  // The clipboard is open to secure origins only; the selection is there for the others.
  getSelection()?.selectAllChildren(request);
  void navigator.clipboard?.writeText(request.textContent ?? "");
};
find("token", HTMLElement).onchange = () => {
  sessionStorage.setItem("token", find("token", HTMLInputElement).value);
  void refresh();
};
setInterval(() => document.hidden || isBusy || void refresh(), POLL_MS);
void refresh();
