// Package resources holds amounts of memory, vcores and custom types, and does exact arithmetic on them.
//
// A [Resource] is what a user wrote: named amounts, with their units and decimals intact. It reads and
// writes the object form, YARN's two text forms and ResourceProto. A [Vector] is what the router counts
// with: whole numbers, indexed by a [Catalog]. Rounding happens once, between the two, and the caller says
// which way. A [Process] is a Flink-style worker spec, and an [Adapter] numbers those specs.
//
// The package knows nothing of limits, queues or subclusters, and uses no floating point.
package resources
