// Package bridgecmd is `heddle bridge`: a command for each backend, and the flags and rules that they share.
package bridgecmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

// Commands are the subcommands of `heddle bridge`.
type Commands struct {
	Local      localCommand      `cmd:"" help:"Run jobs as processes on this machine."`
	Kubernetes kubernetesCommand `cmd:"" help:"Run jobs on a Kubernetes cluster."`
	Slurm      slurmCommand      `cmd:"" help:"Run jobs on a Slurm cluster."`
	YARN       yarnCommand       `cmd:"" name:"yarn" help:"Join a YARN ResourceManager to the federation over its REST API."`
}

// Identity is the flags of every bridge.
type Identity struct {
	Subcluster string `required:"" placeholder:"NAME" help:"The cluster's name in the federation."`
	State      string `type:"path" placeholder:"DIR" help:"Where to keep what was started (default: ~/.local/state/heddle)."`
}

// run bridges the subcluster until it is interrupted.
func (i Identity) run(s *session.Session, heddle *client.Client, backend bridge.Backend, options bridge.Options) error {
	options.Subcluster, options.Logger = i.Subcluster, s.Logger()
	options.StateDir = cmp.Or(i.State, defaultState(filepath.Join(string(heddle.Namespace), i.Subcluster), os.Getenv("HOME"), accountHome()))
	if options.StateDir == "" {
		return errors.New("there is no home folder to keep the bridge's state in: give --state")
	}
	return bridge.Run(s.Context(), heddle, backend, options)
}

// defaultState is in the first home that has the subcluster's folder, or else in the first that is known. So a
// bridge that began in its account's home finds its ledger, whatever $HOME is now.
func defaultState(folder string, homes ...string) (dir string) {
	for _, home := range homes {
		if !filepath.IsAbs(home) {
			continue
		}
		state := filepath.Join(home, ".local", "state", "heddle")
		if _, err := os.Stat(filepath.Join(state, folder)); err == nil {
			return state
		}
		dir = cmp.Or(dir, state)
	}
	return dir
}

func accountHome() string {
	self, err := user.Current()
	if err != nil {
		return ""
	}
	return self.HomeDir
}

// Flags are the flags of the bridges that run tenants' commands.
type Flags struct {
	Identity
	AllowAnonymous bool          `help:"Start even on a NATS server without logins, where whoever can reach it can run commands here."`
	Poll           time.Duration `default:"1s" help:"Time between heartbeats. Keep it well under node_timeout."`
	StartDeadline  time.Duration `default:"5m" help:"How long a container may be pending before it is tried elsewhere."`
	Keep           time.Duration `default:"24h" help:"How long an ended container and its output are kept."`
}

// run bridges until it is interrupted. The backend is told whether the NATS server has no logins.
func (f *Flags) run(s *session.Session, newBackend func(anonymous bool) (bridge.Backend, error)) error {
	if f.Poll <= 0 || f.StartDeadline <= 0 || f.Keep <= 0 {
		return errors.New("--poll, --start-deadline and --keep must be more than zero")
	}
	heddle, err := s.Connect()
	if err != nil {
		return err
	}
	anonymous := !heddle.Conn.AuthRequired()
	if anonymous && !f.AllowAnonymous {
		return fmt.Errorf("the NATS server at %s needs no login, so whoever can reach it could run commands here as any tenant: "+
			"give the server logins (see `heddle access`), or accept that with --allow-anonymous", client.Redact(heddle.Conn.ConnectedUrl()))
	}
	backend, err := newBackend(anonymous)
	if err != nil {
		return err
	}
	return f.Identity.run(s, heddle, backend, bridge.Options{Poll: f.Poll, StartDeadline: f.StartDeadline, Keep: f.Keep})
}

// tenantMap reads the values of a flag, such as "--run-as", that are written TENANT=VALUE.
func tenantMap(flag string, pairs []string) (bridge.Tenants, error) {
	tenants := bridge.Tenants{}
	for _, pair := range pairs {
		tenant, value, _ := strings.Cut(pair, "=")
		if tenant == "" || value == "" {
			return nil, fmt.Errorf("%s %q: write TENANT=NAME, or '*=NAME' for every tenant", flag, pair)
		}
		if err := events.CheckIdentity("tenant", tenant); err != nil && tenant != "*" {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		if earlier, ok := tenants[tenant]; ok && earlier != value {
			return nil, fmt.Errorf("%s gives the tenant %s both %q and %q", flag, tenant, earlier, value)
		}
		tenants[tenant] = value
	}
	return tenants, nil
}

type runAsFlag struct {
	RunAs []string `sep:"none" placeholder:"TENANT=USER" help:"The user that a tenant's jobs run as; * is every other tenant. May be repeated. Without logins on NATS, the default is your own user."`
}

// users reads --run-as. Without it, jobs run as the bridge's own user only where that is not root, and where
// tenants have no logins that would tell them apart.
func (f runAsFlag) users(anonymous bool) (bridge.Tenants, error) {
	switch {
	case len(f.RunAs) > 0:
		return tenantMap("--run-as", f.RunAs)
	case os.Geteuid() == 0:
		return nil, errors.New("jobs do not run as root unless you say so: name their user, as in --run-as '*=nobody'")
	case !anonymous:
		return nil, errors.New("say which user each tenant's jobs run as, with --run-as TENANT=USER; jobs of the bridge's own user could read its credentials")
	}
	self, err := user.Current()
	if err != nil {
		return nil, fmt.Errorf("find the bridge's own user (or give --run-as): %w", err)
	}
	return bridge.Tenants{"*": self.Username}, nil
}
