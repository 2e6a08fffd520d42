package slurm

import (
	"cmp"
	"path/filepath"
	"sync/atomic"

	"github.com/heddle-io/heddle/bridge/internal/account"
	"github.com/heddle-io/heddle/bridge/internal/mapping"
)

// user is one that jobs run as.
type user struct {
	account.Account
	output   string      // the folder of jobs' output
	prepared atomic.Bool // that folder is known to be usable
}

func (u *user) outputFile(container string) string { return filepath.Join(u.output, container+".out") }

func (b *Backend) addUser(name string) error {
	if b.users[name] != nil {
		return nil
	}
	found, err := account.Find(name)
	if err != nil {
		return err
	}
	u := &user{Account: found, output: filepath.Join(found.Home, ".heddle", "output")}
	if b.options.OutputDir != "" || found.Homeless {
		u.output = filepath.Join(cmp.Or(b.options.OutputDir, "/tmp"), "heddle-output-"+found.UID)
	}
	b.users[name] = u
	return nil
}

// addFormerUsers adds those of earlier runs, who may still have jobs.
func (b *Backend) addFormerUsers() (err error) {
	b.mapped, err = mapping.Extend(b.session.Dir, b.options.Users)
	for _, name := range b.mapped.All() {
		if err := b.addUser(name); err != nil {
			b.session.Logger.Warn("the jobs of a user that a tenant once had are no longer followed", "error", err)
		}
	}
	return err
}

// usersOf returns those who may have a tenant's jobs, or for "" any of the bridge's jobs.
func (b *Backend) usersOf(tenant string) (users []*user) {
	for _, name := range b.mapped.Of(tenant) {
		if u := b.users[name]; u != nil {
			users = append(users, u)
		}
	}
	return users
}

func (b *Backend) uidsOf(tenant string) (uids []string) {
	for _, u := range b.usersOf(tenant) {
		uids = append(uids, u.UID)
	}
	return uids
}
