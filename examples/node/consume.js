// Prints a tenant's decisions, going on from where it last stopped:  node consume.js --tenant ml
import { parseArgs } from "node:util";
import { AckPolicy, JetStreamApiCodes, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { CloudEvent } from "cloudevents";
import { connectToNats } from "./connect.js";

const STREAM = "HEDDLE_DECISIONS";
const { tenant } = parseArgs({ options: { tenant: { type: "string", default: "default" } } }).values;

// Where permissions are enforced `heddle access` or the leading worker makes the consumer; on an open server this makes it.
async function bind(connection) {
  const name = `tenant-${tenant}`;
  const { consumers } = jetstream(connection);
  try {
    return await consumers.get(STREAM, name);
  } catch (error) {
    if (error.code !== JetStreamApiCodes.ConsumerNotFound) throw error;
  }
  const manager = await jetstreamManager(connection);
  await manager.consumers.add(STREAM, {
    durable_name: name,
    filter_subjects: [`heddle.out.placement.${tenant}`, `heddle.out.invalid.app.${tenant}`],
    ack_policy: AckPolicy.Explicit,
  });
  return consumers.get(STREAM, name);
}

// Names and messages are quoted, since they are other people's text.
function describe({ type, data }) {
  const app = JSON.stringify(data.app);
  switch (type) {
    case "heddle.app.placed.v1":
      return `${app} placed on ${data.subcluster} (${data.reason})`;
    case "heddle.app.held.v1":
      return `${app} waits (${data.reason}): ${JSON.stringify(data.message)}`;
    case "heddle.app.rejected.v1":
      return `${app} rejected (${data.reason}): ${JSON.stringify(data.message)}`;
    case "heddle.app.closed.v1":
      return `${app} ${data.outcome ?? data.reason}${data.exit_code ? ` (exit code ${data.exit_code})` : ""}`;
    case "heddle.input.refused.v1":
      return `event ${JSON.stringify(data.id)} refused (${data.reason}): ${JSON.stringify(data.message)}`;
    default:
      return `${app} ${type}`;
  }
}

const connection = await connectToNats();
const messages = await (await bind(connection)).consume();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => messages.stop());

for await (const message of messages) {
  // An event that is delivered twice has the same id both times.
  const event = new CloudEvent(message.json());
  console.log(event.id, describe(event));
  message.ack();
}
await connection.drain();
