package workload

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
)

// Envelope is a structured event of any type, with the fields that the suites look at.
type Envelope struct {
	Type        string `json:"type"`
	ID          string `json:"id"`
	CausationID string `json:"causationid"`
	LogSeq      uint64 `json:"logseq,string"`
	Data        struct {
		Tenant        string `json:"tenant"`
		App           string `json:"app"`
		Queue         string `json:"queue"`
		Subcluster    string `json:"subcluster"`
		Attempt       int    `json:"attempt"`
		State         string `json:"state"`
		Reason        string `json:"reason"`
		Fallback      string `json:"fallback"`
		Message       string `json:"message"`
		ElapsedMillis int64  `json:"elapsed_ms"`
		Asks          []struct {
			Name  string `json:"name"`
			Count int    `json:"count"`
		} `json:"asks"`
	} `json:"data"`
}

// Decode reads a structured event.
func Decode(body []byte) (*Envelope, error) {
	e := new(Envelope)
	return e, json.Unmarshal(body, e)
}

// Name is the middle of the type, such as "app.placed".
func (e *Envelope) Name() string {
	return strings.TrimSuffix(strings.TrimPrefix(e.Type, "heddle."), ".v1")
}

// Run is what a subcluster reports when it meets an application's first containers.requested, and
// the application then finishes.
func Run(request *Envelope) (granted, finished *nats.Msg) {
	r := request.Data
	var containers []string
	for _, ask := range r.Asks {
		for i := 0; ask.Name == "*" && i < ask.Count; i++ {
			containers = append(containers, fmt.Sprintf(`{"container":"%s-%d","node":%q}`, r.App, i, Node(r.Subcluster, 0)))
		}
	}
	subject := NS.InSubcluster(r.Subcluster)
	attempt := fmt.Sprintf(`"tenant":%q,"app":%q,"attempt":%d`, r.Tenant, r.App, r.Attempt)
	grant := fmt.Sprintf(`{%s,"priority":0,"containers":[%s]}`, attempt, strings.Join(containers, ","))
	return Event(subject, "containers.granted", "granted-"+r.App, grant), Event(subject, "app.finished", "finished-"+r.App, "{"+attempt+"}")
}
