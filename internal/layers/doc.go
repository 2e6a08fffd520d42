// Package layers has no code. Its tests guard the direction of imports, and keep clocks, chance and I/O out
// of the packages that decide.
package layers
