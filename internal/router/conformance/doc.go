// Package conformance replays what Hadoop 3.4's federation policies were recorded doing, on the real
// router and only through its inputs and outputs. It has no code but tests.
//
// A case passes when the router gives Hadoop's answer. Where Heddle differs on purpose, the test names the
// quirk or the rule in docs/yarn.md and asserts Heddle's answer. `go test -v` shows them.
package conformance
