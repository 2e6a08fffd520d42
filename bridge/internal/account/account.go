// Package account finds the user that a job runs as, for the backends that start processes on this machine.
package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Account is a user of this machine.
type Account struct {
	Name, UID, Home string
	// Homeless says that Home is no folder, as for the user nobody.
	Homeless bool
	// Credential is nil for the bridge's own user.
	Credential *syscall.Credential
}

// Find looks a user up by name or number, and fails if the bridge cannot start processes as that user.
func Find(name string) (Account, error) {
	found, err := lookUp(name)
	if err != nil {
		return Account{}, fmt.Errorf("cannot run jobs as %q: %w", name, err)
	}
	a := Account{Name: found.Username, UID: found.Uid, Home: found.HomeDir}
	// A home that the bridge may not look at, as on NFS, is still there for its user.
	info, err := os.Stat(a.Home)
	a.Homeless = errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir()
	if a.UID == strconv.Itoa(os.Geteuid()) {
		return a, nil
	}
	if os.Geteuid() != 0 {
		return Account{}, fmt.Errorf("cannot run jobs as %q: only root can start another user's processes", name)
	}
	if a.Credential, err = credential(found); err != nil {
		return Account{}, fmt.Errorf("find the groups of %q: %w", name, err)
	}
	return a, nil
}

// lookUp asks getent, which unlike a static Go program also knows the users of a directory service.
func lookUp(name string) (*user.User, error) {
	entry, err := exec.Command("getent", "passwd", "--", name).Output()
	if errors.Is(err, exec.ErrNotFound) { // as on macOS, where Go itself asks the system
		if _, err := strconv.Atoi(name); err == nil {
			return user.LookupId(name)
		}
		return user.Lookup(name)
	}
	fields := strings.Split(string(entry), ":")
	if err != nil || len(fields) != 7 {
		return nil, errors.New("there is no such user on this machine")
	}
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, nil
}

func credential(u *user.User) (*syscall.Credential, error) {
	groups, err := exec.Command("id", "-G", "--", u.Username).Output()
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, strings.Fields(string(groups))...) {
		id, err := strconv.ParseInt(text, 10, 64) // macOS gives nobody -2
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

// Env returns the variables that say who the user is.
func (a Account) Env() map[string]string {
	return map[string]string{"HOME": a.Home, "USER": a.Name, "LOGNAME": a.Name}
}

// Workdir returns where a job starts. A relative folder is taken from the user's home, or without one from /tmp.
func (a Account) Workdir(dir string) string {
	switch {
	case filepath.IsAbs(dir):
		return dir
	case a.Homeless:
		return filepath.Join("/tmp", dir)
	}
	return filepath.Join(a.Home, dir)
}
