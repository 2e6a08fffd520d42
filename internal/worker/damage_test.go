package worker_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
)

func TestTextOnTheCommitSubjectStopsNobody(t *testing.T) {
	f := newFederation(t)
	misdirect := func() {
		for _, subject := range []string{"heddle.commit", f.ns.SysClaim()} {
			f.check(f.conn.PublishRequest(f.ns.InApp(tenant), subject, []byte("acknowledge this there")))
		}
		for range 100 {
			must(f.js.Publish(f.ctx, "heddle.commit", nil))
		}
	}
	w := f.lead(worker.Options{Config: lasting("")})
	f.standBy(worker.Options{})
	f.addSubcluster("east", 100)
	misdirect()
	first := f.submitMany(10)
	f.await(w, first)
	f.check(w.Close())
	misdirect()
	f.await(f.launch(worker.Options{}), f.submitMany(10))

	if placed := stored[*events.AppPlaced](f); len(placed) != f.apps {
		t.Errorf("%d placements of %d applications", len(placed), f.apps)
	}
	if c := must(f.journal.CommitOf(f.ctx, first)); c.FirstInput() > first || c.LastInput < first {
		t.Errorf("input %d is said to be in the commit of %d to %d", first, c.FirstInput(), c.LastInput)
	}
	must(f.journal.Find(f.ctx, journal.AppTopic("app-1")))
	history := must(audit.FromJournal(f.ctx, f.journal, audit.Range{}))
	defer history.Close()
	if failure := must(audit.Run(f.ctx, history, "")).Failure; failure == nil || failure.Fault != audit.FaultStray {
		t.Errorf("the audit finds %+v", failure)
	}
}

func TestOddSubjectsAndHeadersAreDecidedAndAudited(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{Config: lasting("")})
	f.addSubcluster("east", 100)
	// nats.go would not send all of these, so the test speaks the protocol to its own server.
	conn := must(net.Dial("tcp", f.conn.ConnectedAddr()))
	defer conn.Close()
	script := `CONNECT {"headers":true,"verbose":false}` + "\r\n"
	for _, sender := range []string{"\xff\xfe", "a.b", strings.Repeat("x", 3900), "*", ">", tenant} {
		for _, header := range []string{"Status: 404", "Nats-Stream-Source: x", "Nats-Msg-Id: same", "ce-specversion: \xff"} {
			header = "NATS/1.0\r\n" + header + "\r\n\r\n"
			script += fmt.Sprintf("HPUB heddle.in.app.%s %d %[2]d\r\n%s\r\n", sender, len(header), header)
		}
		script += "HPUB heddle.in.app." + sender + " 3 3\r\nbad\r\n"
	}
	must(io.WriteString(conn, script+"PUB heddle.in.app.last 0\r\n\r\n"))
	f.eventually("the last is refused", func() bool {
		_, err := must(f.js.Stream(f.ctx, f.ns.DecisionStream())).GetLastMsgForSubject(f.ctx, f.ns.OutInvalid(events.KindApp, "last"))
		return err == nil
	})
	largest := make([]byte, f.conn.MaxPayload())
	f.check(f.conn.PublishMsg(&nats.Msg{Subject: f.ns.InApp(tenant), Data: largest}))
	f.await(w, f.submitMany(1))
	f.check(w.Close())
	f.await(f.lead(worker.Options{}), f.submitMany(1))
	f.checkPlacedOnce()
}

func TestDeletedLastRecordIsNotDecidedAgain(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{Config: lasting("")})
	f.addSubcluster("east", 100)
	last := f.submitMany(5)
	f.await(w, last)
	f.check(w.Close())
	decisions, from := must(f.js.Stream(f.ctx, f.ns.DecisionStream())), must(f.journal.CommitOf(f.ctx, last)).Seq
	for seq := decisions.CachedInfo().State.LastSeq; seq >= from; seq-- {
		f.check(decisions.DeleteMsg(f.ctx, seq))
	}
	if err := f.launch(worker.Options{}).WaitFor(f.ctx, events.RoleLeader); !errors.Is(err, journal.ErrBroken) {
		t.Errorf("got %v", err)
	}
}

func TestLogThatLosesItsEndUnderALeaderHaltsIt(t *testing.T) {
	t.Parallel()
	var log string
	s := natstest.Start(t, func(o *server.Options) {
		log = filepath.Join(o.StoreDir, "jetstream", server.DEFAULT_GLOBAL_ACCOUNT, "streams", events.DefaultNamespace.LogStream())
	})
	f := join(t, s.URL(), events.DefaultNamespace)
	w := f.launch(worker.Options{})
	f.await(w, f.submitMany(1))
	synced := t.TempDir()
	s.Close()
	f.check(os.CopyFS(synced, os.DirFS(log)))
	s.Restart()
	f.await(w, f.submitMany(200))

	s.Close() // a power cut
	f.check(os.RemoveAll(log))
	f.check(os.CopyFS(log, os.DirFS(synced)))
	s.Restart()
	if err := w.WaitFor(f.ctx, events.RoleStandby); !errors.Is(err, journal.ErrBroken) {
		t.Errorf("got %v", err)
	}
}
