// Solve a model, follow a learning job, and serve a policy, with the proto files alone.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));
const definition = loadSync("mdpserve/v1/service.proto", {
  includeDirs: [beside("../../proto")],
  keepCase: true,
  enums: String,
  longs: String, // a seed may not fit in a Number
  defaults: true,
});
const { MdpService } = grpc.loadPackageDefinition(definition).mdpserve.v1;

const { MDPSERVE_SERVER = "localhost:50051", MDPSERVE_TOKEN } = process.env;
const client = new MdpService(MDPSERVE_SERVER, grpc.credentials.createInsecure());
const metadata = new grpc.Metadata();
if (MDPSERVE_TOKEN) metadata.set("authorization", `Bearer ${MDPSERVE_TOKEN}`);
const call = (method, request) => promisify(client[method]).call(client, request, metadata);

const model = JSON.parse(readFileSync(beside("../machine.json")));
const criterion = { discount: 0.9 };

const { solution } = await call("Solve", { task: { model, criterion } });
for (const { state, action, utility } of solution.answers) {
  console.log(`solved: ${state} -> ${action}, worth ${utility.toFixed(4)}`);
}

const learn = { model, criterion, method: "LEARN_METHOD_Q_LEARNING", steps: 20_000_000, seed: 1 };
const options = { request_id: randomUUID() }; // makes the call safe to repeat
const { job: submitted } = await call("SubmitJob", { task: { learn }, options });
for await (const { job } of client.WatchJob({ job_id: submitted.id }, metadata)) {
  if (job.error) throw new Error(job.error.message);
  console.log(`learning: ${job.state}, ${job.progress?.steps ?? 0} steps`);
}

const name = "examples/node";
await call("PublishPolicy", { name, solution_id: submitted.id });
const { policies } = await call("QueryPolicies", { queries: [{ name, states: ["good", "worn"] }] });
for (const { state, kind, action } of policies[0].answers) {
  console.log(`served: ${state} -> ${kind === "ANSWER_KIND_ACTION" ? action : kind}`);
}
client.close();
