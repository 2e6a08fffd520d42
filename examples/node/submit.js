// Submits one application:  node submit.js --tenant ml --app hello -- echo hello
import { parseArgs } from "node:util";
import { jetstream } from "@nats-io/jetstream";
import { CloudEvent } from "cloudevents";
import { connectToNats } from "./connect.js";

const { values, positionals: command } = parseArgs({
  allowPositionals: true,
  options: {
    tenant: { type: "string", default: "default" },
    app: { type: "string" },
    memory: { type: "string", default: "256Mi" },
    vcores: { type: "string", default: "1" },
  },
});
if (!values.app) {
  console.error("usage: node submit.js --app NAME [--tenant T] [--memory M] [--vcores N] -- COMMAND...");
  process.exit(2);
}

// With the same source and id, running this again is harmless.
const event = new CloudEvent({
  type: "heddle.app.submitted.v1",
  source: "/examples/node",
  id: values.app,
  ...(process.env.TRACEPARENT && { traceparent: process.env.TRACEPARENT }),
  data: {
    app: values.app,
    resource: { memory: values.memory, vcores: values.vcores },
    payload: { command },
  },
});

const connection = await connectToNats();
try {
  // Once JetStream has acknowledged the event, Heddle decides it exactly once.
  const { seq } = await jetstream(connection).publish(`heddle.in.app.${values.tenant}`, JSON.stringify(event));
  console.log(`submitted ${values.tenant}/${values.app} as log entry ${seq}`);
} finally {
  await connection.close();
}
