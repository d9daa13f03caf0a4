// Replays 0.jsonl, 1.jsonl, ... through DSH's own reader, and prints one verdict for each.
// dsh_extract_reader.py runs this in a scratch folder that holds the reader's packages.
import { readFileSync } from "node:fs";
import { Session } from "@deepseek-ai/dsh-session";
import { createSessionFormatCatalogWithChildren } from "@deepseek-ai/dsh-session-format-catalog";
import { currentSessionMessageProjections } from "@deepseek-ai/dsh-session-format-catalog/message-projections";

function replay(path) {
  const [first, ...rows] = readFileSync(path, "utf8").split("\n").slice(0, -1);
  const options = { recovery: "strict", validation: "current" };
  const restore = createSessionFormatCatalogWithChildren([]).createRestore(JSON.parse(first), options);
  for (const row of rows) restore.decodeRow(JSON.parse(row));
  const { header, events, inheritedEventCount } = restore.finish();
  const projections = currentSessionMessageProjections;
  const session = Session.fromRestore(header.id, events, header, inheritedEventCount, "detached", projections);
  return session.deriveMessages().map(({ role, content }) => ({ role, content }));
}

const verdicts = Array.from({ length: Number(process.argv[2]) }, (_, index) => {
  try {
    return { ok: true, messages: replay(`${index}.jsonl`) };
  } catch (error) {
    return { ok: false, error: String(error?.message ?? error) };
  }
});
process.stdout.write(JSON.stringify(verdicts));
