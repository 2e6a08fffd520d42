package workload

import (
	"fmt"
	"math/rand/v2"

	"github.com/nats-io/nats.go"
)

var (
	tenants  = []string{"ads", "etl", "maps", "ml", "risk", "search", "video", "web"}
	families = []string{"root.batch", "root.interactive", "root.ml", "root.stream"}
)

// App names the application of Submission(i).
func App(i int) string { return fmt.Sprintf("application_1767225600000_%08d", i) }

// Submission is the i'th of an endless, repeatable series of applications of about 500 bytes. They
// vary in tenant, queue, size, count, priority and blacklist, and half prefer a node or a rack.
func (f Federation) Submission(i int) *nats.Msg {
	draw := rand.New(rand.NewPCG(1, uint64(i)))
	pick := func() Subcluster { return f.Subclusters[draw.IntN(len(f.Subclusters))] }

	data := fmt.Appendf(nil, `{"app":%q,"queue":"%s.team-%d","priority":%d,"count":%d,"resource":{"memory":"%dGi","vcores":%d`,
		App(i), families[draw.IntN(len(families))], draw.IntN(10), draw.IntN(5), 1+draw.IntN(4)/3, 1+draw.IntN(12), 1+draw.IntN(4))
	if draw.IntN(20) == 0 {
		data = append(data, `,"yarn.io/gpu":1`...)
	}
	data = append(data, '}')

	home := pick()
	at := draw.IntN(home.Nodes)
	node, rack := Node(home.Name, at), Rack(home.Name, at)
	switch draw.IntN(8) {
	case 0, 1:
		data = fmt.Appendf(data, `,"requests":[{"name":%q},{"name":%q},{"name":"*"}]`, node, rack)
	case 2:
		data = fmt.Appendf(data, `,"locality":{"nodes":[%q]}`, node)
	case 3:
		data = fmt.Appendf(data, `,"locality":{"racks":[%q]}`, rack)
	}
	if draw.IntN(10) == 0 {
		data = fmt.Appendf(data, `,"blacklist":[%q]`, pick().Name)
	}
	data = fmt.Appendf(data, `,"payload":{"image":"jobs/runner:%d","command":["run","--input","warehouse/%016x","--output","results/%016x"],"env":{"RUN_ID":"%016x"}}}`,
		draw.IntN(1000), draw.Uint64(), draw.Uint64(), draw.Uint64())
	return Event(NS.InApp(tenants[draw.IntN(len(tenants))]), "app.submitted", App(i), string(data))
}
