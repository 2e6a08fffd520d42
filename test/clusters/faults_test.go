//go:build clusters

package clusters

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/test/local"
	"github.com/heddle-io/heddle/test/local/localtest"
)

var (
	faultJobs = flag.Int("jobs", 90, "how many jobs TestFaults runs")
	faultSeed = flag.Uint64("seed", 1, "the seed of TestFaults' choice of victims")
)

// TestFaults runs jobs across two Kubernetes clusters and one Slurm cluster, while bridges and workers are killed and
// bridges lose their state. Then it restores Heddle from a backup.
func TestFaults(t *testing.T) {
	f := startFederation(t)
	localtest.Worker(t, f.Deployment)
	var bridges []*bridgeProcess
	for range 2 {
		k := startKubernetes(t)
		k.addNode(t, "n1")
		bridges = append(bridges, f.kubernetes(k, k.addNamespace(t)))
	}
	bridges = append(bridges, f.slurm(startSlurm(t, slurmSpec{nodes: []string{""}})))

	runUnderKills(t, f, bridges)
	restoreFromBackup(t, f, bridges)
	// Nothing since has run one of the first jobs again.
	for i := range *faultJobs {
		f.wantEnd(numbered(i))
	}
}

// numbered gives a job's name, its end and its number of runs. Every fifth fails.
func numbered(i int) (app, end string, runs int) {
	if i%5 == 0 {
		return fmt.Sprint("job-", i), "failed 7", 1
	}
	return fmt.Sprint("job-", i), "succeeded", 1
}

func runUnderKills(t *testing.T, f *federation, bridges []*bridgeProcess) {
	jobs := make([]api.AppSubmitted, *faultJobs)
	for i := range jobs {
		app, end, _ := numbered(i)
		jobs[i] = f.job(app, fmt.Sprintf("sleep %d; test %q = succeeded || exit 7", i%3, end))
		jobs[i].Set, jobs[i].Resource = "all", api.MustParseResource("memory=64Mi,vcores=1")
	}
	_, err := f.ml.SubmitAll(t.Context(), jobs)
	must(t, err)

	victims := []*local.Process{&f.Workers[0].Process, &f.Workers[1].Process}
	for _, b := range bridges {
		victims = append(victims, b.Process)
	}
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	begun := func() int {
		marks, err := os.ReadDir(f.marks)
		must(t, err)
		return len(marks)
	}
	// Kills follow the jobs' progress and not the clock, so that a slow machine has as many, and gets through them.
	kills, wiped := 0, 0
	for next := 1; next < len(jobs); next = begun() + 1 + random.IntN(8) {
		await(t, "more jobs to begin", func() error { return is(begun() >= next, true) })
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		if next > (wiped+1)*len(jobs)/5 && wiped < len(bridges) {
			bridges[wiped].Kill()
			must(t, errors.Join(os.RemoveAll(bridges[wiped].state), bridges[wiped].Start()))
			wiped++
		}
		victim := victims[random.IntN(len(victims))]
		victim.Kill()
		must(t, victim.Start())
		kills++
	}

	ran := map[string]int{}
	for i := range jobs {
		ran[f.wantEnd(numbered(i)).Subcluster]++
	}
	t.Logf("seed %d: %d kills, %d states lost, jobs by subcluster %v", *faultSeed, kills, wiped, ran)
	must(t, errors.Join(is(len(ran), len(bridges)), is(wiped > 0, true)))
}

// restoreFromBackup takes a backup while a job runs on each subcluster. Before the restore those end, as do jobs that
// were waiting, and others begin, of which the restored Heddle knows nothing.
func restoreFromBackup(t *testing.T, f *federation, bridges []*bridgeProcess) {
	runOnEach := func(prefix, script string) {
		for _, home := range bridges {
			job := f.job(prefix+home.subcluster, script)
			for _, other := range bridges {
				if other != home {
					job.Blacklist = append(job.Blacklist, other.subcluster)
				}
			}
			f.submit(job)
			f.awaitRunning(job.App)
		}
	}
	store, backup := filepath.Join(f.Dir, f.NATS[0].Name), filepath.Join(t.TempDir(), "backup")
	whileDown := func(do func() error) {
		for _, w := range f.Workers {
			must(t, w.Stop())
		}
		must(t, errors.Join(f.NATS[0].Stop(), do(), f.NATS[0].Start()))
		for _, w := range f.Workers {
			must(t, w.Start())
		}
		_, err := f.Leader(t.Context())
		must(t, err)
	}

	runOnEach("old-", atGate+"exit 7")
	mark := func(state api.SubclusterState) {
		for _, b := range bridges {
			marked, err := f.heddle.Namespace.EncodeInput(events.Envelope{}, &api.SubclusterMarked{Subcluster: b.subcluster, State: state})
			must(t, err)
			_, _, err = f.heddle.Decide(t.Context(), marked)
			must(t, err)
		}
	}
	waiting := []string{"waiting-1", "waiting-2", "waiting-3", "waiting-4"}
	wantWaitingDone := func() {
		mark(api.SubclusterActive)
		for _, app := range waiting {
			f.wantEnd(app, "succeeded", 1)
		}
	}
	mark(api.SubclusterDraining)
	for _, app := range waiting {
		f.submit(f.job(app, "true"))
	}
	whileDown(func() error { return os.CopyFS(backup, os.DirFS(store)) })
	f.openGate()
	wantWaitingDone()
	for _, b := range bridges {
		f.wantEnd("old-"+b.subcluster, "failed 7", 1)
	}
	runOnEach("ghost-", `echo $$ >"$0/$HEDDLE_APP.pid"; exec sleep 3600`)
	for _, w := range f.Workers {
		w.Args = append(w.Args, "--restored")
	}
	whileDown(func() error { return errors.Join(os.RemoveAll(store), os.CopyFS(store, os.DirFS(backup))) })

	wantWaitingDone()
	for _, b := range bridges {
		f.wantEnd("old-"+b.subcluster, "failed 7", 1)
		await(t, "the ghost to be stopped", func() error {
			_, err := os.Stat("/proc/" + f.runs("ghost-" + b.subcluster + ".pid")[0])
			return is(errors.Is(err, os.ErrNotExist), true)
		})
		f.awaitSubcluster(b, "all its room", func(s api.SubclusterStatus) bool { return s.Apps == 0 && reflect.DeepEqual(s.Free, s.Capacity) })
	}
	runOnEach("new-", "exec sleep 3600")
}
