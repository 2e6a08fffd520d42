package router_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
)

// books is an exact and naive account of a federation whose subclusters follow each plan. It reads only the
// record: inputs, outputs and facts. It shares no code with the router, and adds everything up anew each time.
type books struct {
	config *config.Config
	now    time.Duration // service time
	nodes  []*bookNode
	steps  map[string]int64 // thousandths of a vcore, by subcluster
	apps   []*bookApp       // those that are not closed
	seen   tally

	realising *claim // the claim that the last fact ended, which the next output must place
	handing   bool   // work for which room was kept has started in this step
	served    *want  // by the last output; one turn can write to several subclusters
}

// tally counts what has occurred, so that a test can show that its checks had something to check.
type tally map[string]int

func (t tally) missing(kinds ...string) []string {
	return slices.DeleteFunc(kinds, func(kind string) bool { return t[kind] > 0 })
}

type bookNode struct {
	events.Member
	subcluster string
}

type bookApp struct {
	*events.AppSubmitted
	seq      uint64
	priority int32
	paused   bool
	age      time.Duration // in the future while it waits to be tried again
	wants    []*want       // by id
	yieldsTo *want

	// Of the live attempt:
	home, label    string
	started, limit time.Duration
	stopping       bool
	stopBy         time.Duration
}

// want is the containers of one id. In this federation they run until their attempt ends, or they are lost.
type want struct {
	app   *bookApp
	id    int64
	size  triple
	count int
	boxes []*box
	sent  map[string]int32 // running totals, by subcluster

	held     bool
	since    time.Duration
	room     *facts.RoomReserved
	quota    *facts.QuotaReserved
	promised time.Duration // its first start
	claim    *claim
}

// box is a container that has been requested. It has a name once it is granted.
type box struct {
	want    *want
	node    *bookNode
	size    triple
	name    string
	leaving bool
	stopBy  time.Duration
}

func (w *want) homeless() bool { return w.id == 0 && w.app.home == "" }

// together counts the containers that must fit at once.
func (w *want) together() int64 {
	if w.homeless() {
		return int64(w.count)
	}
	return 1
}

func (w *want) String() string { return fmt.Sprintf("id %d of %s", w.id, w.app.App) }

func (b *books) app(name string) *bookApp {
	if at := slices.IndexFunc(b.apps, func(a *bookApp) bool { return a.App == name }); at >= 0 {
		return b.apps[at]
	}
	return nil
}

func (b *books) node(name string) *bookNode {
	if at := slices.IndexFunc(b.nodes, func(n *bookNode) bool { return n.Node == name }); at >= 0 {
		return b.nodes[at]
	}
	return nil
}

func (b *books) wants(yield func(*want) bool) {
	for _, app := range b.apps {
		for _, w := range app.wants {
			if !yield(w) {
				return
			}
		}
	}
}

func (b *books) policy(app *bookApp) *config.Policy { return b.config.Policy(app.Queue) }

func under(policy, entry *config.Policy) bool {
	return policy != nil && (policy == entry || under(policy.Parent, entry))
}

// check takes in one step, and returns the first promise that it breaks.
func (b *books) check(in *events.Input, decision *events.Decision) error {
	if len(decision.Outputs) == 0 || decision.Outputs[0].Data.Name() != "input.refused" {
		b.takeInput(in)
	}
	b.served = nil
	notes := decision.Notes
	for i := 0; i <= len(decision.Outputs); i++ {
		for ; len(notes) > 0 && notes[0].Before <= i; notes = notes[1:] {
			fact, err := facts.Decode(&notes[0])
			if err == nil {
				err = cmp.Or(b.checkRealised(), b.takeFact(fact))
			}
			if err != nil {
				return fmt.Errorf("%T%+v: %w", fact, fact, err)
			}
		}
		if i < len(decision.Outputs) {
			if err := b.takeOutput(decision.Outputs[i].Data); err != nil {
				return fmt.Errorf("%s: %w", describe(decision.Outputs[i].Data, 0), err)
			}
		}
	}
	if view, ok := in.Data.(*events.ViewChanged); ok && view.More || facts.Has[*facts.Unfinished](decision.Notes) {
		return b.checkRealised()
	}
	_, ticked := in.Data.(*events.Tick)
	return cmp.Or(b.checkRealised(), b.checkNothingIdle(), b.checkRightsUsed(ticked && len(decision.Outputs)+len(decision.Notes) == 0))
}

func (b *books) takeInput(in *events.Input) {
	b.handing = false
	switch data := in.Data.(type) {
	case *events.Tick:
		b.now += time.Duration(data.ElapsedMillis) * time.Millisecond
	case *events.ViewChanged:
		b.steps[data.Subcluster] = cmp.Or(tripleOf(data.Step)[1], vcore)
		for _, member := range data.Nodes {
			if b.node(member.Node) == nil {
				b.nodes = append(b.nodes, &bookNode{Member: member, subcluster: data.Subcluster})
			}
			b.node(member.Node).Member = member
			if w, _ := b.keptOn(b.node(member.Node)); w != nil && member.State != events.NodeRunning {
				w.room = nil
			}
		}
	case *events.AppSubmitted:
		app := &bookApp{AppSubmitted: data, seq: in.Seq, priority: data.Priority, age: b.now}
		app.wants = []*want{{app: app, size: tripleOf(data.Resource), count: int(data.Count), sent: map[string]int32{}}}
		b.apps = append(b.apps, app)
	case *events.ContainersAsked:
		app, ask := b.app(data.App), data.Asks[0]
		app.wants = append(app.wants, &want{app: app, id: ask.ID, size: tripleOf(ask.Resource), count: int(ask.Count), sent: map[string]int32{}})
	case *events.AppUpdated:
		for _, app := range b.apps {
			if app.Tenant == data.Tenant && (app.App == data.App || data.Set != "" && app.Set == data.Set) {
				app.priority, app.paused = *cmp.Or(data.Priority, &app.priority), *cmp.Or(data.Paused, &app.paused)
			}
		}
		for w := range b.wants {
			if w.app.paused {
				b.letGo(w)
			}
		}
	case *events.ContainersEnded:
		for w := range b.wants {
			w.boxes = slices.DeleteFunc(w.boxes, func(c *box) bool { return slices.Contains(data.Containers, c.name) })
		}
	}
}

func (b *books) letGo(w *want) { w.room, w.quota, w.claim, w.promised = nil, nil, nil, 0 }

func (b *books) hold(w *want) {
	if !w.held {
		w.held, w.since = true, b.now
	}
}

func (b *books) unhold(w *want) {
	b.letGo(w)
	w.held = false
	for _, app := range b.apps {
		if app.yieldsTo == w {
			app.yieldsTo = nil
		}
	}
}

func (b *books) endAttempt(app *bookApp) {
	app.home, app.stopping = "", false
	for _, w := range app.wants {
		b.unhold(w)
		w.boxes = nil
		clear(w.sent)
	}
}

func (b *books) takeFact(fact facts.Fact) error {
	about, ok := fact.(interface{ Named() facts.Demand })
	if !ok {
		return nil
	}
	w := b.app(about.Named().App).wants[about.Named().ID]
	switch f := fact.(type) {
	case *facts.RoomReserved:
		if w.room = nil; f.Subcluster != "" {
			w.room, w.promised = f, cmp.Or(w.promised, f.At)
			b.seen["room reserved"]++
			return b.checkOverdue(w)
		}
	case *facts.QuotaReserved:
		if w.quota = nil; f.Entry != "" {
			w.quota, w.promised = f, cmp.Or(w.promised, f.At)
			b.seen["quota reserved"]++
			return b.checkOverdue(w)
		}
	case *facts.Claimed:
		if f.Subcluster != "" {
			return b.takeClaim(w, f)
		}
		b.realising, w.claim = w.claim, nil
	case *facts.Stopped:
		return b.takeStopped(w)
	case *facts.Failed:
		w.app.age = f.RetryAt
		b.seen["retry"]++
	case *facts.Yielded:
		w.app.yieldsTo = b.app(f.To.App).wants[f.To.ID]
	case *facts.GivenUp:
		w.count = len(w.boxes)
		b.unhold(w)
	}
	return nil
}

func (b *books) takeOutput(output events.OutputData) error {
	_, name, _ := events.AppOf(output)
	app, served := b.app(name), b.served
	b.served = nil
	switch data := output.(type) {
	case *events.AppPlaced:
		w := app.wants[0]
		if app.home != "" {
			return fmt.Errorf("it still lives on %s", app.home)
		}
		err := b.checkChoice(w, data.Subcluster, data.Label)
		app.home, app.label, app.started, b.served = data.Subcluster, data.Label, b.now, w
		return err
	case *events.ContainersRequested:
		return b.takeRequest(app, data, served)
	case *events.AppHeld:
		b.hold(app.wants[0])
	case *events.ContainersHeld:
		if app.home != "" {
			b.hold(app.wants[data.ID])
		}
	case *events.ContainersMatched:
		boxes := app.wants[data.ID].boxes
		for _, c := range data.Containers {
			boxes[slices.IndexFunc(boxes, func(owed *box) bool { return owed.name == "" && owed.node.Node == c.Node })].name = c.Container
		}
	case *events.AppPreempted:
		return cmp.Or(b.checkRealised(), b.takePreempted(app, data))
	case *events.ContainersReleased:
		if data.Reason == events.ReasonFailed && app != nil && data.Subcluster == app.home {
			b.endAttempt(app)
		}
	case *events.AppClosed, *events.AppRejected:
		b.endAttempt(app)
		b.apps = slices.DeleteFunc(b.apps, func(a *bookApp) bool { return a == app })
	}
	return b.checkRealised()
}

func (b *books) takeRequest(app *bookApp, request *events.ContainersRequested, served *want) error {
	app.limit = time.Duration(request.MaxRuntime)
	for _, ask := range request.Asks {
		w := app.wants[ask.ID]
		more := ask.Count - w.sent[request.Subcluster]
		if ask.Name != events.Any || more == 0 {
			continue
		}
		if w != served || w.id != 0 {
			if err := cmp.Or(b.checkAllowed(w, request.Subcluster), b.checkTurn(w, app.label, w == served)); err != nil {
				return err
			}
		}
		if size := b.sizeOn(w, request.Subcluster); size != tripleOf(ask.Resource) {
			return fmt.Errorf("the subcluster hands out %v", size)
		}
		if err := b.takePlan(w, request.Subcluster, ask.Plan, more); err != nil {
			return err
		}
		if b.realising != nil && b.realising.want == w {
			b.seen["placed by "+string(b.realising.Reason)]++
			b.realising = nil
		}
		w.sent[request.Subcluster], b.served = ask.Count, w
		if b.letGo(w); len(w.boxes) == w.count {
			b.unhold(w)
		}
	}
	return b.checkRealised()
}

// sizeOn rounds a container up to what a subcluster hands out.
func (b *books) sizeOn(w *want, subcluster string) triple {
	size, step := w.size, b.steps[subcluster]
	size[1] = (size[1] + step - 1) / step * step
	return size
}

// counted says which containers a sum takes in. A claimed one has no box yet, and comes as one without a name.
type counted func(c *box, claimed bool) bool

func everything(*box, bool) bool          { return true }
func unclaimed(_ *box, claimed bool) bool { return !claimed }

// staying leaves out what has been preempted.
func staying(c *box, claimed bool) bool { return claimed || !c.leaving && !c.want.app.stopping }

func (b *books) sum(counts counted, where func(*box) bool) (sum triple) {
	for w := range b.wants {
		for _, c := range w.boxes {
			if where(c) && counts(c, false) {
				sum = sum.plus(c.size, 1)
			}
		}
		for i := 0; w.claim != nil && i < len(w.claim.boxes); i++ {
			if c := w.claim.boxes[i]; where(c) && counts(c, true) {
				sum = sum.plus(c.size, 1)
			}
		}
	}
	return sum
}

func (b *books) free(node *bookNode, counts counted) triple {
	return tripleOf(node.Capacity).plus(tripleOf(node.Others), -1).plus(b.sum(counts, func(c *box) bool { return c.node == node }), -1)
}

func (b *books) used(entry *config.Policy, counts counted) triple {
	return b.sum(counts, func(c *box) bool { return under(b.policy(c.want.app), entry) })
}

func (b *books) subclusters() []string { return slices.Sorted(maps.Keys(b.steps)) }

// String shows who has what, for whoever looks into a failure.
func (b *books) String() string {
	text := fmt.Sprintf("at %s under %s\n", b.now, b.config.Document())
	for _, node := range b.nodes {
		text += fmt.Sprintf("%s %s %q %s has %v of %v free\n", node.Node, node.Rack, node.Label, node.State, b.free(node, everything), tripleOf(node.Capacity))
	}
	for w := range b.wants {
		app := w.app
		text += fmt.Sprintf("%s %s %s priority %d %q: %d of %v, age %s, started %s, claim %t, on", w, app.Tenant, app.Queue, app.priority, b.labels(w), w.count, w.size, b.ageOf(w), app.started, w.claim != nil)
		for _, c := range w.boxes {
			if text += " " + c.node.Node; !staying(c, false) {
				text += " (leaving)"
			}
		}
		text += "\n"
	}
	return text
}
