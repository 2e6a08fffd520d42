package events_test

import (
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

func TestANamespaceRenamesSubjectsAndStreams(t *testing.T) {
	lab := events.Namespace("my-lab")
	for got, want := range map[string]string{
		lab.LogStream(): "MY-LAB_LOG", lab.DecisionStream(): "MY-LAB_DECISIONS", lab.InFilter(): "my-lab.in.>", lab.SysFilter(): "my-lab.sys.>",
		lab.Heartbeat("east"): "my-lab.heartbeat.east", lab.InApp("ml"): "my-lab.in.app.ml", lab.InSubcluster("*"): "my-lab.in.subcluster.*",
		lab.InAdmin("ops"): "my-lab.in.admin.ops", lab.SysClaim(): "my-lab.sys.claim", lab.OutRequest("east"): "my-lab.out.request.east",
		lab.QueryDesired("east"): "my-lab.query.desired.east", lab.QueryFilter(): "my-lab.query.>",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if err := lab.Check(structured(lab.InApp("ml"), submitted, smallApp)); err != nil || lab.Validate() != nil {
		t.Errorf("%v, %v", err, lab.Validate())
	}
	for _, bad := range []string{"", "a.b", "a b", "*", "Lab", strings.Repeat("x", 65)} {
		if events.Namespace(bad).Validate() == nil {
			t.Errorf("namespace %q is accepted", bad)
		}
	}
}

func TestParseQuery(t *testing.T) {
	for subject, want := range map[string]string{
		ns.QueryStatus(): "status/", ns.QueryConfig(): "config/", ns.QueryAllApps(): "apps/", ns.QueryApps("ml"): "apps/ml",
		ns.QueryDryRun("ml"): "dryrun/ml", ns.QueryOutputs("ml"): "outputs/ml", ns.QueryDesired("east"): "desired/east",
		"heddle.query.apps.": "/", "heddle.query.apps.a.b": "/", "heddle.query.status.ml": "/", "heddle.query.desired": "/",
		"heddle.query.desired.*": "/", "heddle.query.other": "/", "other.query.status": "/", "status": "/",
	} {
		if name, identity, ok := ns.ParseQuery(subject); string(name)+"/"+identity != want || ok != (want != "/") {
			t.Errorf("%s gave %q, %q, %t", subject, name, identity, ok)
		}
	}
}
