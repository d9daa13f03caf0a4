// Upgrades 0.jsonl, 1.jsonl, ... as DSH does on resume. Writes each result to N.v4.jsonl, and prints the refusals.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createSessionFormatCatalogWithChildren } from "@deepseek-ai/dsh-session-format-catalog";

// DSH 0.2.1-rc.2 has a worker verify the upgraded file. Starting one for each log is slow, so we call its function.
const worker = readFileSync("verifier/lib/worker.cjs", "utf8");
const definitions = worker.slice(0, worker.lastIndexOf("if (node_worker_threads.parentPort === null)"));
writeFileSync("verifier/lib/verify.cjs", `${definitions}\nmodule.exports = verifyJsonlCurrentGeneration;`);
const require = createRequire(import.meta.url);
// The worker wraps these as it loads, and Node 20 has neither. Our logs are plain, so they are never called.
require("node:zlib").zstdCompress ??= () => {};
require("node:zlib").zstdDecompress ??= () => {};
const verify = require("./verifier/lib/verify.cjs");

async function upgrade(index) {
  const [first, ...rows] = readFileSync(`${index}.jsonl`, "utf8").split("\n").slice(0, -1);
  const catalog = createSessionFormatCatalogWithChildren([]);
  // Strict, because DSH itself passes over a bad row in the last open turn by dropping all that follows it.
  const restore = catalog.createRestore(JSON.parse(first), { recovery: "strict", validation: "transformed" });
  for (const row of rows) restore.decodeRow(JSON.parse(row));
  const { header, events, inheritedEventCount } = restore.finish();
  const upgraded = [catalog.encodeCurrentHeader(header, inheritedEventCount), ...events.map(catalog.encodeCurrentEvent)];
  writeFileSync(`${index}.v4.jsonl`, upgraded.map((row) => `${JSON.stringify(row)}\n`).join(""));
  await verify(`${index}.v4.jsonl`, "none", header.id, events.length);
}

const refusals = {};
for (const index of process.argv.slice(2)) {
  await upgrade(index).catch((error) => (refusals[index] = String(error?.message ?? error)));
}
process.stdout.write(JSON.stringify(refusals));
