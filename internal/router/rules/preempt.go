package rules

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/textfile"
)

// Preemption is the work to stop so that a waiting demand fits, and the room that this then has.
type Preemption struct {
	Claim *facts.Claimed
	cost  cost
}

// Victim is one container of an ask, or with a nil Container all of an application.
type Victim struct {
	App       *state.App
	Container *state.Container
}

// right is a claimant's ground for preempting.
type right struct {
	reason events.Reason
	entry  *shares.Entry // whose guarantee it is
	want   int64         // the most containers that it covers
}

// rights lists a demand's grounds, the strongest first.
func rights(d *state.Demand) (rights []right) {
	want := d.Together()
	if !d.Homeless() {
		want = d.Gap()
	}
	entry := d.App.Account.Entry
	for e := entry; e != nil && e.Guaranteed; e = e.Parent {
		if n := guaranteed(e, d.Size.Vector); n >= d.Together() {
			rights = append(rights, right{events.ReasonGuarantee, e, min(n, want)})
		}
	}
	if entry.Policy.Preempt == config.PreemptPriority {
		rights = append(rights, right{events.ReasonPriority, entry, want})
	}
	return rights
}

// guaranteed counts how many more containers of a size an entry's guarantee covers. One that names none of
// their types covers none.
func guaranteed(e *shares.Entry, size resources.Vector) int64 {
	if n := shares.Within(e.Guarantee, room.Add(slices.Clone(e.Used), e.Leaving, -1), size); n != shares.Unlimited {
		return n
	}
	return 0
}

// Budget bounds the work of looking for victims in one step, in containers looked at.
type Budget int

// StepBudget is a few tens of milliseconds.
const StepBudget Budget = 400_000

// Preempt returns what to stop for a demand that lacks only room or quota, or nil if it has no right to, or
// nothing would help.
func Preempt(s *state.State, d *state.Demand, budget *Budget) *Preemption {
	if d.Size == nil {
		return nil
	}
	// Another's claim may just have freed room under a label that is tried later.
	if len(s.LabelsOf(d)) > 1 && new(Evaluate(s, d)).Placeable() {
		return nil
	}
	for _, r := range rights(d) {
		if p := preemptBy(s, d, r, budget); p != nil {
			return p
		}
	}
	return nil
}

// preemptBy looks among the cheapest work of each account first, and among more only if that is not enough.
func preemptBy(s *state.State, d *state.Demand, r right, budget *Budget) *Preemption {
	for _, label := range s.LabelsOf(d) {
		v := on(s, d, label, s.Standings.All)
		if !AwaitsRoom(v.Reason) || v.Final || r.reason == events.ReasonGuarantee && guaranteed(r.entry, leastSize(s, v.Size, v.Wanting).Vector) < v.Count {
			continue
		}
		h := &hunt{Work: v.Work, right: r, budget: budget}
		for depth, all := 64, false; !all && *budget > 0; depth *= 8 {
			all = h.gather(depth)
			if p := h.cheapest(v.Wanting); p != nil {
				return p
			}
		}
	}
	return nil
}

// Claimants lists, in fair order, the waiting work under a label that may have a right to preempt.
func Claimants(s *state.State, b *backlog.Backlog, label string) (claimants []*state.Demand) {
	const most = 256
	lowest := map[*shares.Entry]int32{}
	for _, account := range s.Accounts {
		for app := range account.Running {
			if least, ok := lowest[account.Entry]; !ok || app.Priority < least {
				lowest[account.Entry] = app.Priority
			}
			break
		}
	}
	admit := func(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
		least, runs := lowest[scope.Entry]
		may := scope.Account == nil || scope.Entry.Policy.Preempt == config.PreemptPriority && runs && need.Priority() > least
		for e := scope.Entry; !may && e != nil && e.Guaranteed; e = e.Parent {
			may = e.Guarantee != nil && shares.Within(e.Guarantee, room.Add(slices.Clone(e.Used), e.Leaving, -1), need.Total) > 0
		}
		if !may {
			return state.Set{}
		}
		return mightUse(s, scope, need, among)
	}
	entitled := func(d *state.Demand, _ state.Set) bool { return len(rights(d)) > 0 }
	for d := range b.Each(backlog.Search{Label: label, Among: s.Standings.All, Admit: admit, Accept: entitled}) {
		claimants = append(claimants, d)
		if len(claimants) == most {
			break
		}
	}
	return claimants
}

// Untold yields a claim's victims that still run, and have not been told to stop.
func Untold(s *state.State, c *state.Claim) iter.Seq[Victim] {
	return func(yield func(Victim) bool) {
		for _, named := range c.Fact.Victims {
			v := Victim{App: s.App(named.Tenant, named.App)}
			if v.App == nil || v.App.Attempt != named.Attempt || v.App.Home == nil || v.App.Phase == state.Stopping {
				continue
			}
			v.Container = v.App.Container(s.Subcluster(named.Subcluster), named.Container)
			if (named.Container == "" || v.Container != nil && v.Container.Part != nil && !v.Container.Leaving) && !yield(v) {
				return
			}
		}
	}
}

func (v Victim) name() facts.Victim {
	named := facts.Victim{Tenant: v.App.Tenant(), App: v.App.Name, Attempt: v.App.Attempt}
	if v.Container != nil {
		named.Subcluster, named.Container = v.Container.Subcluster.Name, v.Container.Name
	}
	return named
}

// Realise returns the verdict and the nodes with which a claim that is ready becomes a placement.
func Realise(s *state.State, c *state.Claim) (v Verdict, plan events.Plan, rack string) {
	d := c.For
	v.Work = Work{State: s, Demand: d, Size: d.Size, Count: c.Count, Label: c.Pool.Label, homing: d.Homeless()}
	v.Home, v.Reason, v.Local = c.Pool.Subcluster, events.ReasonPreempting, d.App.Wishes.Strict() && heeds(d.App)
	for _, spot := range c.Spots {
		if !spot.Node.Summed() {
			plan = append(plan, events.Planned{Node: spot.Node.Node, Count: spot.Count})
		}
		if v.homing && d.App.Wishes.OneRack {
			rack = spot.Node.Rack
		}
	}
	return v, plan, rack
}

// Words tells a claim's victim why it is stopped. It names the claimant's queue, and nothing else of it.
func Words(c *state.Claim) string {
	queue := c.For.App.Account.Queue
	switch c.Fact.Reason {
	case events.ReasonGuarantee:
		return "queue " + queue + " takes back room that it is guaranteed and had lent"
	case events.ReasonPriority:
		return "work of a higher priority in queue " + queue + " needs its room or quota"
	}
	return "for " + textfile.FormatDuration(DeadlockAfter) + " its tenant's applications held only their first containers, and all waited for more"
}

// Summary tells the claimant what is stopped for it, without naming any of that.
func (p *Preemption) Summary() string {
	apps, containers := 0, 0
	for _, victim := range p.Claim.Victims {
		if victim.Container == "" {
			apps++
		} else {
			containers++
		}
	}
	var stopped []string
	for _, some := range []struct {
		n    int
		noun string
	}{{apps, "application"}, {containers, "container"}} {
		if some.n > 0 {
			stopped = append(stopped, strconv.Itoa(some.n)+" "+some.noun+"s"[:min(some.n-1, 1)])
		}
	}
	if stopped == nil {
		return "it has room on " + p.Claim.Subcluster + " once work that is being stopped there has ended"
	}
	return fmt.Sprintf("it preempts %s by %s, and then has room on %s", strings.Join(stopped, " and "), p.Claim.Reason, p.Claim.Subcluster)
}

// Standing is how a claim stands.
type Standing uint8

// The standings of a claim.
const (
	Awaited Standing = iota // preempted work still has its room or quota
	Ready
	Void // its nodes, room or quota have gone for good
)

// Stand judges a claim. Other claims do not stand in its way: whichever fits first goes first.
func Stand(s *state.State, c *state.Claim) Standing {
	d, sub := c.For, c.Pool.Subcluster
	w := Work{State: s, Demand: d, Label: c.Pool.Label, homing: d.Homeless()}
	unheard := s.Standings.Unheard.Has(sub.Index)
	if w.eligible(state.Only(sub.Index)).Empty() && !unheard {
		return Void
	}
	standing := Ready
	lacks := func(leaving bool) {
		standing = Void
		if leaving {
			standing = Awaited
		}
	}
	for _, spot := range c.Spots {
		node := spot.Node
		if node.Pool != c.Pool || node.State != events.NodeRunning {
			return Void
		}
		free, leaving := slices.Clone(node.Room.Free()), false
		for _, other := range node.Spots {
			leaving = leaving || other.Leaving()
			if other.Part == nil {
				free = room.Add(free, other.Size.Vector, int64(other.Count))
			}
		}
		if node.Summed() && leaving || !node.Summed() && room.HowMany(c.Size.Vector, free) < int64(spot.Count) {
			lacks(leaving || s.Now < c.Fact.Until)
		}
		if standing == Void {
			return Void
		}
	}
	for e := d.App.Account.Entry; e != nil && e.Limited && standing != Void; e = e.Parent {
		used := s.Unclaimed(e)
		if shares.Within(e.Quota, used, c.Size.Vector) < c.Count {
			lacks(!e.Leaving.IsZero())
		}
	}
	if standing == Ready && (unheard || d.Gap() < c.Count) {
		lacks(unheard)
	}
	return standing
}
