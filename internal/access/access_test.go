package access_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/access"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

var update = flag.Bool("update", false, "write deploy/nats/accounts.conf again")

const ns = events.DefaultNamespace

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

func TestShippedFileComesFromTheTemplate(t *testing.T) {
	const shipped = "../../deploy/nats/accounts.conf"
	accounts, err := access.ParseAccounts([]byte(readFile(t, "testdata/release1.conf")))
	must(t, err)
	text, err := accounts.Render()
	must(t, err)
	if *update {
		must(t, os.WriteFile(shipped, text, 0o644))
	}
	if readFile(t, shipped) != string(text) {
		t.Error("the shipped file is out of date: run go test ./internal/access -run Shipped -update")
	}
}

// change opens a folder, changes it and saves it.
func change(dir string, do func(*access.Folder) error) error {
	folder, err := access.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := do(folder); err != nil {
		return err
	}
	_, err = folder.Save()
	return err
}

func add(dir string, role access.Role, name string, ns events.Namespace) error {
	return change(dir, func(f *access.Folder) error {
		_, err := f.Add(role, name, ns)
		return err
	})
}

// serve starts a server with a folder's accounts, and returns a way to log in to it.
func serve(t *testing.T, dir, more string) func(user string) *nats.Conn {
	url := natstest.Start(t, func(o *server.Options) {
		must(t, o.ProcessConfigString(readFile(t, dir, access.AccountsFile)+more))
	}).URL()
	return func(user string) *nats.Conn {
		password, err := (&access.Folder{Dir: dir}).Password(user)
		must(t, err)
		conn, err := nats.Connect(url, nats.UserInfo(user, password), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		must(t, err)
		t.Cleanup(conn.Close)
		return conn
	}
}

func jetStream(t *testing.T, conn *nats.Conn) jetstream.JetStream {
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

func denied(t *testing.T, conn *nats.Conn, subject string) bool {
	must(t, conn.Publish(subject, nil))
	must(t, conn.FlushTimeout(natstest.Patience))
	return errors.Is(conn.LastError(), nats.ErrPermissionViolation)
}

func TestConsumersWorkWithBothFormsOfAcknowledgement(t *testing.T) {
	for _, ns := range []events.Namespace{ns, "lab"} {
		for _, v2 := range []bool{false, true} {
			t.Run(fmt.Sprint(ns, " js_ack_fc_v2=", v2), func(t *testing.T) {
				dir := t.TempDir()
				must(t, add(dir, access.Tenant, "web", events.DefaultNamespace))
				must(t, add(dir, access.Tenant, "007", ns))
				accounts, err := access.Read(dir)
				must(t, err)
				worker, _ := accounts.First(access.Worker, ns)
				as := serve(t, dir, fmt.Sprintf("feature_flags {js_ack_fc_v2: %t}\n", v2))
				inside := jetStream(t, as(worker.Name))
				_, err = inside.CreateStream(t.Context(), jetstream.StreamConfig{Name: ns.DecisionStream(), Subjects: []string{ns.OutFilter()}})
				must(t, err)
				for _, tenant := range []string{"web", "007"} {
					_, err = inside.Publish(t.Context(), ns.OutPlacement(tenant), []byte(tenant))
					must(t, err)
				}
				for _, want := range []bool{true, false} {
					if made, err := access.EnsureConsumer(t.Context(), inside, ns, access.Tenant, "007", 0); made != want || err != nil {
						t.Fatalf("made is %t, want %t: %v", made, want, err)
					}
				}

				consumer, err := jetStream(t, as("007")).Consumer(t.Context(), ns.DecisionStream(), "tenant-007")
				must(t, err)
				m, err := consumer.Next(jetstream.FetchMaxWait(natstest.Patience))
				must(t, err)
				if string(m.Data()) != "007" || strings.HasPrefix(m.Reply(), "$JS.ACK._.") != v2 {
					t.Errorf("got %q, to be acknowledged on %s", m.Data(), m.Reply())
				}
				must(t, m.DoubleAck(t.Context()))
				if !denied(t, as("web"), m.Reply()) {
					t.Error("another tenant may acknowledge it")
				}
				// This is the old form for 007's consumer, and begins like the new form for web's.
				if !denied(t, as("web"), "$JS.ACK.HEDDLE_DECISIONS.tenant-007.HEDDLE_DECISIONS.tenant-web.1.1.1") {
					t.Error("the pattern of one form matches another's subject of the other")
				}
			})
		}
	}
}

func TestOnlyWorkersReachABridge(t *testing.T) {
	dir := t.TempDir()
	for name, role := range map[string]access.Role{"east": access.Subcluster, "west": access.Subcluster, "ml": access.Tenant, "op": access.Operator} {
		must(t, add(dir, role, name, ns))
	}
	as := serve(t, dir, "")
	east := as("east")
	_, err := east.Subscribe(ns.BridgeLogs("east"), func(m *nats.Msg) { _ = m.Respond([]byte("output")) })
	must(t, err)
	must(t, east.FlushTimeout(natstest.Patience))
	reply, err := as("worker").Request(ns.BridgeLogs("east"), nil, natstest.Patience)
	if err != nil || string(reply.Data) != "output" {
		t.Fatalf("got %v, %v", reply, err)
	}
	for _, user := range []string{"west", "ml", "op"} {
		if !denied(t, as(user), ns.BridgeLogs("east")) {
			t.Errorf("%s may ask east's bridge", user)
		}
	}
}

// The first release's manual said to copy TENANT_ml and replace "ml", which left the password's variable as it was.
func TestAFileEditedByHandKeepsItsUsersAndSettings(t *testing.T) {
	released := readFile(t, "testdata/release1.conf")
	ml := regexp.MustCompile(`(?s)  TENANT_ml \{.*?\n  \}\n`).FindString(released)
	edited := strings.NewReplacer(
		"  SYS {", strings.ReplaceAll(ml, "ml", "ads")+"  SHOP { users: [{user: till, password: $SHOP_PASSWORD}] }\n  SYS {",
		"jetstream: enabled", "jetstream: {max_file: 1GB}",
		"$HEDDLE_PASSWORD_WEB", "$2a$11$W2zko751KUvVy59mUTWmpOdWjpEm5qhcCZRd05GjI/sSOT.xtiHyG",
	).Replace(released) + "max_connections: 900\n"
	edited = "\ufeff" + strings.ReplaceAll(edited, "\n", "\r\n")
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, access.AccountsFile), []byte(edited), 0o600))
	before, err := access.Read(dir)
	must(t, err)
	if shared := before.SharingPassword(before.Sorted()[0]); !slices.Equal(shared, []string{"ml"}) {
		t.Errorf("ads shares its password with %v", shared)
	}

	must(t, add(dir, access.Tenant, "ml", ns))
	after, err := access.Read(dir)
	must(t, err)
	if !reflect.DeepEqual(before, after) || len(after.Identities) != 10 {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
	if !strings.Contains(edited, readFile(t, dir, "accounts.conf.old")) {
		t.Error("the copy differs")
	}
	text := readFile(t, dir, access.AccountsFile)
	for _, variable := range regexp.MustCompile(`\$(\w+_PASSWORD\w*)`).FindAllStringSubmatch(text, -1) {
		t.Setenv(variable[1], "value-of-"+variable[1])
	}
	var options server.Options
	must(t, options.ProcessConfigString(text))
	passwords := map[string]string{}
	for _, user := range options.Users {
		passwords[user.Username] = user.Password
	}
	if passwords["ads"] != "value-of-HEDDLE_PASSWORD_ML" || passwords["till"] != "value-of-SHOP_PASSWORD" ||
		!strings.HasPrefix(passwords["web"], "$2a$11$W2z") || options.MaxConn != 900 || !strings.Contains(text, `"max_file":1073741824`) {
		t.Errorf("the server reads %v from:\n%s", passwords, text)
	}
}

func TestPasswordsAreOwnKeptAndPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "secrets")
	var adding sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		adding.Go(func() {
			if err := add(dir, access.Tenant, name, ns); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	file, login := readFile(t, dir, access.AccountsFile), readFile(t, dir, "a.env")
	must(t, add(dir, access.Tenant, "a", ns))
	if readFile(t, dir, access.AccountsFile) != file || readFile(t, dir, "a.env") != login {
		t.Error("adding a tenant again changed something")
	}
	seen := map[string]bool{}
	for _, name := range []string{"a", "b", "c", "d", "worker", "admin", "sys"} {
		password, err := (&access.Folder{Dir: dir}).Password(name)
		must(t, err)
		info, err := os.Stat(filepath.Join(dir, name+".env"))
		must(t, err)
		if seen[password] || strings.Contains(file, password) || !strings.Contains(file, `user: "`+name+`"`) || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: its password is shared, exposed or unknown to the servers", name)
		}
		seen[password] = true
	}

	must(t, change(dir, func(f *access.Folder) error {
		return errors.Join(f.NewPassword(access.Tenant, "a"), f.Remove(access.Tenant, "b"))
	}))
	_, err := os.Stat(filepath.Join(dir, "b.env"))
	if err == nil || strings.Contains(readFile(t, dir, access.AccountsFile), "TENANT_b") || readFile(t, dir, "a.env") == login {
		t.Error("b is still there, or a has its old password")
	}
	serve(t, dir, "")("a")
}

func TestRefusalsNameTheCauseAndChangeNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, add(dir, access.Tenant, "ml", ns))
	_, err := access.EnsureCertificates(dir, []string{"n1.internal"})
	must(t, err)
	file := readFile(t, dir, access.AccountsFile)
	orphaned := t.TempDir()
	must(t, os.WriteFile(filepath.Join(orphaned, "worker.env"), nil, 0o600))
	_, otherHost := access.EnsureCertificates(dir, []string{"n2.internal"})
	_, withPort := access.EnsureCertificates(t.TempDir(), []string{"n1:4222"})
	_, stranger := access.ParseAccounts(bytes.Replace([]byte(file), []byte(`user: "ml"`), []byte(`user: "bob"`), 1))
	_, empty := access.ParseAccounts(nil)
	for want, err := range map[string]error{
		"letters, digits":        add(dir, access.Tenant, "../x", ns),
		"taken by the tenant ml": add(dir, access.Subcluster, "ML", ns),
		"taken by the worker":    add(dir, access.Tenant, "worker", ns),
		"account SYS is taken":   add(dir, access.Tenant, "x", "sys"),
		"has no operator":        change(dir, func(f *access.Folder) error { return f.Remove(access.Operator, "ml") }),
		"your servers use":       add(orphaned, access.Tenant, "ads", ns),
		`is not for "n2`:         otherHost,
		"or a port":              withPort,
		`"bob" does not belong`:  stranger,
		`no "accounts" block`:    empty,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if readFile(t, dir, access.AccountsFile) != file {
		t.Error("a refusal changed the file")
	}
}

func TestALoginFileMayBeWrittenForAShell(t *testing.T) {
	folder := &access.Folder{Dir: t.TempDir()}
	for _, text := range []string{
		"NATS_PASSWORD=s3cret", "NATS_USER=a\rNATS_PASSWORD=s3cret \r", `NATS_PASSWORD="s3cret"`, "# NATS_PASSWORD=old\nexport NATS_PASSWORD='s3cret'\r\n",
	} {
		if err := os.WriteFile(folder.LoginFile("a"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if password, err := folder.Password("a"); err != nil || password != "s3cret" {
			t.Errorf("%q: got %q, %v", text, password, err)
		}
	}
}
