package yarncmd_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/text/encoding/unicode"

	"github.com/heddle-io/heddle/internal/cli"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
	"github.com/heddle-io/heddle/internal/yarn/rm/rmtest"
)

const samples = "../../yarn/testdata/files/"

type result struct {
	code           int
	stdout, stderr string
}

func heddle(ctx context.Context, args ...string) result {
	var stdout, stderr strings.Builder
	code := cli.Main(ctx, args, strings.NewReader(""), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func (r result) want(t *testing.T, code int, parts ...string) result {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.stdout+r.stderr, part) {
			t.Errorf("want %q in:\n%s%s", part, r.stdout, r.stderr)
		}
	}
	if r.code != code {
		t.Fatalf("exit %d, want %d:\n%s%s", r.code, code, r.stdout, r.stderr)
	}
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestImportPrintsAConfigThatChecks(t *testing.T) {
	files := []string{samples + "yarn-site.xml", samples + "machine-list-messy.txt", samples + "resource-types.xml", "root.one=" + samples + "weighted-policy-one-entry.json"}
	for _, format := range []string{"--json=false", "--json"} {
		imported := heddle(t.Context(), append([]string{"config", "import", format}, files...)...).
			want(t, 0, "root.one", "machine-list-messy.txt:14: skipped", `includes subcluster "East"`)
		heddle(t.Context(), "config", "check", write(t, imported.stdout)).want(t, 0)
	}
	if failed := heddle(t.Context(), "config", "import", samples+"machine-list.txt", samples+"resource-types-bad-units.xml").want(t, 2, "unknown unit"); failed.stdout != "" {
		t.Errorf("a failed import printed %s", failed.stdout)
	}
}

func TestImportReadsWhatWindowsSaves(t *testing.T) {
	for _, name := range []string{"yarn-site.xml", "resource-types.xml", "machine-list.txt", "federation-weights.xml", "routeradmin-save.txt", "weighted-policy-three.json"} {
		content, err := os.ReadFile(samples + name)
		must(t, err)
		want := heddle(t.Context(), "config", "import", samples+name).want(t, 0).stdout
		crlf := strings.ReplaceAll(string(content), "\n", "\r\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(crlf, `"1.0"?>`, `"1.0" encoding="UTF-16"?>`, 1))
		must(t, err)
		for _, saved := range []string{"\ufeff" + crlf, utf16} {
			if got := heddle(t.Context(), "config", "import", write(t, saved)).want(t, 0).stdout; got != want {
				t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
			}
		}
	}
}

// The ResourceManager demands TLS, a client certificate and a token, and NATS has the accounts of deploy/nats.
func TestBridgeInALockedDownFederation(t *testing.T) {
	const password, token = "only-for-this-test", "delegation-token-for-this-test"
	accounts, err := os.ReadFile("../../../deploy/nats/accounts.conf")
	must(t, err)
	nats := natstest.Start(t, func(o *server.Options) {
		must(t, o.ProcessConfigString(regexp.MustCompile(`\$HEDDLE_PASSWORD_\w+`).ReplaceAllString(string(accounts), password)))
	})
	as := func(user string) string { return strings.Replace(nats.URL(), "://", "://"+user+":"+password+"@", 1) }
	workertest.Start(t, as("worker"), worker.Options{})
	admin, err := jetstream.New(natstest.Connect(t, as("admin")))
	must(t, err)
	const ns = events.DefaultNamespace
	_, err = admin.CreateConsumer(t.Context(), ns.DecisionStream(), jetstream.ConsumerConfig{
		Durable: "subcluster-east", FilterSubjects: []string{ns.OutRequest("east"), ns.OutInvalid(events.KindSubcluster, "east")},
	})
	must(t, err)

	manager := rmtest.Unstarted(t)
	manager.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	manager.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("X-Hadoop-Delegation-Token") != token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
	manager.StartTLS()
	key, err := x509.MarshalPKCS8PrivateKey(manager.TLS.Certificates[0].PrivateKey)
	must(t, err)
	cert := write(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: manager.Certificate().Raw})))
	bridge := []string{"bridge", "yarn", "--nats", as("east"), "--rm", manager.URL, "--poll", "50ms", "--state", t.TempDir(),
		"--rm-token-file", write(t, token), "--rm-ca", cert, "--rm-cert", cert,
		"--rm-key", write(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))}

	heddle(t.Context(), append(bridge, "--subcluster", "west")...).want(t, 2, "no permission")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan result, 1)
	go func() { ended <- heddle(ctx, append(bridge, "--subcluster", "east")...) }()
	natstest.Eventually(t, "east is active", func() bool {
		return regexp.MustCompile(`east +active`).MatchString(heddle(ctx, "status", "--nats", as("operator")).stdout)
	})
	heddle(ctx, "submit", "job", "--nats", as("ml"), "--memory", "1Gi", "--payload", `{"am-container-spec": {}}`).want(t, 0, "on east")
	natstest.Eventually(t, "YARN has the job", func() bool { return manager.App("ml/job").State == "ACCEPTED" })
	manager.Run("ml/job")
	natstest.Eventually(t, "Heddle has the grant", func() bool {
		return regexp.MustCompile(`"running": *1`).MatchString(heddle(ctx, "apps", "--tenant", "ml", "--json", "--nats", as("ml")).stdout)
	})
	heddle(ctx, "cancel", "job", "--nats", as("ml")).want(t, 0)
	natstest.Eventually(t, "the job is killed", func() bool { return manager.App("ml/job").State == "KILLED" })

	interrupt()
	if log := (<-ended).want(t, 0, "submitted").stderr; strings.Contains(log, token) || strings.Contains(log, password) {
		t.Errorf("the log shows a secret:\n%s", log)
	}
}
