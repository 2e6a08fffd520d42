package bridge_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
	"github.com/heddle-io/heddle/internal/yarn/rm/rmtest"
)

var applicationID = regexp.MustCompile(`application_\w+`)

// callOf names a request as in "GET /apps/ID".
func callOf(r *http.Request) string {
	return r.Method + " " + applicationID.ReplaceAllString(strings.TrimPrefix(r.URL.Path, "/ws/v1/cluster"), "ID")
}

// crashAt crashes the bridge the first time that it reaches a point: "before CALL", "after CALL", when
// the ResourceManager has acted but not yet answered, or "log MESSAGE". The result restarts it, if it has
// crashed since last asked, and reports whether it ever has.
func (r *rig) crashAt(point string, loseLedger bool) (revive func() bool) {
	var reached atomic.Bool
	crashes := func(here string) bool {
		hit := here == point && reached.CompareAndSwap(false, true)
		if hit {
			r.crash()
		}
		return hit
	}
	r.rm.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if crashes("before " + callOf(request)) {
			panic(http.ErrAbortHandler)
		}
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, request)
		if crashes("after " + callOf(request)) {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes())
	})
	r.mu.Lock()
	r.onLog = func(line string) {
		_, message, _ := strings.Cut(line, "msg=")
		crashes("log " + strings.Fields(message)[0])
	}
	r.mu.Unlock()

	revived := false
	return func() bool {
		if reached.Load() && !revived {
			revived = true
			r.stop()
			if loseLedger {
				r.must(os.RemoveAll(r.stateDir))
			}
			r.start()
		}
		return revived
	}
}

func TestACrashAtAnyPointSubmitsOnce(t *testing.T) {
	points := []string{"log submitted", "log granted", "log ended"}
	for _, call := range []string{"GET /apps", "POST /apps/new-application", "POST /apps", "GET /apps/ID", "GET /apps/ID/appattempts"} {
		points = append(points, "before "+call, "after "+call)
	}
	for name, loseLedger := range map[string]bool{"with its ledger": false, "without it": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start()
			for i, app := range points {
				revive := r.crashAt(app, loseLedger)
				r.submit(app)
				natstest.Eventually(t, app+" reaches YARN", func() bool { revive(); return r.rm.App("ml/"+app).ID != "" })
				r.rm.Run("ml/" + app)
				r.await(app, "running", func(s *events.AppStatus) bool { revive(); return running(s) })
				r.rm.End("ml/"+app, "FINISHED", "SUCCEEDED", "")
				r.await(app, "finished after a crash", func(s *events.AppStatus) bool { return revive() && finished(s) })
				r.settle(points[:i+1]...)
				r.wantReports(app, "granted", "ended", "SUCCEEDED")
			}
		})
	}
}

func TestACrashAroundAKill(t *testing.T) {
	r := newRig(t)
	r.start()
	points := []string{"before PUT /apps/ID/state", "after PUT /apps/ID/state"}
	for _, app := range points {
		r.launch(app)
		revive := r.crashAt(app, false)
		r.send(&events.AppCancelled{Tenant: "ml", App: app})
		natstest.Eventually(t, "the bridge crashes", revive)
		r.awaitState(app, "KILLED")
	}
	r.settle(points...)
}

// Once refused, an application may run elsewhere, even if the ResourceManager would now take it.
func TestARefusalOutlastsACrash(t *testing.T) {
	r := newRig(t)
	r.start()
	revive := r.crashAt("log refused", false)
	r.rm.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if callOf(request) == "POST /apps" && !r.logged("msg=refused") {
			rmtest.Fail(w, http.StatusBadRequest, "BadRequestException", "the queue is stopped")
			return
		}
		next.ServeHTTP(w, request)
	})
	r.submit("job")
	natstest.Eventually(t, "the bridge crashes", revive)
	r.await("job", "held", func(s *events.AppStatus) bool { return s.State == events.StateHeld })
	r.settle()
	r.wantReports("job", "the queue is stopped")
}

func TestWhatHappenedWhileTheBridgeWasAway(t *testing.T) {
	for name, loseLedger := range map[string]bool{"with its ledger": false, "without it": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start()
			r.launch("cancelled")
			r.launch("ended")
			r.stop()
			if loseLedger {
				r.must(os.RemoveAll(r.stateDir))
			}
			r.rm.End("ml/ended", "FINISHED", "SUCCEEDED", "")
			r.send(&events.AppCancelled{Tenant: "ml", App: "cancelled"})
			r.submit("new")
			r.submit("come and gone")
			r.await("come and gone", "placed", placed)
			r.send(&events.AppCancelled{Tenant: "ml", App: "come and gone"})

			r.start()
			r.awaitState("cancelled", "KILLED")
			r.await("ended", "finished", finished)
			r.awaitState("new", "ACCEPTED")
			r.rm.End("ml/new", "KILLED", "KILLED", "")
			r.await("new", "finished", finished)
			r.settle("cancelled", "ended", "new")
		})
	}
}

// stall leaves the submissions unanswered until they time out. The result lets the ResourceManager act on
// the first of them at last.
func (r *rig) stall() (arrive func()) {
	late := make(chan func(), 1)
	r.rm.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if callOf(request) != "POST /apps" {
			next.ServeHTTP(w, request)
			return
		}
		body, _ := io.ReadAll(request.Body)
		again := httptest.NewRequest(request.Method, request.URL.String(), bytes.NewReader(body))
		again.Header = request.Header
		select {
		case late <- func() { next.ServeHTTP(httptest.NewRecorder(), again) }:
		default:
		}
		<-request.Context().Done()
	})
	return func() { (<-late)() }
}

func TestASubmissionThatTimesOutAndArrivesLate(t *testing.T) {
	r := newRig(t)
	r.rmOptions.Timeout = 500 * time.Millisecond
	arrive := r.stall()
	r.start()
	r.submit("job")
	r.awaitLog("cannot go on with an application")
	r.rm.SetHook(nil)
	r.awaitState("job", "ACCEPTED")
	arrive()
	r.rm.End("ml/job", "KILLED", "KILLED", "")
	r.await("job", "finished", finished)
	r.settle("job")
}

func TestASubmissionThatArrivesAfterItsCancellation(t *testing.T) {
	r := newRig(t)
	r.rmOptions.Timeout = 500 * time.Millisecond
	arrive := r.stall()
	r.start()
	r.submit("job")
	r.awaitLog("cannot go on with an application")
	r.send(&events.AppCancelled{Tenant: "ml", App: "job"})
	looks := r.rm.Requests("GET /apps/{id}")
	natstest.Eventually(t, "the bridge has looked in vain", func() bool { return r.rm.Requests("GET /apps/{id}") > looks+2 })
	arrive()
	r.awaitState("job", "KILLED")
	r.settle("job")
}

// A ResourceManager that is still working on the first try rejects the second as a duplicate.
func TestARejectionOfARepeatIsNoRefusal(t *testing.T) {
	r := newRig(t)
	r.rm.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if callOf(request) != "POST /apps" {
			next.ServeHTTP(w, request)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), request)
		rmtest.Fail(w, http.StatusBadRequest, "BadRequestException", "already present")
	})
	r.start()
	r.launch("job")
	r.wantReports("job", "granted")
}

func TestAResourceManagerInTrouble(t *testing.T) {
	r := newRig(t)
	r.start()
	r.launch("old")
	apps := []string{"old"}
	for cause, hook := range map[string]rmtest.Hook{
		"EOF":                       func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
		"503 Service Unavailable":   rmtest.Answer(503, "starting"),
		"404 Not Found":             rmtest.Answer(404, "no route"),
		"401 Unauthorized":          rmtest.Answer(401, "token expired"),
		"not the reply of an":       rmtest.Answer(200, "<html>"),
		"it has no":                 rmtest.Answer(200, "{}"),
		"knows of no active one":    rmtest.Answer(307, ""),
		"redirect to each other, s": rmtest.Standby(r.rm.URL),
	} {
		app := fmt.Sprint("during", len(apps))
		r.rm.SetHook(hook)
		r.submit(app)
		r.awaitLog(cause)
		r.rm.SetHook(nil)
		r.awaitState(app, "ACCEPTED")
		apps = append(apps, app)
	}
	r.awaitLog("again")
	r.wantReports("old", "granted")
	for _, app := range apps {
		r.rm.End("ml/"+app, "KILLED", "KILLED", "")
	}
	r.settle(apps...)
}

func TestOneFailingApplicationHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.rm.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		body, _ := io.ReadAll(request.Body)
		if request.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("ml/bad")) {
			rmtest.Fail(w, http.StatusInternalServerError, "NullPointerException", "")
			return
		}
		next.ServeHTTP(w, request)
	})
	r.start()
	r.submit("bad")
	r.awaitLog("500 Internal Server Error")
	r.launch("good")
	r.wantReports("bad")
}

func TestAResourceManagerThatForgets(t *testing.T) {
	r := newRig(t)
	r.start()
	r.launch("ran")
	r.rm.Forget()
	r.await("ran", "finished", finished)
	r.settle("ran")
	r.wantReports("ran", "granted", "ended", "no longer knows")
}

func TestAFailoverBeforeTheApplicationIsSavedSubmitsItAgain(t *testing.T) {
	r := newRig(t)
	var lost atomic.Bool
	r.rm.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if callOf(request) == "POST /apps" && lost.CompareAndSwap(false, true) {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		next.ServeHTTP(w, request)
	})
	r.start()
	r.launch("job")
	if id := r.rm.App("ml/job").ID; !strings.HasSuffix(id, "_0001") {
		t.Errorf("submitted as %s, want the first id", id)
	}
}

func TestBehindAStandby(t *testing.T) {
	r := newRig(t)
	standby := rmtest.Start(t)
	standby.SetHook(rmtest.Standby(r.rm.URL))
	r.rmOptions.URLs = []string{standby.URL}
	r.start()
	r.launch("job")
}

func TestAnOutageOfHeddleKillsAndRepeatsNothing(t *testing.T) {
	r := newRig(t)
	r.start()
	r.launch("ends")
	r.launch("stays")
	r.must(r.worker.Close())
	r.nats.Close()
	r.rm.End("ml/ends", "FINISHED", "SUCCEEDED", "")
	r.awaitLog("msg=ended")
	r.nats.Restart()
	workertest.Start(t, r.nats.URL(), worker.Options{})
	r.await("ends", "finished", finished)
	r.launch("after")
	r.awaitState("stays", "RUNNING")
	r.rm.End("ml/stays", "FINISHED", "SUCCEEDED", "")
	r.rm.End("ml/after", "FINISHED", "SUCCEEDED", "")
	r.settle("ends", "stays", "after")
}
