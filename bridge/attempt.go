package bridge

import (
	"log/slog"
	"slices"
	"time"

	"github.com/heddle-io/heddle/bridge/internal/naming"
	"github.com/heddle-io/heddle/internal/events"
)

// attemptID is what a container's name says of its attempt.
type attemptID struct {
	Key  string `json:"key"`
	Life int    `json:"life,omitzero"`
}

// attemptRecord is what must be known of an attempt after a restart.
type attemptRecord struct {
	attemptID
	// These are empty while the attempt is known only from the names of its containers.
	Tenant string `json:"tenant,omitempty"`
	App    string `json:"app,omitempty"`
	Number int32  `json:"number,omitzero"`
	Set    string `json:"set,omitempty"`
	// Home says that the submission's own containers run here, so that this bridge gives the verdict.
	Home bool `json:"home,omitzero"`

	// Each of these closes the attempt: nothing more of it starts, and what runs is stopped.
	Verdict  *verdict      `json:"verdict,omitzero"`
	Released events.Reason `json:"released,omitempty"`
	Unwanted bool          `json:"unwanted,omitzero"` // Heddle's demand did not list it
	Former   bool          `json:"former,omitzero"`   // it belongs to a federation whose streams are gone

	// Settled is when Heddle had been told all there is to tell, and SettledSeq how far its log had then come.
	Settled    time.Time `json:"settled,omitzero"`
	SettledSeq uint64    `json:"settled_seq,omitzero"`
	// Cleared says that its containers have been removed from the cluster.
	Cleared bool `json:"cleared,omitzero"`
}

// verdict is how an attempt ended here.
type verdict struct {
	Refused  bool           `json:"refused,omitzero"`  // it may run elsewhere
	Outcome  events.Outcome `json:"outcome,omitempty"` // empty when that is unknown
	ExitCode *int32         `json:"exit_code,omitzero"`
	Message  string         `json:"message,omitempty"`
}

// attempt is a record, and what a restart may forget.
type attempt struct {
	attemptRecord
	asks map[int64]*ask
	// request is the last one, without its asks. It is nil unless Heddle is known to want the attempt.
	request *events.ContainersRequested
	trace   events.Trace
	// seq is the log sequence at which Heddle last spoke of it, after that reading of demand. A restore makes one
	// from an earlier reading meaningless.
	seq     uint64
	reading int

	live        int          // containers that have not ended
	uncleared   int          // containers that have not been removed
	raised      []*ask       // that may lack containers
	unreported  []*container // that Heddle may have to be told about
	verdictSent bool
	settling    bool
	dirty       bool
	// changed, if not nil, is closed at the attempt's next change.
	changed chan struct{}
}

// ask is the containers of one id. Those of id 0, the submission's own, are a gang: they stand or fall together.
type ask struct {
	id         int64
	containers []*container
	unstarted  []*container // that may still be Absent, by serial
	serials    map[int]bool
	next       int // no serial below it is free
	live       int
	refused    int // containers that never ran, and do not count as started
	lost       int

	// The rest is from Heddle's requests.
	total  events.RequestedAsk            // the "*" entry, with the last payload and what is left of the plan
	places map[string]events.RequestedAsk // the entries that name a node or a rack
	// seq is the log sequence of the last, which came after that reading of demand.
	seq     uint64
	reading int
	// unsure says that its next containers may have been started before, and granted how many of them surely were.
	unsure  bool
	granted int
}

func (a *attempt) ask(id int64) *ask {
	if a.asks[id] == nil {
		if a.asks == nil {
			a.asks = map[int64]*ask{}
		}
		a.asks[id] = &ask{id: id, serials: map[int]bool{}}
	}
	return a.asks[id]
}

func (a *attempt) containers(yield func(*container) bool) {
	for _, k := range a.asks {
		for _, c := range k.containers {
			if !yield(c) {
				return
			}
		}
	}
}

func (a *attempt) closed() bool { return a.Verdict != nil || a.abandoned() }

// abandoned reports whether it was Heddle that closed the attempt.
func (a *attempt) abandoned() bool { return a.Released != "" || a.Unwanted || a.Former }

func (b *bridge) log(a *attempt) *slog.Logger {
	return b.Logger.With("tenant", a.Tenant, "app", a.App, "attempt", a.Number)
}

// touch has an attempt advanced in this turn.
func (b *bridge) touch(a *attempt) {
	if !a.dirty {
		a.dirty = true
		b.dirty = append(b.dirty, a)
	}
}

func (b *bridge) saveAttempt(a *attempt) {
	b.save(entry{Attempt: &a.attemptRecord})
	b.touch(a)
}

// advance does what an attempt needs next. Its cost follows what has changed, not what the attempt has.
func (b *bridge) advance(a *attempt) {
	if a.changed != nil {
		close(a.changed)
		a.changed = nil
	}
	if b.readings == 0 {
		return
	}
	for len(a.raised) > 0 {
		b.fill(a, pop(&a.raised))
	}
	b.judge(a)
	// An attempt known only from containers that ended by themselves stays open: Heddle may yet ask for it.
	if a.request == nil && !a.closed() && (a.live > 0 || a.Tenant != "") {
		a.Unwanted = true
		b.closeAttempt(a)
		b.log(a).Info("stopping what Heddle does not want", "containers", a.live)
	}
	b.report(a)
	if a.request == nil && a.live == 0 && a.Settled.IsZero() && !a.settling {
		a.settling = true
		b.afterReports(func() { b.settle(a) })
	}
}

// fill adds containers until the ask has had as many as Heddle wants.
func (b *bridge) fill(a *attempt, k *ask) {
	var vacant []int
	for !a.closed() && len(k.containers)-k.refused < int(k.total.Count) {
		for k.serials[k.next] {
			k.next++
		}
		name := naming.Name{Owner: b.owner, Attempt: a.Key, Life: a.Life, Ask: k.id, Serial: k.next, Index: k.next}
		if k.id == 0 && k.next >= k.granted {
			if vacant == nil {
				vacant = k.vacantIndexes(int(k.total.Count))
			}
			name.Index = pop(&vacant)
		}
		c := b.add(name)
		c.Resources, c.planned = ResourcesOf(k.total.Resource), k.takePlanned()
		c.Granted = c.serial < k.granted
		c.untried = !k.unsure && !c.Granted
		c.doubted = !c.untried
		if k.unsure && b.blank {
			c.notBefore = b.started.Add(b.traits.StartLag)
		}
		b.schedule(c)
	}
	k.unsure = false
}

// vacantIndexes lists the indexes below limit that no container holds, or only lost ones.
func (k *ask) vacantIndexes(limit int) (vacant []int) {
	held := map[int]bool{}
	for _, c := range k.containers {
		held[c.index] = held[c.index] || c.State != Lost && c.State != replaced
	}
	for index := range limit {
		if !held[index] {
			vacant = append(vacant, index)
		}
	}
	return vacant
}

func (k *ask) takePlanned() string {
	for len(k.total.Plan) > 0 {
		if first := &k.total.Plan[0]; first.Count > 0 {
			first.Count--
			return first.Node
		}
		k.total.Plan = k.total.Plan[1:]
	}
	return ""
}

// judge gives the verdict on a gang of which nothing runs any more, unless a replacement is to come.
func (b *bridge) judge(a *attempt) {
	gang := a.asks[0]
	if !a.Home || a.Verdict != nil || gang == nil || gang.live > 0 {
		return
	}
	var last *container
	awaited := gang.vacantIndexes(len(gang.containers))
	for _, c := range gang.containers {
		switch {
		case c.blame() != nil, c.stopped() && a.abandoned():
			return
		case c.State == Lost && !c.stopped():
			if _, vacant := slices.BinarySearch(awaited, c.index); vacant {
				return
			}
		case c.State == Exited && !c.stopped():
			last = c
		}
	}
	if last != nil {
		b.decide(a, &verdict{Outcome: events.OutcomeSucceeded, ExitCode: new(int32(0)), Message: last.Message})
	} else if !a.abandoned() && slices.ContainsFunc(gang.containers, (*container).stopped) {
		b.decide(a, &verdict{Message: "its containers were released"})
	}
}

// blame returns the verdict that the end of one of a gang's containers forces on all of them, if it does.
func (c *container) blame() *verdict {
	switch {
	case c.stopped():
		return nil
	case c.State == Exited && c.ExitCode != 0:
		return &verdict{Outcome: events.OutcomeFailed, ExitCode: new(int32(c.ExitCode)), Message: c.Message}
	case c.State == Failed:
		return &verdict{Outcome: events.OutcomeFailed, Message: c.Message}
	case c.State == Refused:
		return &verdict{Refused: true, Message: c.Message}
	case c.State == vanished:
		return &verdict{Message: c.Message}
	}
	return nil
}

// blameGang ends an attempt at the first bad end in its gang.
func (b *bridge) blameGang(c *container) {
	if a, v := c.attempt, c.blame(); v != nil && c.ask.id == 0 && a.Home && !a.closed() {
		b.decide(a, v)
	}
}

func (b *bridge) decide(a *attempt, v *verdict) {
	a.Verdict = v
	b.closeAttempt(a)
	if v.Refused {
		b.then(func() { b.log(a).Warn("refused", "reason", v.Message) })
	}
}

// closeAttempt acts on a record that has just been marked as closed.
func (b *bridge) closeAttempt(a *attempt) {
	a.request = nil
	b.saveAttempt(a)
	for _, k := range a.asks {
		k.total, k.places = events.RequestedAsk{}, nil
	}
	// After an outcome the rest are stopped only once Heddle has it. A bridge that lost its ledger in between could
	// not tell their exit codes from the one that counts.
	if a.abandoned() || a.Verdict.Refused {
		b.stopAll(a)
	}
}

func (b *bridge) stopAll(a *attempt) {
	for c := range a.containers {
		b.stop(c)
	}
}
