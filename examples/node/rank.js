// Prints a user's slate as JSON:  npm ci && node rank.js USER [K] [ADDRESS]
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const [user, k = "10", address = "127.0.0.1:50051"] = process.argv.slice(2);
if (!user) {
  console.error("usage: node rank.js USER [K] [ADDRESS]");
  process.exit(2);
}

const protos = fileURLToPath(new URL("../../protos", import.meta.url));
const definition = protoLoader.loadSync("shortlist/v1/recommender.proto", { includeDirs: [protos], arrays: true });
const { Recommender } = grpc.loadPackageDefinition(definition).shortlist.v1;
const client = new Recommender(address, grpc.credentials.createInsecure());
const rank = promisify(client.rank).bind(client);

const metadata = new grpc.Metadata();
if (process.env.SHORTLIST_API_KEY) {
  metadata.set("authorization", `Bearer ${process.env.SHORTLIST_API_KEY}`);
}

try {
  const slate = await rank({ query: { user }, k: Number(k) }, metadata, { deadline: Date.now() + 10_000 });
  console.log(JSON.stringify(slate, null, 2));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  client.close();
}
