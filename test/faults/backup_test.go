package faults

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/test/local"
	"github.com/heddle-io/heddle/test/local/localtest"
	"github.com/heddle-io/heddle/test/workload"
)

// backup is one stream as `nats backup account` saves it.
type backup struct {
	Config  jsontext.Value `json:"config"`
	State   jsontext.Value `json:"state"`
	archive []byte
}

// answerWithin is longer than the five seconds after which a server gives up on an upload.
const answerWithin = 15 * time.Second

// call makes a request of JetStream's API.
func call(nc *nats.Conn, subject string, body []byte, answer any) error {
	reply, err := nc.Request(subject, body, answerWithin)
	if err != nil || len(reply.Data) == 0 {
		return err
	}
	var refusal struct {
		Error *jetstream.APIError `json:"error"`
	}
	if json.Unmarshal(reply.Data, &refusal) == nil && refusal.Error != nil {
		return refusal.Error
	}
	return json.Unmarshal(reply.Data, answer)
}

// again repeats a step of a backup or a restore that has said that it failed, as the manual tells an operator to. A
// cluster fails a backup while a consumer comes or goes, and a restore while its servers are still finding each other.
func again(t *testing.T, what string, try func() error) {
	t.Helper()
	await(t, what, func() error {
		err := try()
		if err != nil {
			t.Logf("%s: %v", what, err)
		}
		return err
	})
}

func backUp(t *testing.T, nc *nats.Conn, stream string) (b backup) {
	t.Helper()
	again(t, "the backup of "+stream, func() error { return b.download(nc, stream) })
	return b
}

func (b *backup) download(nc *nats.Conn, stream string) error {
	chunks, err := nc.SubscribeSync(nc.NewInbox())
	if err == nil {
		*b = backup{}
		err = call(nc, "$JS.API.STREAM.SNAPSHOT."+stream, fmt.Appendf(nil, `{"deliver_subject":%q}`, chunks.Subject), b)
	}
	for err == nil {
		var chunk *nats.Msg
		switch chunk, err = chunks.NextMsg(answerWithin); {
		case err != nil:
		case len(chunk.Data) > 0:
			if b.archive = append(b.archive, chunk.Data...); chunk.Reply != "" {
				err = chunk.Respond(nil)
			}
		case cmp.Or(chunk.Header.Get("Status"), "204") == "204":
			return nil
		default:
			err = fmt.Errorf("it ends with %v", chunk.Header)
		}
	}
	return err
}

func (b *backup) upload(nc *nats.Conn, stream string) error {
	request, err := json.Marshal(b)
	if err != nil {
		return err
	}
	var upload struct {
		Subject string `json:"deliver_subject"`
	}
	if err := call(nc, "$JS.API.STREAM.RESTORE."+stream, request, &upload); err != nil {
		return err
	}
	for _, chunk := range append(slices.Collect(slices.Chunk(b.archive, 64<<10)), nil) {
		// The upload's subscription may not have reached this server yet.
		for began := time.Now(); time.Since(began) < answerWithin; time.Sleep(10 * time.Millisecond) {
			if err = call(nc, upload.Subject, chunk, new(struct{})); !errors.Is(err, nats.ErrNoResponders) {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// backUpAll stops the workers and saves every stream. It returns the function that restores them on empty servers.
func backUpAll(t *testing.T, d *local.Deployment) (restore func(*local.Deployment)) {
	for _, w := range d.Workers {
		must(t, w.Stop())
	}
	admin, saved := localtest.Connect(t, d, "admin"), map[string]backup{}
	defer admin.Conn().Close()
	again(t, "the list of streams", func() error {
		names := admin.StreamNames(t.Context())
		for name := range names.Name() {
			saved[name] = backup{}
		}
		return names.Err()
	})
	for name := range saved {
		saved[name] = backUp(t, admin.Conn(), name)
	}
	return func(d *local.Deployment) {
		admin := localtest.Connect(t, d, "admin")
		for name, b := range saved {
			again(t, "the restore of "+name, func() error {
				err := b.upload(admin.Conn(), name)
				if err != nil {
					_ = admin.DeleteStream(t.Context(), name) // there may be none
				}
				return err
			})
		}
	}
}

var backups = flag.Int("backups", 1, "how many times to back up and restore")

// The shipped configs, with the documented steps.
func TestBackupAndRestoreKeepTheConsumers(t *testing.T) {
	t.Parallel()
	for i := range *backups {
		if !t.Run(fmt.Sprint(i+1), backUpAndRestore) {
			return
		}
	}
}

func backUpAndRestore(t *testing.T) {
	// startTogether waits for neither worker before it starts the other.
	startTogether := func(d *local.Deployment) {
		for range 2 {
			_, err := d.AddWorker("")
			must(t, err)
		}
		for _, w := range d.Workers {
			must(t, w.AwaitReady(t.Context()))
		}
	}
	// run submits an application, and wants its request to be the next that east's consumer has.
	run := func(d *local.Deployment, app string) {
		east := localtest.Connect(t, d, "east")
		beating, stop := context.WithCancel(t.Context())
		defer stop()
		beat := workload.Event("heddle.heartbeat.east", "node.heartbeat", "beat", `{"nodes":[{"node":"n1","capacity":{"memory":"64Gi","vcores":64}}]}`)
		go workload.Beat(beating, east.Conn(), []*nats.Msg{beat}, 200*time.Millisecond)
		await(t, "the submission", func() error {
			_, err := localtest.Connect(t, d, "ml").PublishMsg(t.Context(), submission(app, ""))
			return err
		})
		var request jetstream.Msg
		await(t, "a request", func() error {
			consumer, err := east.Consumer(t.Context(), ns.DecisionStream(), "subcluster-east")
			if err == nil {
				request, err = consumer.Next(jetstream.FetchMaxWait(5 * time.Second))
			}
			return err
		})
		await(t, "the acknowledgement", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), answerWithin)
			defer cancel()
			return request.DoubleAck(ctx)
		})
		if !bytes.Contains(request.Data(), fmt.Appendf(nil, `"app":%q`, app)) {
			t.Fatalf("east gets %s", request.Data())
		}
	}

	old := localtest.Start(t, local.Options{Servers: 3})
	startTogether(old)
	must(t, old.MakeConsumers(t.Context()))
	run(old, "before")
	restore := backUpAll(t, old)
	old.Close()

	restored := localtest.Start(t, local.Options{Servers: 3})
	restore(restored)
	admin := localtest.Connect(t, restored, "admin")
	for _, name := range []string{"subcluster-east", "subcluster-west", "tenant-ml", "tenant-web"} {
		await(t, "consumer "+name, func() error {
			_, err := admin.Consumer(t.Context(), ns.DecisionStream(), name)
			return err
		})
	}
	startTogether(restored)
	run(restored, "after")
	_, err := localtest.Heddle(t, restored, "auditor", "audit")
	must(t, err)
	if noticed(t, old) || !noticed(t, restored) {
		t.Errorf("a restore was noticed before it: %v, and after it: %v", noticed(t, old), noticed(t, restored))
	}
}

// noticed reports whether a worker has said that its streams were restored.
func noticed(t *testing.T, d *local.Deployment) bool {
	return slices.ContainsFunc(d.Workers, func(w *local.Worker) bool {
		log, err := os.ReadFile(w.Log)
		must(t, err)
		return bytes.Contains(log, []byte("restored from a backup"))
	})
}

// Two workers of release 1 that started together could both be granted the making of a stream.
func TestAWorkerMendsAStreamThatWasMadeTwice(t *testing.T) {
	t.Parallel()
	nc := natstest.StartCluster(t).Conn()
	js, err := jetstream.New(nc)
	must(t, err)
	for range 2 {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{
			Name: ns.DecisionStream(), Subjects: []string{ns.OutFilter(), "heddle.commit"}, Replicas: 3,
			Discard: jetstream.DiscardNew, AllowAtomicPublish: true, AllowDirect: true,
		})
		must(t, err)
	}
	_, err = js.CreateConsumer(t.Context(), ns.DecisionStream(), jetstream.ConsumerConfig{Durable: "subcluster-east"})
	must(t, err)
	backedUp := func() bool {
		archive, err := io.ReadAll(s2.NewReader(bytes.NewReader(backUp(t, nc, ns.DecisionStream()).archive)))
		must(t, err)
		return bytes.Contains(archive, []byte("subcluster-east"))
	}
	if backedUp() {
		t.Skip("this nats-server no longer loses the consumers of such a stream")
	}
	_, err = journal.Create(t.Context(), nc, ns, journal.Options{})
	must(t, err)
	if !backedUp() {
		t.Error("the backup still lacks the consumer")
	}
}
