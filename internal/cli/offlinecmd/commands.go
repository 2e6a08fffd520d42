// Package offlinecmd holds the commands that run the router without NATS: replay and simulate.
package offlinecmd

// Commands is embedded by the root of the command line.
type Commands struct {
	Replay   replayCommand   `cmd:"" help:"Play an event file through the router, offline, and print its decisions."`
	Simulate simulateCommand `cmd:"" help:"Run a job trace on modelled subclusters, and compare configs by their waits."`
}
