// Package schemas holds Heddle's published contract: a JSON Schema for each event type and for the
// config, and the AsyncAPI document that ties the events to their subjects.
//
// After changing an event, write its files again with `go test ./schemas -update`.
package schemas

import "embed"

// Files holds each schema as <name>.schema.json.
//
//go:embed *.schema.json
var Files embed.FS
