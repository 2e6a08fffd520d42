asyncapi: 3.0.0
info:
  description: |
    Heddle decides which of several compute clusters runs each application, and asks those clusters for
    containers. Operations are from Heddle's side: it receives inputs and sends decisions.
    
    Inputs are CloudEvents in structured or binary mode; the schemas show the structured form. Outputs are
    always structured. A worker's --namespace replaces the first token of each subject.
  title: Heddle
  version: "1"
defaultContentType: application/cloudevents+json
servers:
  embedded:
    description: The server that a worker embeds when it is given no other.
    host: 127.0.0.1:4222
    protocol: nats
channels:
  heartbeats:
    address: heddle.heartbeat.{subcluster}
    description: What nodes have and have free. Core NATS, not stored.
    messages:
      node.heartbeat:
        name: heddle.node.heartbeat.v1
        payload:
          $ref: ./node.heartbeat.schema.json
        summary: Nodes say what they have, and what is free.
    parameters:
      subcluster:
        description: "The subcluster's name: up to 64 letters, digits, '-' and '_'."
  applications:
    address: heddle.in.app.{tenant}
    description: What a tenant wants. Stored in the stream HEDDLE_LOG.
    messages:
      app.cancelled:
        name: heddle.app.cancelled.v1
        payload:
          $ref: ./app.cancelled.schema.json
        summary: Withdraws an application, whether it waits or runs.
      app.submitted:
        name: heddle.app.submitted.v1
        payload:
          $ref: ./app.submitted.schema.json
        summary: Asks for a home for an application, and for its first containers.
      containers.asked:
        name: heddle.containers.asked.v1
        payload:
          $ref: ./containers.asked.schema.json
        summary: Sets how many containers an application wants, and names running ones to stop.
    parameters:
      tenant:
        description: "The tenant's name: up to 64 letters, digits, '-' and '_'."
  reports:
    address: heddle.in.subcluster.{subcluster}
    description: What a subcluster has done. Stored in the stream HEDDLE_LOG.
    messages:
      app.finished:
        name: heddle.app.finished.v1
        payload:
          $ref: ./app.finished.schema.json
        summary: An application has ended.
      app.refused:
        name: heddle.app.refused.v1
        payload:
          $ref: ./app.refused.schema.json
        summary: A subcluster will not run an attempt, so it is routed again.
      containers.ended:
        name: heddle.containers.ended.v1
        payload:
          $ref: ./containers.ended.schema.json
        summary: Containers no longer run.
      containers.granted:
        name: heddle.containers.granted.v1
        payload:
          $ref: ./containers.granted.schema.json
        summary: A subcluster has started containers.
    parameters:
      subcluster:
        description: "The subcluster's name: up to 64 letters, digits, '-' and '_'."
  administration:
    address: heddle.in.admin.{operator}
    description: Marks and configs. Stored in the stream HEDDLE_LOG.
    messages:
      config.applied:
        name: heddle.config.applied.v1
        payload:
          $ref: ./config.applied.schema.json
        summary: Replaces the config.
      config.part:
        name: heddle.config.part.v1
        payload:
          $ref: ./config.part.schema.json
        summary: A piece of a config that is too large for one message.
      subcluster.marked:
        name: heddle.subcluster.marked.v1
        payload:
          $ref: ./subcluster.marked.schema.json
        summary: An operator blacklists, drains, removes or restores a subcluster.
    parameters:
      operator:
        description: "The operator's name: up to 64 letters, digits, '-' and '_'."
  placements:
    address: heddle.out.placement.{tenant}
    description: What became of a tenant's applications. Stored in the stream HEDDLE_DECISIONS.
    messages:
      app.closed:
        name: heddle.app.closed.v1
        payload:
          $ref: ./app.closed.schema.json
        summary: An application is over.
      app.held:
        name: heddle.app.held.v1
        payload:
          $ref: ./app.held.schema.json
        summary: An application waits.
      app.placed:
        name: heddle.app.placed.v1
        payload:
          $ref: ./app.placed.schema.json
        summary: An application has a home.
      app.rejected:
        name: heddle.app.rejected.v1
        payload:
          $ref: ./app.rejected.schema.json
        summary: An application will never be placed.
      containers.held:
        name: heddle.containers.held.v1
        payload:
          $ref: ./containers.held.schema.json
        summary: Part of an ask waits.
      containers.lost:
        name: heddle.containers.lost.v1
        payload:
          $ref: ./containers.lost.schema.json
        summary: Containers were lost, and will be replaced.
      containers.matched:
        name: heddle.containers.matched.v1
        payload:
          $ref: ./containers.matched.schema.json
        summary: Granted containers, with the ask that they meet.
      containers.rejected:
        name: heddle.containers.rejected.v1
        payload:
          $ref: ./containers.rejected.schema.json
        summary: Part of an ask will never be requested. The application lives on.
    parameters:
      tenant:
        description: "The tenant's name: up to 64 letters, digits, '-' and '_'."
  requests:
    address: heddle.out.request.{subcluster}
    description: What a subcluster should start and stop. Stored in the stream HEDDLE_DECISIONS.
    messages:
      containers.released:
        name: heddle.containers.released.v1
        payload:
          $ref: ./containers.released.schema.json
        summary: A subcluster should stop containers, or a whole attempt.
      containers.requested:
        name: heddle.containers.requested.v1
        payload:
          $ref: ./containers.requested.schema.json
        summary: How many containers a subcluster should have started in all, for each ask of an attempt.
    parameters:
      subcluster:
        description: "The subcluster's name: up to 64 letters, digits, '-' and '_'."
  view:
    address: heddle.out.view
    description: Subclusters' changes of state. Stored in the stream HEDDLE_DECISIONS.
    messages:
      subcluster.changed:
        name: heddle.subcluster.changed.v1
        payload:
          $ref: ./subcluster.changed.schema.json
        summary: A subcluster has a new state.
  config:
    address: heddle.out.config
    description: Changes of config. Stored in the stream HEDDLE_DECISIONS.
    messages:
      config.changed:
        name: heddle.config.changed.v1
        payload:
          $ref: ./config.changed.schema.json
        summary: A new config is in force.
  refusals:
    address: heddle.out.invalid.{kind}.{sender}
    description: Answers to bad inputs. Stored in the stream HEDDLE_DECISIONS.
    messages:
      input.refused:
        name: heddle.input.refused.v1
        payload:
          $ref: ./input.refused.schema.json
        summary: An input changed nothing, and this is why.
    parameters:
      kind:
        description: "The kind of sender in the input's subject: app, subcluster or admin, or '_' if it is malformed."
      sender:
        description: The last token of the input's subject, or '_' if it is malformed.
  desired:
    address: heddle.query.desired.{subcluster}
    description: Request and reply, for a subcluster that has lost its own state.
    messages:
      desired.query:
        contentType: application/json
        name: desired.query
        payload:
          $ref: ./desired.query.schema.json
        summary: Asks for a page of a subcluster's current demand. An empty body asks for the first.
    parameters:
      subcluster:
        description: "The subcluster's name: up to 64 letters, digits, '-' and '_'."
  desiredReplies:
    address: null
    description: The reply subject of a desired query.
    messages:
      desired.reply:
        contentType: application/json
        name: desired.reply
        payload:
          $ref: ./desired.reply.schema.json
        summary: What a subcluster should be running, oldest application first.
operations:
  heartbeats:
    action: receive
    channel:
      $ref: "#/channels/heartbeats"
  applications:
    action: receive
    channel:
      $ref: "#/channels/applications"
  reports:
    action: receive
    channel:
      $ref: "#/channels/reports"
  administration:
    action: receive
    channel:
      $ref: "#/channels/administration"
  placements:
    action: send
    channel:
      $ref: "#/channels/placements"
  requests:
    action: send
    channel:
      $ref: "#/channels/requests"
  view:
    action: send
    channel:
      $ref: "#/channels/view"
  config:
    action: send
    channel:
      $ref: "#/channels/config"
  refusals:
    action: send
    channel:
      $ref: "#/channels/refusals"
  desired:
    action: receive
    channel:
      $ref: "#/channels/desired"
    reply:
      channel:
        $ref: "#/channels/desiredReplies"
