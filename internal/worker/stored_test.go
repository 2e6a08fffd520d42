package worker_test

import (
	"archive/zip"
	"flag"
	"os"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd"
	"github.com/heddle-io/heddle/internal/worker"
)

var rewriteStored = flag.Bool("rewrite-stored", false, "write "+storedData+" anew; only right while its format is unreleased")

// storedData is a data folder as a worker of format 1 left it: streams, a snapshot and a tail. Every later
// release has to go on from it. A new format gets a file of its own beside it.
const storedData = "testdata/format-1.zip"

func TestDataOfFormat1StillOpens(t *testing.T) {
	t.Parallel()
	if *rewriteStored {
		t.Run("rewrite", writeStoredData)
	}
	archive := must(zip.OpenReader(storedData))
	defer archive.Close()
	dir := t.TempDir()
	if err := os.CopyFS(dir, archive); err != nil {
		t.Fatal(err)
	}
	server := must(natsd.Start(natsd.Options{DataDir: dir, LazySync: true}))
	t.Cleanup(server.Close)
	f := join(t, server.URL(), events.DefaultNamespace)
	f.apps = 12

	w := f.lead(worker.Options{})
	f.awaitMetric(w, `heddle_snapshots_total{result="corrupt"} 0`)
	if snapshots := must(f.journal.Snapshots(f.ctx)); len(snapshots) == 0 {
		t.Error("there is no snapshot")
	}
	status := f.status()
	if status.Placed != 4 || status.Held != 7 || status.ConfigVersion != 1 || f.subcluster("west").State != events.SubclusterBlacklisted {
		t.Fatalf("the state is %+v", status.Status)
	}
	page := ask[events.AppsPage](f, f.ns.QueryApps(tenant), events.AppsQuery{App: "app-2"})
	if len(page.Apps) != 1 || page.Apps[0].Running != 1 {
		t.Errorf("app-2 is %+v", page.Apps)
	}

	f.send(submission("app-1")) // a repeat
	f.send(&events.SubclusterMarked{Subcluster: "west", State: events.SubclusterActive})
	f.eventually("the held ones are placed", func() bool {
		f.beat("east", events.NodeBeat{Node: "east-1", Capacity: cores(4)})
		f.beat("west", events.NodeBeat{Node: "west-1", Capacity: cores(100)})
		return f.status().Held == 0
	})
	f.checkPlacedOnce()
}

func writeStoredData(t *testing.T) {
	dir := t.TempDir()
	server := must(natsd.Start(natsd.Options{DataDir: dir}))
	t.Cleanup(server.Close)
	f := join(t, server.URL(), events.DefaultNamespace)
	report := func(app string) events.Report {
		return events.Report{Subcluster: "east", Tenant: tenant, App: app, Attempt: 1}
	}

	// Nothing may be trimmed, however late the data is opened.
	w := f.lead(worker.Options{Name: "first", SnapshotEvery: 1, Config: lasting("history: 25000d")})
	f.addSubcluster("east", 4)
	f.addSubcluster("west", 100)
	f.send(&events.SubclusterMarked{Subcluster: "west", State: events.SubclusterBlacklisted, Reason: "maintenance"})
	f.submitMany(8)
	f.publish(events.Message{Subject: f.ns.InApp(tenant), Data: []byte("not an event")})
	f.awaitSnapshot(f.send(&events.ContainersGranted{Report: report("app-2"), Containers: []events.Container{{Container: "c1", Node: "east-1"}}}))
	f.check(w.Close())

	w = f.lead(worker.Options{Name: "second"})
	f.submitMany(4)
	f.await(w, f.send(&events.AppFinished{Report: report("app-1")}))
	f.check(w.Close())
	server.Close()

	f.check(os.MkdirAll("testdata", 0o755))
	file := must(os.Create(storedData))
	archive := zip.NewWriter(file)
	f.check(archive.AddFS(os.DirFS(dir)))
	f.check(archive.Close())
	f.check(file.Close())
}
