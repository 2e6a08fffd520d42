# A job's own subcluster if it has room, else the tightest fit. What fits nowhere waits in Heddle.
queues:
  "*": {route: pack}
