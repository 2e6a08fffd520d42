# Three NATS servers and two workers. From the top of the repository:
#
#   go run ./deploy/cluster secrets
#   export HEDDLE_HTTP_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml up --build
name: heddle

x-nats: &nats
  build: {context: .., dockerfile: deploy/Dockerfile, target: nats}
  # The key on the host is readable only by its owner.
  user: "0:0"
  cap_drop: [ALL]
  cap_add: [DAC_OVERRIDE]
  restart: unless-stopped
  env_file: ../cluster-data/secrets/nats.env
  secrets: [ca, cert, key]

# nats-server parses each value as config text, hence the inner quotes.
x-nats-environment: &nats-environment
  HEDDLE_NATS_LISTEN: '"0.0.0.0:4222"'
  HEDDLE_NATS_CLUSTER_LISTEN: '"0.0.0.0:6222"'
  HEDDLE_NATS_ROUTES: "[nats://nats-1:6222, nats://nats-2:6222, nats://nats-3:6222]"
  HEDDLE_NATS_STORE: '"/data"'
  HEDDLE_NATS_CA: '"/run/secrets/ca"'
  HEDDLE_NATS_CERT: '"/run/secrets/cert"'
  HEDDLE_NATS_KEY: '"/run/secrets/key"'

x-worker: &worker
  build: {context: .., dockerfile: deploy/Dockerfile, target: worker}
  command: [--http, "0.0.0.0:8480"]
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [nats-1, nats-2, nats-3]
  env_file: ../cluster-data/secrets/worker.env
  environment:
    NATS_URL: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
    NATS_CA: /run/secrets/ca
    HEDDLE_HTTP_TOKEN: ${HEDDLE_HTTP_TOKEN:?choose a token for the status page and the metrics}
  secrets: [ca]

services:
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, HEDDLE_NATS_NAME: nats-1}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, HEDDLE_NATS_NAME: nats-2}
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["nats-2:/data"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, HEDDLE_NATS_NAME: nats-3}
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["nats-3:/data"]
  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8480:8480"]
  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8481:8480"]

volumes: {nats-1: {}, nats-2: {}, nats-3: {}}

secrets:
  ca: {file: ../cluster-data/secrets/ca.pem}
  cert: {file: ../cluster-data/secrets/server.pem}
  key: {file: ../cluster-data/secrets/server-key.pem}
