import { connect } from "@nats-io/transport-node";

// Connects as NATS_URL, NATS_USER, NATS_PASSWORD and NATS_CA say, like the nats tool.
export function connectToNats() {
  const { NATS_URL, NATS_USER, NATS_PASSWORD, NATS_CA } = process.env;
  return connect({
    servers: (NATS_URL || "127.0.0.1:4222").split(","),
    maxReconnectAttempts: -1,
    ...(NATS_USER && { user: NATS_USER, pass: NATS_PASSWORD }),
    ...(NATS_CA && { tls: { caFile: NATS_CA } }),
  });
}
