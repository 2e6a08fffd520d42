// Package accesscmd is `heddle access`: who may use the NATS servers.
package accesscmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/access"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

// Commands are the commands under `heddle access`.
type Commands struct {
	Add    addCommand    `cmd:"" help:"Give a tenant, subcluster, operator or auditor a login."`
	Remove removeCommand `cmd:"" help:"Take a login away."`
	List   listCommand   `cmd:"" help:"List who has a login."`
}

type folderFlag struct {
	Dir string `default:"secrets" env:"HEDDLE_SECRETS" placeholder:"FOLDER" help:"The folder of secrets (default: secrets)."`
}

type addCommand struct {
	Role        access.Role `arg:"" enum:"tenant,subcluster,operator,auditor,worker,admin,sys" help:"tenant, subcluster, operator or auditor; with --new-password also worker, admin or sys."`
	Name        string      `arg:"" help:"Its name, which is also its user name."`
	folderFlag  `embed:""`
	Host        []string `placeholder:"NAME" help:"The servers' names or addresses, for the certificate of a folder that has none."`
	NewPassword bool     `help:"Replace the password of one who has a login already."`
}

func (*addCommand) Help() string {
	return `It writes NAME.env, with the login, and accounts.conf, for the servers. A new folder also gets the
servers' certificate and the logins of worker, admin and sys. Given --nats, it makes a tenant's or subcluster's
consumer at once; otherwise the leading worker does when it first hears from them.

Examples:

  heddle access add operator alice --host n1.internal,n2.internal,n3.internal
  heddle access add tenant ads
  heddle access add subcluster north --new-password`
}

// change is what add and remove print as JSON.
type change struct {
	Role     access.Role `json:"role"`
	Name     string      `json:"name"`
	Login    string      `json:"login,omitempty"`
	Accounts string      `json:"accounts"`
	Consumer string      `json:"consumer,omitempty"` // once it is known to exist
}

func (c *addCommand) Run(s *session.Session) error {
	folder, err := access.Open(c.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	who := access.Identity{Role: c.Role, Name: c.Name, Namespace: events.Namespace(s.Namespace)}
	isNew := len(folder.Identities) == 0
	var added []access.Identity
	switch {
	case c.NewPassword:
		err = folder.NewPassword(c.Role, c.Name)
	case c.Role.Purpose() == "":
		err = fmt.Errorf("the %s login comes with the first tenant, subcluster, operator or auditor; --new-password replaces its password", c.Role)
	default:
		added, err = folder.Add(c.Role, c.Name, who.Namespace)
	}
	if err != nil {
		return err
	}
	// Servers whose accounts file was copied here have a certificate of their own.
	certified := false
	if isNew || c.Host != nil {
		if certified, err = access.EnsureCertificates(c.Dir, c.Host); err != nil {
			return err
		}
	}
	if err := save(s, folder); err != nil {
		return err
	}
	result := change{Role: c.Role, Name: c.Name, Login: folder.LoginFile(c.Name), Accounts: filepath.Join(c.Dir, access.AccountsFile)}
	if hasConsumer(who) && s.NamesServer() && !c.NewPassword {
		err := asAdmin(s, folder, who.Namespace, func(ctx context.Context, js jetstream.JetStream) error {
			_, err := access.EnsureConsumer(ctx, js, who.Namespace, who.Role, who.Name, math.MaxUint64)
			return err
		})
		switch {
		case err == nil:
			result.Consumer = access.ConsumerName(who.Role, who.Name)
		case errors.Is(err, access.ErrOldRequests):
			s.Warnf("no consumer was made: %v", err)
		default:
			s.Warnf("the consumer was not made now (%v); the leading worker makes it when it first hears from %s", err, c.Name)
		}
	}
	if s.JSON {
		return s.PrintJSON(result)
	}

	if certified {
		s.Printf("Made a certificate for %s. Servers need %s, %s and %s; clients need %[4]s.\n",
			strings.Join(append(slices.Clone(c.Host), "loopback"), ", "), access.CertFile, access.KeyFile, access.CAFile)
	}
	for _, who := range added {
		s.Printf("Added %s %s, whose login is in %s.\n", who.Role, who.Name, folder.LoginFile(who.Name))
	}
	if c.NewPassword {
		s.Printf("The new password of %s %s is in %s.\n", c.Role, c.Name, result.Login)
	} else if len(added) == 0 {
		s.Printf("The %s %s has a login already, and keeps its password.\n", c.Role, c.Name)
	}
	if result.Consumer != "" {
		s.Printf("Its consumer %s is ready.\n", result.Consumer)
	}
	s.Printf(nextStep, result.Accounts)
	return nil
}

// nats-server 2.15 connects a new account's imports only on the second reload.
const nextStep = "Next: copy %s over accounts.conf on each server, and send a running nats-server SIGHUP twice, a second apart.\n"

func save(s *session.Session, folder *access.Folder) error {
	backup, err := folder.Save()
	if backup != "" {
		s.Warnf("the accounts file was edited by hand or comes from another release. Its passwords, limits and other accounts "+
			"are kept, and Heddle's permissions, imports and exports are now this release's; the file as it was is %s", backup)
	}
	warnOfSharedPasswords(s, &folder.Accounts)
	return err
}

func warnOfSharedPasswords(s *session.Session, accounts *access.Accounts) {
	for _, who := range accounts.Sorted() {
		if others := accounts.SharingPassword(who); others != nil {
			s.Warnf("%s has the same password as %s: run 'heddle access add %s %[1]s --new-password'", who.Name, strings.Join(others, ", "), who.Role)
		}
	}
}

func hasConsumer(who access.Identity) bool {
	return who.Role == access.Tenant || who.Role == access.Subcluster
}

// asAdmin uses the servers that the flags name, with the folder's login for a federation's admin.
func asAdmin(s *session.Session, folder *access.Folder, ns events.Namespace, use func(context.Context, jetstream.JetStream) error) error {
	admin, ok := folder.First(access.Admin, ns)
	if !ok {
		return errors.New("the folder has no admin")
	}
	password, err := folder.Password(admin.Name)
	if err != nil {
		return err
	}
	options := s.Options
	options.User, options.Password, options.Namespace = admin.Name, password, string(ns)
	ca := filepath.Join(folder.Dir, access.CAFile)
	if _, err := os.Stat(ca); err == nil && options.CA == "" && strings.HasPrefix(options.URL, "tls://") {
		options.CA = ca
	}
	c, err := client.Connect(options, "heddle access")
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := s.WithTimeout()
	defer cancel()
	return use(ctx, c.JetStream)
}

type removeCommand struct {
	Role       access.Role `arg:"" enum:"tenant,subcluster,operator,auditor" help:"tenant, subcluster, operator or auditor."`
	Name       string      `arg:"" help:"Its name."`
	folderFlag `embed:""`
}

func (*removeCommand) Help() string {
	return `Its applications, its place in the federation, its record and its consumer stay, so one who is added again
goes on where it left off.

Example:

  heddle access remove tenant ads`
}

func (c *removeCommand) Run(s *session.Session) error {
	if _, err := c.read(); err != nil {
		return err
	}
	folder, err := access.Open(c.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Remove(c.Role, c.Name); err != nil {
		return err
	}
	if err := save(s, folder); err != nil {
		return err
	}
	result := change{Role: c.Role, Name: c.Name, Accounts: filepath.Join(c.Dir, access.AccountsFile)}
	if s.JSON {
		return s.PrintJSON(result)
	}
	s.Printf("Removed %s %s. Its password works until the servers have the new file.\n", c.Role, c.Name)
	s.Printf(nextStep, result.Accounts)
	return nil
}

func (f folderFlag) read() (*access.Accounts, error) {
	accounts, err := access.Read(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s: name the folder with --dir, or begin with 'heddle access add'", f.Dir, access.AccountsFile)
	}
	return accounts, err
}

type listCommand struct {
	folderFlag `embed:""`
}

func (*listCommand) Help() string {
	return `It reads the folder's accounts file, not the servers, and warns of a password that two users share.

Example:

  heddle access list --dir secrets`
}

func (c *listCommand) Run(s *session.Session) error {
	accounts, err := c.read()
	if err != nil {
		return err
	}
	warnOfSharedPasswords(s, accounts)
	if s.JSON {
		return s.PrintJSON(accounts.Sorted())
	}
	table := s.Table("ROLE", "NAME", "NAMESPACE", "CONSUMER")
	for _, who := range accounts.Sorted() {
		consumer := ""
		if hasConsumer(who) {
			consumer = access.ConsumerName(who.Role, who.Name)
		}
		table.Row(who.Role, who.Name, who.Namespace, consumer)
	}
	return table.Flush()
}
