// Package version says which build of Heddle is running.
package version

import "runtime/debug"

// release is set by `make dist`, through the linker.
var release string

// String is the release's name, or else the module version that the Go toolchain recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
