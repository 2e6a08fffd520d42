// Package natsconf holds the nats-server configs of this folder, so that the local cluster, the
// benchmarks and the tests run the very files that are shipped.
package natsconf

import "embed"

// Files is every config file. They include one another by name.
//
//go:embed *.conf
var Files embed.FS
