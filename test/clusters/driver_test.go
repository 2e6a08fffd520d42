//go:build clusters

package clusters

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
)

// driver calls a backend as a bridge would, for the tests that need no federation.
type driver struct {
	bridge.Backend
	t      *testing.T
	owner  string
	dir    string
	traits bridge.Traits
	count  int
	// settings, if set, is every payload's "kubernetes" key.
	settings api.RawJSON
}

func drive(t *testing.T, backend bridge.Backend) *driver {
	d := &driver{t: t, owner: "heddle-" + unique(), dir: t.TempDir()}
	d.open(backend)
	return d
}

func (d *driver) open(backend bridge.Backend) {
	var err error
	d.Backend = backend
	d.traits, err = backend.Open(d.t.Context(), bridge.Session{Owner: d.owner, Dir: d.dir, Changed: func(bridge.Status) {}, Logger: slog.New(slog.DiscardHandler)})
	must(d.t, err)
}

// checkRemapping restarts with a backend that maps the tenant elsewhere, while it has a container.
func (d *driver) checkRemapping(remapped bridge.Backend, stopped bridge.State) {
	c := d.start(bridge.Container{}, shell("echo begun; exec sleep 3600"))
	await(d.t, "output", func() error { return is(d.logs(c), "begun\n") })
	d.open(remapped)
	d.await(c, bridge.Running, "")
	listed, err := d.List(d.t.Context())
	must(d.t, errors.Join(err, is(len(listed), 1), is(d.logs(c), "begun\n"), d.Stop(d.t.Context(), c)))
	d.await(c, stopped, "")
}

func unique() string { return strings.ToLower(rand.Text()[:8]) }

func shell(script string) api.Payload { return api.Payload{Command: []string{"sh", "-c", script}} }

var forEver = shell("exec sleep 3600")

// fill gives a container a name and a payload, and if it has none a tenant and a size.
func (d *driver) fill(c bridge.Container, payload api.Payload) bridge.Container {
	d.count++
	c.Name, c.Tenant, c.Attempt = fmt.Sprint(d.owner, "-", d.count), cmp.Or(c.Tenant, tenant), 1
	if c.Resources.MilliCores == 0 {
		c.Resources.MilliCores, c.Resources.MemoryMiB = 1000, 64
	}
	if d.settings != nil {
		payload.Kubernetes = d.settings
	}
	var err error
	c.Payload, err = payload.Encode()
	must(d.t, err)
	return c
}

func (d *driver) start(c bridge.Container, payload api.Payload) bridge.Container {
	d.t.Helper()
	c = d.fill(c, payload)
	_, err := d.Start(d.t.Context(), c)
	must(d.t, err)
	return c
}

func (d *driver) wantRefusal(c bridge.Container, words string) {
	d.t.Helper()
	_, err := d.Start(d.t.Context(), c)
	if refusal, ok := errors.AsType[*bridge.Refusal](err); !ok || !strings.Contains(refusal.Reason, words) {
		d.t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

// await lists, as a bridge does meanwhile, until a container is in the state with those words in its message.
func (d *driver) await(c bridge.Container, state bridge.State, words string) (status bridge.Status) {
	d.t.Helper()
	await(d.t, fmt.Sprintf("%s to be %q", c.Name, state), func() (err error) {
		if _, err := d.List(d.t.Context()); err != nil {
			return err
		}
		if status, err = d.Find(d.t.Context(), c); err != nil || status.State == state && strings.Contains(status.Message, words) {
			return err
		}
		return fmt.Errorf("it is %+v", status)
	})
	return status
}

// run returns a container's end and its output.
func (d *driver) run(c bridge.Container, payload api.Payload) (bridge.Status, string) {
	d.t.Helper()
	c = d.start(c, payload)
	return d.await(c, bridge.Exited, ""), d.logs(c)
}

func (d *driver) logs(c bridge.Container) string {
	d.t.Helper()
	data, err := d.Logs(d.t.Context(), c, 0, 1<<20)
	must(d.t, err)
	return string(data)
}

func (d *driver) wantNode(c bridge.Container, want string) {
	d.t.Helper()
	if status, _ := d.run(c, shell("true")); status.Node != want {
		d.t.Errorf("%+v ran on %s, want %s", c, status.Node, want)
	}
}

// awaitNodes waits until the nodes are as described, each as "NAME STATE label=L rack=R CAPACITY others=OTHERS" with
// sizes as millicores/MiB/GPUs. Of all the nodes, it compares those whose names have the prefix.
func (d *driver) awaitNodes(prefix string, want ...string) {
	d.t.Helper()
	size := func(r bridge.Resources) string {
		return fmt.Sprintf("%d/%d/%d", r.MilliCores, r.MemoryMiB, r.Custom[bridge.GPU])
	}
	await(d.t, "the nodes", func() error {
		nodes, err := d.Nodes(d.t.Context())
		var got []string
		for _, n := range nodes {
			if strings.HasPrefix(n.Name, prefix) {
				got = append(got, fmt.Sprintf("%s %s label=%s rack=%s %s others=%s", n.Name, cmp.Or(n.State, "running"), n.Label, n.Rack, size(n.Capacity), size(n.Others)))
			}
		}
		slices.Sort(got)
		return errors.Join(err, is("\n"+strings.Join(got, "\n"), "\n"+strings.Join(want, "\n")))
	})
}

// checkTextStaysText passes on what a shell, sbatch or a kubelet would each read as something else.
func (d *driver) checkTextStaysText(c bridge.Container) {
	const text = "'\"; $(HEDDLE_TENANT) $$ `id` $HOME %j \ré\n#SBATCH --partition=none\n"
	c.App = "a/../$(HEDDLE_TENANT) 'b' %j"
	_, got := d.run(c, api.Payload{
		Command: []string{"sh", "-c", `printf '%s|' "$1" "$2" "$SBATCH_PARTITION" "$HEDDLE_APP" "$PWD"`, "sh", text, ""},
		Env:     map[string]string{"SBATCH_PARTITION": text},
		Workdir: "/tmp",
	})
	if want := text + "||" + text + "|" + c.App + "|/tmp|"; got != want {
		d.t.Errorf("got  %q\nwant %q", got, want)
	}
}

// checkLeftAlone does all that a bridge might to a container whose name somebody else has taken.
func (d *driver) checkLeftAlone(c bridge.Container) {
	d.t.Helper()
	listed, err := d.List(d.t.Context())
	must(d.t, errors.Join(err, is(len(listed), 0)))
	found, err := d.Find(d.t.Context(), c)
	must(d.t, errors.Join(err, is(found.State, bridge.Absent)))
	must(d.t, errors.Join(d.Stop(d.t.Context(), c), d.Remove(d.t.Context(), c)))
}
