/**
 * @typedef {{name: string, distinct: number, values: {value: string, count: number}[]}} Facet
 * @typedef {{id: string, details: Record<string, unknown> | null}} Row
 * @typedef {{total: number, page_size: number, cached: boolean, rows: Row[]}} Page
 * @typedef {{name: string, state: string, lag_seconds: number | null, largest_tenants: {tenant: string}[]}} IndexStatus
 */

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
export async function call(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
  });
  const reply = await response.json();
  if (!response.ok) throw new ApiError(response.status, reply.error.message);
  return reply;
}

/**
 * @param {string} path
 * @param {object} body
 * @returns {string}
 */
export function asCurl(path, body) {
  const quote = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const token = sessionStorage.getItem("token") ? ' -H "Authorization: Bearer $TOKEN"' : "";
  return `curl ${quote(new URL(path, location.href).href)}${token} -d ${quote(JSON.stringify(body))}`;
}
