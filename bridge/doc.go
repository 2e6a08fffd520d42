// Package bridge makes a cluster a subcluster of a Heddle federation. It reads Heddle's requests, keeps a ledger on
// disk, sends reports and heartbeats, and serves output. A [Backend] does only what is particular to one cluster
// manager: it lists nodes, and starts, lists and stops containers.
//
// # Why nothing runs twice
//
// One goroutine owns all state. In each turn it takes in whatever has happened, writes the changes to the ledger
// with one sync, and only then acts on them: it calls the backend, sends reports and acknowledges requests. So a
// container's name is on disk before the cluster hears of it, and its end before Heddle does.
//
//   - A name follows from the attempt, the ask and a counter. Whenever a container may have been started before,
//     after an error, a crash or the loss of the ledger, the bridge looks for that name before it starts it.
//   - A container that the cluster once had, and no longer knows, ends with an unknown outcome. It is not run again.
//   - An attempt is refused, and so may run elsewhere, only when none of its containers can still run here.
//   - Ended attempts are remembered. A Heddle that was restored from a backup is told of them before it gets a heartbeat.
//
// Requests are not stored. At each start, and after each break in the connection, the bridge asks Heddle what it
// should be running, reports what Heddle has missed, and stops what Heddle does not want.
package bridge
