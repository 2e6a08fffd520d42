# YARN Federation's best rule: the most free memory at the last report, whether or not the job fits.
# Simulate it with --no-feedback --report-interval 60s.
reservation_timeout: 0s
queues:
  "*": {route: load, fit: false}
