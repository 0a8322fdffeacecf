import { Cluster, Redis } from "ioredis";
import { Facetsync, FacetsyncError } from "../../../clients/node/facetsync.js";

const { port, cluster, seconds, calls } = JSON.parse(process.argv[2]);
const node = { host: "127.0.0.1", port };
const redis = cluster ? new Cluster([node]) : new Redis(node);
const client = new Facetsync((command) => redis.call(...command), { index: "sheet", timeoutMs: seconds * 1000 });

const results = [];
for (const [method, ...parameters] of calls) {
  try {
    results.push(await client[method](...parameters));
  } catch (error) {
    if (!(error instanceof FacetsyncError)) throw error;
    results.push({ error: error.code });
  }
}
console.log(JSON.stringify(results));
redis.disconnect();
