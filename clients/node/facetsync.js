// Reads a facetsync index from Redis alone. Keep page.lua one folder up, or pass its text as `script`.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * Sends one command: `(command) => redis.call(...command)` with ioredis,
 * `(command) => redis.sendCommand(command)` with node-redis.
 * @typedef {(command: [string, ...string[]]) => Promise<unknown>} Send
 * @typedef {{page?: number | string, offset?: number | string, page_size?: number | string}} Paging
 * @typedef {Paging & {ids_only?: boolean, fields?: string | (string | number)[], [member: string]: unknown}} Query
 * @typedef {{total: number, page: number, page_size: number, state: string, rows: {id: string, details?: unknown}[]}} Page
 * @typedef {"invalid_query" | "page_too_deep" | "index_incomplete" | "no_worker"} ErrorCode
 */

export class FacetsyncError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * Makes a tenant or a field safe as one part of a key.
 * @param {string | number} part
 * @returns {string}
 */
export function escapeKeyPart(part) {
  return String(part).replace(/[%:{}]/g, encodeURIComponent);
}

/**
 * A name as the index spells it.
 * @param {string | number} name
 * @returns {string}
 */
function normalize(name) {
  return String(name).trim().normalize();
}

/**
 * The named members of a document. `outer.inner` names a nested one.
 * @param {unknown} json
 * @param {string[]} fields
 * @param {string} path
 * @returns {unknown}
 */
function select(json, fields, path = "") {
  const hasMembers = (/** @type {unknown} */ value) => typeof value === "object" && value !== null;
  if (Array.isArray(json)) return json.filter(hasMembers).map((element) => select(element, fields, path));
  if (typeof json !== "object" || json === null) return json;
  const members = Object.entries(json).flatMap(([key, member]) => {
    const name = path + normalize(key);
    if (fields.includes(name)) return [[key, member]];
    const isParent = hasMembers(member) && fields.some((field) => field.startsWith(`${name}.`));
    return isParent ? [[key, select(member, fields, `${name}.`)]] : [];
  });
  return Object.fromEntries(members);
}

export class Facetsync {
  #send;
  #script;
  #sha;

  /**
   * @param {Send} send
   * @param {{index?: string, prefix?: string, timeoutMs?: number, script?: string}} options
   */
  constructor(send, { index = "details", prefix = "fs", timeoutMs = 5000, script } = {}) {
    this.#send = send;
    this.#script = script ?? readFileSync(new URL("../page.lua", import.meta.url), "utf8");
    this.#sha = createHash("sha1").update(this.#script).digest("hex");
    this.index = index;
    this.prefix = prefix;
    this.timeoutMs = timeoutMs;
  }

  /**
   * One page: a single round trip once it is cached.
   * @param {string | number} tenant
   * @param {Query} query
   * @returns {Promise<Page>}
   */
  async page(tenant, { page = 1, offset = 0, page_size = 20, ids_only = false, fields, ...listing } = {}) {
    const hasOffset = Number(offset) !== 0;
    if (hasOffset && Number(page) > 1) throw new FacetsyncError("invalid_query", "send `page` or `offset`, not both");
    const start = hasOffset ? `offset:${offset}` : `${page}`;
    // Left to itself, JSON.stringify would drop a scope's missing user id, and so open the tenant.
    const json = JSON.stringify(listing, (_, value) => value ?? null);
    const call = ["1", this.key(tenant, "stamp"), json, start, `${page_size}`, ids_only ? "1" : "0"];
    const names = fields ? [fields].flat().map(normalize) : null;
    const details = (/** @type {string} */ text) => (names ? select(JSON.parse(text), names) : JSON.parse(text));
    const deadline = Date.now() + this.timeoutMs;
    for (let pause = 1; ; pause = Math.min(2 * pause, 50)) {
      const [status, detail, total, ids, documents] = await this.#runScript(call);
      if (status === "hit") {
        const rows = ids.map((id, i) => (ids_only ? { id } : { id, details: details(documents[i] ?? "null") }));
        const number = hasOffset ? Math.floor(Number(offset) / Number(page_size)) + 1 : Number(page);
        return { total, page: number, page_size: Number(page_size), state: detail, rows };
      }
      if (status !== "miss") throw new FacetsyncError(status, detail);
      if (Date.now() >= deadline) break;
      await sleep(pause);
    }
    await this.#requireComplete(tenant);
    throw new FacetsyncError("no_worker", "no worker built the page in time; see `facetsync status`");
  }

  /**
   * The fields that have values, in no order.
   * @param {string | number} tenant
   * @returns {Promise<string[]>}
   */
  fields(tenant) {
    return this.#members(tenant, "fields");
  }

  /**
   * A field's values, in no order.
   * @param {string | number} tenant
   * @param {string} field
   * @returns {Promise<string[]>}
   */
  options(tenant, field) {
    return this.#members(tenant, `option:${escapeKeyPart(field)}`);
  }

  /**
   * The set of the ids that have a value.
   * @param {string | number} tenant
   * @param {string} field
   * @param {string} value
   * @returns {string}
   */
  searchKey(tenant, field, value) {
    return this.key(tenant, `search:${escapeKeyPart(field)}:${value}`);
  }

  /**
   * @param {string | number} tenant
   * @param {string} leaf
   * @returns {string}
   */
  key(tenant, leaf) {
    return `${this.prefix}:{${this.index}:${escapeKeyPart(tenant)}}:${leaf}`;
  }

  /**
   * @param {string[]} call
   * @returns {Promise<["hit" | "miss" | ErrorCode, string, number, string[], string[]]>}
   */
  async #runScript(call) {
    const reply = await this.#send(["EVALSHA", this.#sha, ...call]).catch((/** @type {Error} */ error) => {
      if (!error.message.includes("NOSCRIPT")) throw error;
      return this.#send(["EVAL", this.#script, ...call]);
    });
    return /** @type {["hit" | "miss" | ErrorCode, string, number, string[], string[]]} */ (reply);
  }

  /**
   * @param {string | number} tenant
   * @param {string} leaf
   * @returns {Promise<string[]>}
   */
  async #members(tenant, leaf) {
    await this.#requireComplete(tenant);
    /** @type {Set<string>} */
    const members = new Set();
    let cursor = "0";
    do {
      const reply = await this.#send(["SSCAN", this.key(tenant, leaf), cursor, "COUNT", "4096"]);
      const [next, found] = /** @type {[string, string[]]} */ (reply);
      found.forEach((member) => members.add(member));
      cursor = next;
    } while (cursor !== "0");
    return [...members];
  }

  /**
   * @param {string | number} tenant
   * @returns {Promise<void>}
   */
  async #requireComplete(tenant) {
    const state = await this.#send(["GET", `${this.prefix}:state:${this.index}`]);
    // The third word of a tenant's stamp is 0 while its first rows are still being written.
    const stamp = String(await this.#send(["GET", this.key(tenant, "stamp")]));
    if ((state !== "live" && state !== "rebuilding") || stamp.split(" ")[2] === "0") {
      throw new FacetsyncError("index_incomplete", "the index is not complete yet; see `facetsync status`");
    }
  }
}
