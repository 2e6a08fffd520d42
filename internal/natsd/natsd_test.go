package natsd_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/natsd"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func start(t *testing.T, o natsd.Options) *natsd.Server {
	t.Helper()
	s, err := natsd.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestDefaultsAreLoopbackAndSynced(t *testing.T) {
	s := start(t, natsd.Options{DataDir: filepath.Join(t.TempDir(), "new")})
	if !strings.HasPrefix(s.URL(), "nats://127.0.0.1:") {
		t.Errorf("listens on %s", s.URL())
	}
	if !s.NATS().JetStreamConfig().SyncAlways {
		t.Error("does not sync every write")
	}
}

func TestDataFolderServesOneServerAtATime(t *testing.T) {
	o := natsd.Options{DataDir: t.TempDir()}
	first := start(t, o)
	if _, err := natsd.Start(o); !errors.Is(err, natsd.ErrDataInUse) {
		t.Fatalf("second server: %v", err)
	}
	first.Close()
	start(t, o)
}

func TestRefusals(t *testing.T) {
	taken := start(t, natsd.Options{DataDir: t.TempDir()}).NATS().Addr().String()
	for listen, want := range map[string]error{
		taken:       natsd.ErrCannotListen,
		"0.0.0.0:0": natsd.ErrNeedsAuthentication,
		":0":        natsd.ErrNeedsAuthentication,
	} {
		if _, err := natsd.Start(natsd.Options{DataDir: t.TempDir(), Listen: listen}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", listen, err, want)
		}
	}
}

func TestUnusableStoreIsAnError(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "jetstream"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := natsd.Start(natsd.Options{DataDir: dir}); err == nil || !strings.Contains(err.Error(), "JetStream") {
		t.Fatalf("got %v", err)
	}
}

func TestTokenIsRequiredOnceSet(t *testing.T) {
	s := start(t, natsd.Options{DataDir: t.TempDir(), Token: "open sesame"})
	if _, err := nats.Connect(s.URL()); !errors.Is(err, nats.ErrAuthorization) {
		t.Fatalf("without the token: %v", err)
	}
	natstest.Connect(t, s.URL(), nats.Token("open sesame"))
}

func TestClusterHoldsThreeReplicas(t *testing.T) {
	cluster := natstest.StartCluster(t)
	js, err := jetstream.New(cluster.Conn())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Replicas: 3}); err != nil {
		t.Fatal(err)
	}
	first := cluster.StreamLeader("S")
	first.Close()
	if cluster.StreamLeader("S") == first {
		t.Fatal("a stopped server still leads")
	}
}

func TestServerRestartsAfterAFullDisk(t *testing.T) {
	s := start(t, natsd.Options{DataDir: t.TempDir()})
	conn, err := s.Connect(nats.ReconnectWait(time.Millisecond), nats.MaxReconnects(-1))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, _ := jetstream.New(conn)
	if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"}); err != nil {
		t.Fatal(err)
	}
	first := s.NATS()
	first.Errorf("Critical write error: %v", &os.PathError{Op: "write", Path: "1.blk", Err: syscall.ENOSPC})

	natstest.Eventually(t, "the connection reaches a new server", func() bool {
		return s.NATS() != first && conn.ConnectedServerId() == s.NATS().ID()
	})
	if _, err := js.Stream(t.Context(), "S"); err != nil || s.NATS().ClientURL() != s.URL() {
		t.Errorf("at %s: %v", s.NATS().ClientURL(), err)
	}
}
