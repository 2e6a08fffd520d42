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
  administration:
    address: heddle.in.admin.{operator}
    description: Marks, configs, and changes to any tenant's work. Stored in the stream HEDDLE_LOG.
    messages:
      app.cancelled:
        name: heddle.app.cancelled.v1
        payload:
          $ref: ./app.cancelled.schema.json
        summary: Withdraws an application or a set, whether it waits or runs.
      app.updated:
        name: heddle.app.updated.v1
        payload:
          $ref: ./app.updated.schema.json
        summary: Changes the priority of an application or a set, or pauses or resumes it.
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
        description: 'The operator''s name: up to 64 letters, digits, ''-'' and ''_''.'
  applications:
    address: heddle.in.app.{tenant}
    description: What a tenant wants. Stored in the stream HEDDLE_LOG.
    messages:
      app.cancelled:
        name: heddle.app.cancelled.v1
        payload:
          $ref: ./app.cancelled.schema.json
        summary: Withdraws an application or a set, whether it waits or runs.
      app.submitted:
        name: heddle.app.submitted.v1
        payload:
          $ref: ./app.submitted.schema.json
        summary: Asks for a home for an application, and for its first containers.
      app.updated:
        name: heddle.app.updated.v1
        payload:
          $ref: ./app.updated.schema.json
        summary: Changes the priority of an application or a set, or pauses or resumes it.
      containers.asked:
        name: heddle.containers.asked.v1
        payload:
          $ref: ./containers.asked.schema.json
        summary: Sets how many containers an application wants, and names running ones to stop.
    parameters:
      tenant:
        description: 'The tenant''s name: up to 64 letters, digits, ''-'' and ''_''.'
  apps:
    address: heddle.query.apps.{tenant}
    description: A tenant's applications. Without the last token, every tenant's.
    messages:
      apps.query:
        contentType: application/json
        name: apps.query
        payload:
          $ref: ./apps.query.schema.json
        summary: Selects applications. An empty body asks for the first page of those that wait or run.
    parameters:
      tenant:
        description: 'The tenant''s name: up to 64 letters, digits, ''-'' and ''_''.'
  appsReplies:
    address: null
    description: The reply subject of the apps query.
    messages:
      apps.reply:
        contentType: application/json
        name: apps.reply
        payload:
          $ref: ./apps.reply.schema.json
        summary: A page of applications, oldest first.
  bridgeLogs:
    address: heddle.bridge.logs.{subcluster}
    description: The logs query, as the leader passes it on to a bridge.
    messages:
      logs.query:
        contentType: application/json
        name: logs.query
        payload:
          $ref: ./logs.query.schema.json
        summary: Asks for a piece of a container's output.
    parameters:
      subcluster:
        description: 'The subcluster''s name: up to 64 letters, digits, ''-'' and ''_''.'
  config:
    address: heddle.out.config
    description: Changes of config. Stored in the stream HEDDLE_DECISIONS.
    messages:
      config.changed:
        name: heddle.config.changed.v1
        payload:
          $ref: ./config.changed.schema.json
        summary: A new config is in force.
  desired:
    address: heddle.query.desired.{subcluster}
    description: For a subcluster that has lost its own state.
    messages:
      desired.query:
        contentType: application/json
        name: desired.query
        payload:
          $ref: ./desired.query.schema.json
        summary: Asks for a page of a subcluster's current demand. An empty body asks for the first.
    parameters:
      subcluster:
        description: 'The subcluster''s name: up to 64 letters, digits, ''-'' and ''_''.'
  desiredReplies:
    address: null
    description: The reply subject of the desired query.
    messages:
      desired.reply:
        contentType: application/json
        name: desired.reply
        payload:
          $ref: ./desired.reply.schema.json
        summary: What a subcluster should be running, oldest application first.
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
        description: 'The subcluster''s name: up to 64 letters, digits, ''-'' and ''_''.'
  logs:
    address: heddle.query.logs.{tenant}
    description: The output of a tenant's containers.
    messages:
      logs.query:
        contentType: application/json
        name: logs.query
        payload:
          $ref: ./logs.query.schema.json
        summary: Asks for a piece of a container's output.
    parameters:
      tenant:
        description: 'The tenant''s name: up to 64 letters, digits, ''-'' and ''_''.'
  logsReplies:
    address: null
    description: The reply subject of the logs query.
    messages:
      logs.reply:
        contentType: application/json
        name: logs.reply
        payload:
          $ref: ./logs.reply.schema.json
        summary: A piece of a container's standard output and standard error.
  placements:
    address: heddle.out.placement.{tenant}
    description: What became of a tenant's applications. Stored in the stream HEDDLE_DECISIONS.
    messages:
      app.changed:
        name: heddle.app.changed.v1
        payload:
          $ref: ./app.changed.schema.json
        summary: An update has been applied.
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
      app.preempted:
        name: heddle.app.preempted.v1
        payload:
          $ref: ./app.preempted.schema.json
        summary: Work is stopped to make room, and will wait again.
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
        description: 'The tenant''s name: up to 64 letters, digits, ''-'' and ''_''.'
  queues:
    address: heddle.query.queues.{tenant}
    description: A tenant's queues.
    messages:
      queues.query:
        contentType: application/json
        name: queues.query
        payload:
          $ref: ./queues.query.schema.json
        summary: Asks about a tenant's queues. The body may be empty.
    parameters:
      tenant:
        description: 'The tenant''s name: up to 64 letters, digits, ''-'' and ''_''.'
  queuesReplies:
    address: null
    description: The reply subject of the queues query.
    messages:
      queues.reply:
        contentType: application/json
        name: queues.reply
        payload:
          $ref: ./queues.reply.schema.json
        summary: A tenant's queues and sets, and the entries of the config above those queues.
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
        description: 'The kind of sender in the input''s subject: app, subcluster or admin, or ''_'' if it is malformed.'
      sender:
        description: The last token of the input's subject, or '_' if it is malformed.
  reports:
    address: heddle.in.subcluster.{subcluster}
    description: What a subcluster has done. Stored in the stream HEDDLE_LOG.
    messages:
      app.finished:
        name: heddle.app.finished.v1
        payload:
          $ref: ./app.finished.schema.json
        summary: An application has ended.
      app.recalled:
        name: heddle.app.recalled.v1
        payload:
          $ref: ./app.recalled.schema.json
        summary: A subcluster has had this attempt since the backup from which Heddle was restored.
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
        description: 'The subcluster''s name: up to 64 letters, digits, ''-'' and ''_''.'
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
        description: 'The subcluster''s name: up to 64 letters, digits, ''-'' and ''_''.'
  status:
    address: heddle.query.status
    description: The whole federation.
    messages:
      status.query:
        contentType: application/json
        name: status.query
        payload:
          $ref: ./status.query.schema.json
        summary: Asks about the whole federation. The body may be empty.
  statusReplies:
    address: null
    description: The reply subject of the status query.
    messages:
      status.reply:
        contentType: application/json
        name: status.reply
        payload:
          $ref: ./status.reply.schema.json
        summary: Subclusters, queues, sets, workers and bad heartbeats.
  view:
    address: heddle.out.view
    description: Subclusters' changes of state. Stored in the stream HEDDLE_DECISIONS.
    messages:
      subcluster.changed:
        name: heddle.subcluster.changed.v1
        payload:
          $ref: ./subcluster.changed.schema.json
        summary: A subcluster has a new state.
operations:
  administration:
    action: receive
    channel:
      $ref: '#/channels/administration'
  applications:
    action: receive
    channel:
      $ref: '#/channels/applications'
  apps:
    action: receive
    channel:
      $ref: '#/channels/apps'
    reply:
      channel:
        $ref: '#/channels/appsReplies'
  bridgeLogs:
    action: send
    channel:
      $ref: '#/channels/bridgeLogs'
    reply:
      channel:
        $ref: '#/channels/logsReplies'
  config:
    action: send
    channel:
      $ref: '#/channels/config'
  desired:
    action: receive
    channel:
      $ref: '#/channels/desired'
    reply:
      channel:
        $ref: '#/channels/desiredReplies'
  heartbeats:
    action: receive
    channel:
      $ref: '#/channels/heartbeats'
  logs:
    action: receive
    channel:
      $ref: '#/channels/logs'
    reply:
      channel:
        $ref: '#/channels/logsReplies'
  placements:
    action: send
    channel:
      $ref: '#/channels/placements'
  queues:
    action: receive
    channel:
      $ref: '#/channels/queues'
    reply:
      channel:
        $ref: '#/channels/queuesReplies'
  refusals:
    action: send
    channel:
      $ref: '#/channels/refusals'
  reports:
    action: receive
    channel:
      $ref: '#/channels/reports'
  requests:
    action: send
    channel:
      $ref: '#/channels/requests'
  status:
    action: receive
    channel:
      $ref: '#/channels/status'
    reply:
      channel:
        $ref: '#/channels/statusReplies'
  view:
    action: send
    channel:
      $ref: '#/channels/view'
