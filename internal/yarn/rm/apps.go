package rm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// State is the state of an application.
type State string

// The states, in the order in which an application meets them.
const (
	StateNew       State = "NEW"
	StateNewSaving State = "NEW_SAVING"
	StateSubmitted State = "SUBMITTED"
	StateAccepted  State = "ACCEPTED"
	StateRunning   State = "RUNNING"
	StateFinished  State = "FINISHED"
	StateFailed    State = "FAILED"
	StateKilled    State = "KILLED"
)

const activeStates = string(StateNew + "," + StateNewSaving + "," + StateSubmitted + "," + StateAccepted + "," + StateRunning)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == StateFinished || s == StateFailed || s == StateKilled }

// Stored reports whether the ResourceManager has saved the application. Until it has, a failover
// loses it, even though the submission was answered with success.
func (s State) Stored() bool { return s != StateNew && s != StateNewSaving }

// App is a YARN application.
type App struct {
	ID          string `json:"id"`
	State       State  `json:"state"`
	FinalStatus string `json:"finalStatus"` // the master's own verdict
	Diagnostics string `json:"diagnostics"`
	Tags        string `json:"applicationTags"` // with commas between them
	MasterHost  string `json:"amHostHttpAddress"`
}

// Outcome says in one line how the application ended.
func (a App) Outcome() string {
	status := string(a.State)
	if a.State == StateFinished && a.FinalStatus != "" {
		status = a.FinalStatus
	}
	return strings.TrimSuffix(oneLine(a.ID+" "+status+": "+a.Diagnostics), ":")
}

// An id goes into paths and logs, so nothing else may pass for one.
var applicationID = regexp.MustCompile(`^application_\d{1,20}_\d{1,20}$`)

func (a App) check() error {
	if !applicationID.MatchString(a.ID) || !a.State.Ended() && !slices.Contains(strings.Split(activeStates, ","), string(a.State)) {
		return errors.New("an application has no valid id or state")
	}
	return nil
}

// Offer is the ResourceManager's answer to a wish to submit.
type Offer struct {
	ID string `json:"application-id"`
	// Largest is the largest container that it grants.
	Largest Resource `json:"maximum-resource-capability"`
}

// NewApplication gets an id for one submission. An id that is never used costs nothing.
func (c *Client) NewApplication(ctx context.Context) (Offer, error) {
	var answer Offer
	err := c.do(ctx, call{method: http.MethodPost, path: "apps/new-application", reply: &answer})
	return answer, err
}

func (r *Offer) check() error {
	if !applicationID.MatchString(r.ID) {
		return errors.New(`it has no valid "application-id"`)
	}
	return nil
}

// Submit submits an application under an id from NewApplication. A ResourceManager that knows the id
// answers with success and starts nothing, so after any error it is safe to repeat with the same id.
func (c *Client) Submit(ctx context.Context, id string, submission Submission) error {
	body, err := submission.encode(id)
	if err != nil {
		return err
	}
	return c.do(ctx, call{method: http.MethodPost, path: "apps", body: body})
}

// App looks one application up. See IsNotFound.
func (c *Client) App(ctx context.Context, id string) (App, error) {
	answer := appReply{wanted: id}
	err := c.do(ctx, call{method: http.MethodGet, path: "apps/" + id, reply: &answer})
	return answer.App, err
}

type appReply struct {
	App    App `json:"app"`
	wanted string
}

func (r *appReply) check() error {
	if r.App.ID != r.wanted {
		return fmt.Errorf("it is not about %s", r.wanted)
	}
	return r.App.check()
}

// Tagged lists the applications that carry a tag, ended ones too.
func (c *Client) Tagged(ctx context.Context, tag string) ([]App, error) {
	return c.list(ctx, tag, url.Values{})
}

// Active lists the applications that carry a tag and have not ended.
func (c *Client) Active(ctx context.Context, tag string) ([]App, error) {
	return c.list(ctx, tag, url.Values{"states": {activeStates}})
}

func (c *Client) list(ctx context.Context, tag string, query url.Values) ([]App, error) {
	query.Set("applicationTags", tag)
	query.Set("deSelects", "resourceRequests")
	var answer appsReply
	if err := c.do(ctx, call{method: http.MethodGet, path: "apps", query: query, reply: &answer}); err != nil {
		return nil, err
	}
	// A server that ignored the filter must not make another's application pass for ours.
	return slices.DeleteFunc(answer.Apps.Value.App, func(app App) bool {
		return !slices.Contains(strings.Split(app.Tags, ","), tag)
	}), nil
}

type appsReply struct {
	Apps member[struct {
		App []App `json:"app"`
	}] `json:"apps"`
}

func (r *appsReply) check() error {
	if !r.Apps.Present {
		return errors.New(`it has no "apps"`)
	}
	for _, app := range r.Apps.Value.App {
		if err := app.check(); err != nil {
			return err
		}
	}
	return nil
}

// Master is the container of an application's master.
type Master struct {
	Attempt   int    `json:"id"`
	Container string `json:"containerId"`
	NodeID    string `json:"nodeId"` // host:port
}

// Host is the master's node without its port.
func (m Master) Host() string {
	if host, _, err := net.SplitHostPort(m.NodeID); err == nil {
		return host
	}
	return m.NodeID
}

// FirstMaster finds the first container that the application's master was given. It is nil if there
// has been none.
func (c *Client) FirstMaster(ctx context.Context, id string) (*Master, error) {
	var answer attemptsReply
	if err := c.do(ctx, call{method: http.MethodGet, path: "apps/" + id + "/appattempts", reply: &answer}); err != nil {
		return nil, err
	}
	started := slices.DeleteFunc(answer.Attempts.Value.Attempt, func(m Master) bool { return m.Container == "" })
	if len(started) == 0 {
		return nil, nil
	}
	return new(slices.MinFunc(started, func(a, b Master) int { return cmp.Compare(a.Attempt, b.Attempt) })), nil
}

type attemptsReply struct {
	Attempts member[struct {
		Attempt []Master `json:"appAttempt"`
	}] `json:"appAttempts"`
}

func (r *attemptsReply) check() error {
	if !r.Attempts.Present {
		return errors.New(`it has no "appAttempts"`)
	}
	for _, master := range r.Attempts.Value.Attempt {
		if master.Container != "" && master.NodeID == "" {
			return errors.New("a container has no node")
		}
	}
	return nil
}

// Kill asks for an application to be stopped. That takes a while, and asking again is harmless.
func (c *Client) Kill(ctx context.Context, id string) error {
	return c.do(ctx, call{method: http.MethodPut, path: "apps/" + id + "/state", body: []byte(`{"state":"KILLED"}`)})
}
