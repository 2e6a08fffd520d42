package router_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// This file holds the books to the promises about room, quota, waiting and the fair order.

// trustedFor is how long after overdue work's first promised start estimates still let other work pass it.
const trustedFor = 3 * 24 * time.Hour

// within reports whether adding a size to what is used keeps to a limit, in the types that this names.
func within(limit resources.Resource, used, size triple) bool {
	for i, most := range tripleOf(limit) {
		if most > 0 && size[i] > 0 && used[i]+size[i] > most {
			return false
		}
	}
	return true
}

func (b *books) ageOf(w *want) time.Duration {
	switch {
	case w.homeless():
		return w.app.age
	case w.held:
		return w.since
	}
	return b.now
}

// takesTurns reports whether some of a want is missing, and only room or quota can be the cause.
func (b *books) takesTurns(w *want) bool {
	app := w.app
	if len(w.boxes) >= w.count || app.paused || app.stopping || w.claim != nil {
		return false
	}
	if w.homeless() {
		return app.age <= b.now && app.yieldsTo == nil
	}
	return app.home != ""
}

func (b *books) labels(w *want) (labels []string) {
	if !w.homeless() {
		return []string{w.app.label}
	}
	for _, label := range w.app.Label {
		if labels = append(labels, label); label == events.Any {
			labels = append(labels[:len(labels)-1], "", "fast")
		}
	}
	if labels == nil {
		return []string{""}
	}
	return labels
}

func (b *books) checkAllowed(w *want, subcluster string) error {
	policy := b.policy(w.app)
	boundary, bounded := b.config.Boundaries[w.app.Tenant]
	switch {
	case bounded && !slices.Contains(boundary, subcluster):
		return fmt.Errorf("%s is outside the boundary of %s", subcluster, w.app.Tenant)
	case b.now < b.ageOf(w)+policy.Overflow[subcluster] && b.realising == nil:
		return fmt.Errorf("%s is for overflow, and the work has waited %s", subcluster, b.now-b.ageOf(w))
	case !w.homeless() && subcluster != w.app.home && (w.id == 0 || policy.Split == config.SplitHome) && b.realising == nil:
		return fmt.Errorf("%s is not its home", subcluster)
	}
	return nil
}

// sight says what a search for room goes by.
type sight struct {
	counts  counted
	standby bool
	rack    string // the only one, if it is set
	// heedless ignores reservations. Otherwise all that is kept for other work counts as taken, unless a
	// max_runtime is sure to end this work in time.
	heedless bool
}

func (b *books) endsBy(w *want, at time.Duration) bool {
	limit := cmp.Or(time.Duration(w.app.MaxRuntime), b.policy(w.app).DefaultRuntime)
	return w.homeless() && limit > 0 && b.now+limit <= at
}

// fitsOn reports whether n containers of a want have room and quota on a subcluster.
func (b *books) fitsOn(w *want, n int64, subcluster, label string, s sight) bool {
	size := b.sizeOn(w, subcluster)
	for entry := b.policy(w.app); entry != nil; entry = entry.Parent {
		if entry.Quota == nil {
			continue
		}
		used := b.used(entry, s.counts)
		for other := range b.wants {
			if r := other.quota; r != nil && r.Entry == entry.Entry && other != w && !s.heedless && !b.endsBy(w, r.At) {
				used = used.plus(other.size, other.together())
			}
		}
		if !within(entry.Quota, used, triple{}.plus(size, n)) {
			return false
		}
	}
	holds := map[string]int64{}
	for _, node := range b.nodes {
		if node.subcluster != subcluster || node.Label != label || node.State != events.NodeRunning && (node.State != events.NodeStandby || !s.standby) {
			continue
		}
		free, rack := b.free(node, s.counts), ""
		if other, kept := b.keptOn(node); other != nil && other != w && !s.heedless && !b.endsBy(w, other.room.At) {
			free = free.plus(kept, -1)
		}
		if w.id == 0 && w.app.Within != "" {
			rack = node.Rack
		}
		if s.rack != "" && rack != s.rack {
			continue
		}
		if holds[rack] += free.holds(size); holds[rack] >= n {
			return true
		}
	}
	return false
}

// keptOn returns the work for which room is reserved on a node, and how much.
func (b *books) keptOn(node *bookNode) (*want, triple) {
	for w := range b.wants {
		for i := 0; w.room != nil && i < len(w.room.Nodes); i++ {
			if spot := w.room.Nodes[i]; spot.Node == node.Node {
				return w, triple{}.plus(b.sizeOn(w, node.subcluster), int64(spot.Containers))
			}
		}
	}
	return nil, triple{}
}

// roomFor names a subcluster on which a want could start under one of some labels, or returns "".
func (b *books) roomFor(w *want, labels []string, s sight) string {
	if w.id == 0 && !w.homeless() && w.app.Within != "" {
		return "" // which rack must take a lost container's successor is left to the scenarios
	}
	for _, subcluster := range b.subclusters() {
		if b.checkAllowed(w, subcluster) == nil && slices.ContainsFunc(labels, func(label string) bool { return b.fitsOn(w, w.together(), subcluster, label, s) }) {
			return subcluster
		}
	}
	return ""
}

// checkNothingIdle checks that no work waits while room for it is idle and unreserved.
func (b *books) checkNothingIdle() error {
	for w := range b.wants {
		if !b.takesTurns(w) {
			continue
		}
		if !w.held {
			return fmt.Errorf("%s waits, and has not been told", w)
		}
		if subcluster := b.roomFor(w, b.labels(w), sight{counts: everything, standby: true}); subcluster != "" {
			return fmt.Errorf("%s waits, though room for it is idle on %s", w, subcluster)
		}
	}
	return nil
}

func (b *books) checkOverdue(w *want) error {
	if !w.held || b.now < b.ageOf(w)+b.policy(w.app).OvertakeLimit {
		return fmt.Errorf("%s is not overdue", w)
	}
	return nil
}

// checkChoice checks the home and the label of a new attempt.
func (b *books) checkChoice(w *want, subcluster, label string) error {
	labels := b.labels(w)
	at := slices.Index(labels, label)
	switch {
	case at < 0:
		return fmt.Errorf("it wants the labels %q", labels)
	case b.realising != nil:
	case !b.takesTurns(w):
		return fmt.Errorf("it is paused, or not due")
	case b.roomFor(w, labels[:at], sight{counts: everything}) != "":
		return fmt.Errorf("a label that it prefers has room")
	case !b.fitsOn(w, w.together(), subcluster, label, sight{counts: everything, heedless: true}) && b.roomFor(w, labels, sight{counts: everything}) != "":
		return fmt.Errorf("it needs nodes on standby, though running ones would do")
	}
	b.seen["second label"] += min(at, 1)
	if _, ok := b.policy(w.app).Overflow[subcluster]; ok {
		b.seen["overflow"]++
	}
	return cmp.Or(b.checkAllowed(w, subcluster), b.checkTurn(w, label, false))
}

// takePlan books more containers, each within its node's room and all quotas above it.
func (b *books) takePlan(w *want, subcluster string, plan events.Plan, more int32) error {
	counts, size := everything, b.sizeOn(w, subcluster)
	if b.realising != nil { // of two claims, the first to fit goes first
		counts = unclaimed
	}
	first := len(w.boxes) == 0 && w.id == 0 && int(more) == w.count
	for _, planned := range plan {
		node := b.node(planned.Node)
		if node.subcluster != subcluster || node.Label != w.app.label || node.State != events.NodeRunning && node.State != events.NodeStandby {
			return fmt.Errorf("%s is not a node that it can use: %+v", node.Node, node.Member)
		}
		if first && w.app.Within != "" && node.Rack != b.node(plan[0].Node).Rack {
			return fmt.Errorf("the plan %v spans racks", plan)
		}
		b.seen["placed on "+string(node.State)]++
		for range planned.Count {
			if free := b.free(node, counts); !free.covers(size) {
				return fmt.Errorf("it is beyond the room of %s, which has %v free", node.Node, free)
			}
			for entry := b.policy(w.app); entry != nil; entry = entry.Parent {
				if used := b.used(entry, counts); !within(entry.Quota, used, size) {
					return fmt.Errorf("it is over the quota of %s, which uses %v", entry.Entry, used)
				}
			}
			w.boxes, more = append(w.boxes, &box{want: w, node: node, size: size}), more-1
		}
		if err := b.checkMayPass(w, node); err != nil {
			return err
		}
	}
	if more != 0 || len(w.boxes) > w.count {
		return fmt.Errorf("the plan %v is not for what was requested, or that is more than was wanted", plan)
	}
	return nil
}

// checkMayPass checks work that has just been put on a node. If that is kept for work whose start has slipped too
// far, all that has come since without a max_runtime that ends it in time must fit in what is left over.
func (b *books) checkMayPass(w *want, node *bookNode) error {
	other, kept := b.keptOn(node)
	if other == nil || other == w || b.realising != nil {
		return nil
	}
	b.seen["passed a reservation"]++
	late := func(c *box) bool {
		app := c.want.app
		return c.node == node && app.started > other.promised+trustedFor && (app.limit == 0 || app.started+app.limit > other.room.At)
	}
	if b.now > other.promised+trustedFor {
		b.seen["passed a strict reservation"]++
	}
	if late(w.boxes[len(w.boxes)-1]) && !tripleOf(node.Capacity).plus(kept, -1).covers(b.sum(unclaimed, late)) {
		return fmt.Errorf("it passes %s on an estimate, %s after that was to start", other, b.now-other.promised)
	}
	return nil
}

// checkTurn checks that no work which could start under a label comes before the work that does.
func (b *books) checkTurn(w *want, label string, sameTurn bool) error {
	b.handing = b.handing || w.room != nil
	if sameTurn || b.realising != nil || w.room != nil || w.quota != nil {
		return nil
	}
	for other := range b.wants {
		if other == w || !other.held || !b.contends(other, label) || b.roomFor(other, []string{label}, sight{counts: everything, standby: true}) == "" {
			continue
		}
		order, by := b.compare(other, w, label)
		outranks := by == "priority" || by == "age" && w.homeless() && !other.homeless()
		if other.room != nil || other.quota != nil {
			order, by = -1, "its reservation"
		} else if order < 0 && b.handing && !outranks && b.now >= b.ageOf(w)+b.policy(w.app).OvertakeLimit {
			order, by = 1, "taking over"
		}
		if order < 0 {
			return fmt.Errorf("it is the turn of %s, by %s", other, by)
		}
		b.seen["turn by "+by]++
	}
	return nil
}

func (b *books) contends(w *want, label string) bool {
	return b.takesTurns(w) && slices.Contains(b.labels(w), label)
}

// party is one level of the share tree: an entry, a tenant's work in an entry's own queues, or one of those queues.
type party struct {
	entry         *config.Policy
	tenant, queue string
}

// parties lists the levels above an application, from the root down.
func (b *books) parties(app *bookApp) []party {
	entry := b.policy(app)
	parties := []party{{entry, app.Tenant, app.Queue}, {entry, app.Tenant, ""}}
	for ; entry != nil; entry = entry.Parent {
		parties = append(parties, party{entry: entry})
	}
	slices.Reverse(parties)
	return parties
}

// standing returns a party's dominant share of a label over its weight, and its first waiting work there.
func (b *books) standing(p party, label string) (share, weight float64, first *want) {
	used := b.sum(everything, func(c *box) bool {
		return c.node.Label == label && slices.Contains(b.parties(c.want.app), p)
	})
	var capacity triple
	for _, node := range b.nodes {
		if node.Label == label && node.State == events.NodeRunning {
			capacity = capacity.plus(tripleOf(node.Capacity), 1)
		}
	}
	for i := range used {
		if capacity[i] > 0 {
			share = max(share, float64(used[i])/float64(capacity[i]))
		}
	}
	if weight = 1; p.tenant == "" && p.entry.Share > 0 {
		weight = float64(p.entry.Share) / config.ShareOne
	}
	for w := range b.wants {
		if w.held && b.contends(w, label) && slices.Contains(b.parties(w.app), p) && (first == nil || b.compareInLine(w, first) < 0) {
			first = w
		}
	}
	return share / weight, weight, first
}

// compare is the fair order, and names what decided. It is 0 where rounding might.
func (b *books) compare(v, w *want, label string) (order int, by string) {
	ours, theirs := b.parties(v.app), b.parties(w.app)
	for i, p := range ours {
		if p == theirs[i] {
			continue
		}
		a, weightA, firstA := b.standing(p, label)
		c, weightC, firstC := b.standing(theirs[i], label)
		switch {
		case math.Abs(a-c) < 1e-9 && (weightA == weightC || a == 0) && firstC != nil:
			return b.compareInLine(firstA, firstC), "a tie"
		case math.Abs(a-c) < 1e-9:
			return 0, "nothing"
		case p.queue != "":
			return cmp.Compare(a, c), "queue"
		case p.tenant != "" && theirs[i].tenant != "":
			return cmp.Compare(a, c), "tenant"
		}
		return cmp.Compare(a, c), "entry"
	}
	if v.app.priority != w.app.priority {
		return b.compareInLine(v, w), "priority"
	}
	return b.compareInLine(v, w), "age"
}

func (b *books) compareInLine(v, w *want) int {
	asksFirst := func(w *want) int {
		if w.homeless() {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(w.app.priority, v.app.priority), asksFirst(v)-asksFirst(w),
		cmp.Compare(b.ageOf(v), b.ageOf(w)), cmp.Compare(v.app.seq, w.app.seq), cmp.Compare(v.id, w.id))
}
