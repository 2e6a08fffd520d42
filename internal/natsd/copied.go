package natsd

import (
	"time"

	"golang.org/x/sys/unix"
)

// StoredSince returns when the data folder was made, or copied to where it is. That is the ctime of its lock file,
// which nothing writes to and no copy can keep.
func (s *Server) StoredSince() time.Time {
	var lock unix.Stat_t
	if unix.Stat(s.lock.Path(), &lock) != nil {
		return time.Time{}
	}
	return time.Unix(lock.Ctim.Unix())
}
