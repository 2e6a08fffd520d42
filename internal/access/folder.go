package access

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/crypto/bcrypt"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/textfile"
)

// AccountsFile is the name of the accounts file, both in a Folder and beside the servers' other configs.
const AccountsFile = "accounts.conf"

const maxFileBytes = 64 << 20

// Folder holds the accounts file, the servers' certificate, and NAME.env with the login of each identity.
// Changes reach the disk in Save.
type Folder struct {
	Accounts
	Dir string

	lock    *flock.Flock
	edited  []byte            // the file as it was found, unless Render gives the same
	logins  map[string]string // new passwords, by user
	removed []string
}

// Read returns the accounts of a folder that has some.
func Read(dir string) (*Accounts, error) {
	accounts, _, err := read(dir)
	return accounts, err
}

func read(dir string) (*Accounts, []byte, error) {
	path := filepath.Join(dir, AccountsFile)
	text, err := textfile.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, nil, err
	}
	accounts, err := ParseAccounts(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return accounts, text, nil
}

// Open makes the folder if need be, and keeps others from changing it until Close.
func Open(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f := &Folder{Dir: dir, lock: flock.New(filepath.Join(dir, ".lock")), logins: map[string]string{}}
	if err := f.lock.Lock(); err != nil {
		return nil, err
	}
	if err := f.load(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Folder) load() error {
	accounts, text, err := read(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		if exists(f.LoginFile("worker")) {
			// A file made from nothing would lock out everyone whom the servers know today.
			return fmt.Errorf("%s has passwords but no %s: copy the one that your servers use into it first", f.Dir, AccountsFile)
		}
		return nil
	}
	if err != nil {
		return err
	}
	f.Accounts = *accounts
	rendered, err := f.Render()
	if !bytes.Equal(rendered, text) {
		f.edited = text
	}
	return err
}

// Close lets others change the folder.
func (f *Folder) Close() { _ = f.lock.Close() }

// LoginFile is the path of the file that sets NATS_USER and NATS_PASSWORD for a user.
func (f *Folder) LoginFile(name string) string { return filepath.Join(f.Dir, name+".env") }

// Add gives an outsider an account and a password, and does the same for its federation's worker and admin
// and for sys where they have none. It returns those that are new, so none when the outsider is there already.
func (f *Folder) Add(role Role, name string, ns events.Namespace) ([]Identity, error) {
	if err := errors.Join(events.CheckIdentity(string(role), name), ns.Validate()); err != nil {
		return nil, err
	}
	before, prefix := len(f.Identities), ""
	if ns != events.DefaultNamespace {
		prefix = string(ns) + "-"
	}
	for _, who := range []Identity{
		{Role: System, Name: "sys"},
		{Role: Worker, Name: prefix + "worker", Namespace: ns},
		{Role: Admin, Name: prefix + "admin", Namespace: ns},
		{Role: role, Name: name, Namespace: ns},
	} {
		if found, ok := f.First(who.Role, who.Namespace); ok && !found.Role.isOutsider() {
			continue
		}
		if err := f.add(who); err != nil {
			return nil, err
		}
	}
	return slices.Clone(f.Identities[before:]), nil
}

func (f *Folder) add(who Identity) error {
	for _, other := range f.Identities {
		switch {
		case other.Name == who.Name && other.Role == who.Role && other.Namespace == who.Namespace:
			return nil
		case strings.EqualFold(other.Name, who.Name): // their login files would be one on some file systems
			return fmt.Errorf("the name is taken by the %s %s: every user of the servers needs its own", other.Role, other.Name)
		case other.Account() == who.Account() && other.Namespace != who.Namespace:
			return fmt.Errorf("the account %s is taken by the %s %s", who.Account(), other.Role, other.Name)
		}
	}
	if f.Foreign[who.Account()] != nil {
		return fmt.Errorf("%s has an account %s that is not Heddle's", AccountsFile, who.Account())
	}
	if exists(f.LoginFile(who.Name)) {
		return fmt.Errorf("%s is in the way: it belongs to no account, so delete it or choose another name", f.LoginFile(who.Name))
	}
	f.Identities = append(f.Identities, who)
	return f.NewPassword(who.Role, who.Name)
}

// First finds an identity with a role in a federation.
func (a *Accounts) First(role Role, ns events.Namespace) (Identity, bool) {
	for _, who := range a.Identities {
		if who.Role == role && who.Namespace == ns {
			return who, true
		}
	}
	return Identity{}, false
}

func (f *Folder) index(role Role, name string) (int, error) {
	i := slices.IndexFunc(f.Identities, func(who Identity) bool { return who.Role == role && who.Name == name })
	if i < 0 {
		return 0, fmt.Errorf("%s has no %s %q; 'heddle access list' shows who is there", filepath.Join(f.Dir, AccountsFile), role, name)
	}
	return i, nil
}

// NewPassword replaces an identity's password.
func (f *Folder) NewPassword(role Role, name string) error {
	i, err := f.index(role, name)
	if err != nil {
		return err
	}
	// 128 random bits cannot be guessed at any cost, and a higher one would slow every login.
	password := rand.Text()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	f.Identities[i].Password, f.logins[name] = string(hash), password
	return err
}

// Remove takes away an identity's account and login.
func (f *Folder) Remove(role Role, name string) error {
	i, err := f.index(role, name)
	if err != nil {
		return err
	}
	f.Identities, f.removed = slices.Delete(f.Identities, i, i+1), append(f.removed, name)
	return nil
}

// Save writes the changes. If the accounts file was edited by hand, or comes from another release, Save keeps
// a copy of it and returns that copy's path.
func (f *Folder) Save() (backup string, err error) {
	text, err := f.Render()
	if err != nil {
		return "", err
	}
	path := filepath.Join(f.Dir, AccountsFile)
	if f.edited != nil {
		backup = path + ".old"
		if err := renameio.WriteFile(backup, f.edited, 0o600); err != nil {
			return "", err
		}
	}
	for name, password := range f.logins {
		login := fmt.Appendf(nil, "NATS_USER=%s\nNATS_PASSWORD=%s\n", name, password)
		if err := renameio.WriteFile(f.LoginFile(name), login, 0o600); err != nil {
			return "", err
		}
	}
	if err := renameio.WriteFile(path, text, 0o600); err != nil {
		return "", err
	}
	for _, name := range f.removed {
		if err := os.Remove(f.LoginFile(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return backup, nil
}

// passwordLine also matches the ways in which a shell would set the variable.
var passwordLine = regexp.MustCompile(`(?:^|[\r\n])[ \t]*(?:export +)?NATS_PASSWORD *= *(?:"([^"]*)"|'([^']*)'|(\S+))`)

// Password reads a user's password from its login file.
func (f *Folder) Password(name string) (string, error) {
	text, err := textfile.ReadFile(f.LoginFile(name), maxFileBytes)
	if err != nil {
		return "", err
	}
	if match := passwordLine.FindSubmatch(text); match != nil {
		return string(bytes.Join(match[1:], nil)), nil
	}
	return "", fmt.Errorf("%s has no NATS_PASSWORD", f.LoginFile(name))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
