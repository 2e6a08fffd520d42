package audit

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
)

// The changes of subclusters' states are read backwards from a decision, a page of commits at a time.
const (
	viewPage     = 64
	maxViewPages = 64
)

// verdict is what app.placed, app.held and app.rejected have in common.
type verdict struct {
	queue    string
	excluded events.Excluded
	placed   *events.AppPlaced // or nil
}

// chooser rebuilds what the router saw at a decision, without replaying: states and room from the
// commit's room log, weights from the config then in force, and marks from the subcluster.changed events.
type chooser struct {
	record      index
	configs     map[uint64]*config.Config // by the sequence of their config.applied
	viewCommits []uint64
	viewPages   map[int][]*events.OutputEvent
}

func newChooser(record index, viewCommits []uint64) *chooser {
	return &chooser{record, map[uint64]*config.Config{0: config.Default()}, viewCommits, map[int][]*events.OutputEvent{}}
}

// choice leaves out how subclusters came to their states, which has operators' words, unless withChanges is set.
func (c *chooser) choice(ctx context.Context, commit *journal.Commit, decision *events.OutputEvent, v verdict, withChanges bool) (*Choice, error) {
	cfg, err := c.config(ctx, commit.ConfigAt(decision.LogSeq))
	if err != nil {
		return nil, err
	}
	policy := cfg.Policy(v.queue)
	choice := &Choice{Entry: policy.Entry, Route: string(policy.Route)}
	if placed, ok := decision.Data.(*events.AppPlaced); ok && placed.Reason == events.ReasonRecalled {
		return choice, nil // No subclusters were compared.
	}

	var complete bool
	choice.Subclusters, complete = standings(commit, decision, v)
	for i := range choice.Subclusters {
		s := &choice.Subclusters[i]
		s.Chosen, s.Weight = v.placed != nil && v.placed.Subcluster == s.Subcluster, 1
		if policy.Weights != nil {
			s.Weight = policy.Weights[s.Subcluster]
		}
		if at := slices.IndexFunc(v.excluded, func(e events.Exclusion) bool { return e.Subcluster == s.Subcluster }); at >= 0 {
			s.Excluded = v.excluded[at].Reason
		}
	}
	if len(v.excluded) > 0 && v.excluded[0].Subcluster == "" {
		choice.PassedOver, complete = v.excluded, false
	}
	if v.placed != nil {
		choice.addDraw(v.placed, complete)
	}
	if !withChanges {
		return choice, nil
	}
	return choice, c.addChanges(ctx, choice.Subclusters, commit.Seq, decision)
}

// standings lists the subclusters in name order. A room log is left out of a record that has no room
// for it, and not every decision has one: the list then has only the
// subclusters that the decision itself names, without state or room.
func standings(commit *journal.Commit, decision *events.OutputEvent, v verdict) (list []Standing, complete bool) {
	rooms, err := router.RoomsAt(commit.RoomsAt(decision.LogSeq), decision.LogSeq, decision.Index)
	for _, room := range rooms {
		list = append(list, Standing{Subcluster: room.Subcluster, State: room.State, Capacity: room.Capacity, Free: room.Free})
	}
	if err == nil {
		return list, true
	}
	if v.placed != nil {
		list = append(list, Standing{Subcluster: v.placed.Subcluster})
	}
	for _, e := range v.excluded {
		if e.Subcluster != "" {
			list = append(list, Standing{Subcluster: e.Subcluster})
		}
	}
	slices.SortFunc(list, func(a, b Standing) int { return cmp.Compare(a.Subcluster, b.Subcluster) })
	return list, false
}

// addDraw shows the draw that a placement records. If all the candidates are known it deals out the
// tickets too, provided that this leads to the subcluster that was chosen: a rule may have narrowed the
// draw to some of them.
func (c *Choice) addDraw(placed *events.AppPlaced, complete bool) {
	if placed.Reason != events.ReasonWeighted && placed.Reason != events.ReasonUniform {
		return
	}
	if placed.Draw != 0 {
		c.Draw = &WeightedDraw{Fraction: float64(placed.Draw>>11) / (1 << 53)}
	}
	if !complete {
		return
	}
	var candidates []*Standing
	var tickets, chosenFrom, chosenTo uint64
	for i := range c.Subclusters {
		s := &c.Subclusters[i]
		if s.Excluded != "" || s.State != events.SubclusterActive {
			continue
		}
		held := s.Weight
		if placed.Reason == events.ReasonUniform {
			held = 1
		}
		if s.Chosen {
			chosenFrom, chosenTo = tickets, tickets+held
		}
		candidates, tickets = append(candidates, s), tickets+held
	}
	if c.Draw != nil {
		ticket, _ := bits.Mul64(placed.Draw, tickets)
		if ticket < chosenFrom || ticket >= chosenTo {
			return
		}
		c.Draw.Ticket, c.Draw.Tickets = ticket, tickets
	}
	for _, s := range candidates {
		s.Candidate = true
	}
}

func (c *chooser) config(ctx context.Context, seq uint64) (*config.Config, error) {
	if c.configs[seq] == nil {
		document, err := journal.ReadConfig(ctx, c.record.Namespace(), c.record.Inputs, seq)
		if err == nil {
			c.configs[seq], err = config.Decode(document)
		}
		if err != nil {
			return nil, fmt.Errorf("read the config applied at input %d: %w", seq, err)
		}
	}
	return c.configs[seq], nil
}

// addChanges finds the last change before a decision of each subcluster that was not active.
func (c *chooser) addChanges(ctx context.Context, subclusters []Standing, commitSeq uint64, decision *events.OutputEvent) error {
	wanted := map[string]*Standing{}
	for i := range subclusters {
		if s := &subclusters[i]; s.State != events.SubclusterActive && s.State != "" {
			wanted[s.Subcluster] = s
		}
	}
	before, _ := slices.BinarySearch(c.viewCommits, commitSeq+1)
	pages := (before + viewPage - 1) / viewPage
	for page := pages - 1; page >= max(pages-maxViewPages, 0) && len(wanted) > 0; page-- {
		changes, err := c.viewPage(ctx, page)
		if err != nil {
			return err
		}
		for _, event := range slices.Backward(changes) {
			changed, ok := event.Data.(*events.SubclusterChanged)
			if !ok || wanted[changed.Subcluster] == nil || cmp.Or(cmp.Compare(event.LogSeq, decision.LogSeq), cmp.Compare(event.Index, decision.Index)) > 0 {
				continue
			}
			// A drained subcluster is explained by the mark that made it drain.
			if s := wanted[changed.Subcluster]; s.Change == nil || changed.Operator != "" && changed.State != events.SubclusterActive {
				s.Change = &StateChange{event.Time, event.LogSeq, changed.Reason, changed.Operator, changed.Message}
			}
			if changed.State != events.SubclusterDrained || changed.Operator != "" {
				delete(wanted, changed.Subcluster)
			}
		}
	}
	return nil
}

func (c *chooser) viewPage(ctx context.Context, page int) ([]*events.OutputEvent, error) {
	if changes, read := c.viewPages[page]; read {
		return changes, nil
	}
	commits := c.viewCommits[page*viewPage : min((page+1)*viewPage, len(c.viewCommits))]
	mentions, err := c.record.Mentions(ctx, journal.ViewTopic, commits)
	if err != nil {
		return nil, err
	}
	changes, err := readOutputs(ctx, c.record, mentions)
	c.viewPages[page] = changes
	return changes, err
}
