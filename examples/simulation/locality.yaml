# The default route: a job's own subcluster if it has room, else any that has, drawn by weight.
queues:
  "*": {route: locality}
