// Prints a user's slate as JSON, over HTTP:  npm ci && node connect.js USER [K] [URL] [json|binary]
import { toJsonString } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { RankResponseSchema, Recommender } from "./generated/shortlist/v1/recommender_pb.js";

const [user, k = "10", baseUrl = "http://127.0.0.1:8080", form = "json"] = process.argv.slice(2);
if (!user) {
  console.error("usage: node connect.js USER [K] [URL] [json|binary]");
  process.exit(2);
}

const transport = createConnectTransport({ baseUrl, httpVersion: "1.1", useBinaryFormat: form === "binary" });
const client = createClient(Recommender, transport);
const key = process.env.SHORTLIST_API_KEY;
const headers = key ? { authorization: `Bearer ${key}` } : {};

try {
  const slate = await client.rank({ query: { user }, k: Number(k) }, { headers, timeoutMs: 10_000 });
  console.log(toJsonString(RankResponseSchema, slate, { prettySpaces: 2 }));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
