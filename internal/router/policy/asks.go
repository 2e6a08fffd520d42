package policy

import (
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
)

// ChooseSubclusters judges whether any subcluster can take some of a demand of an application that has a home.
func (v *Survey) ChooseSubclusters(d *state.Demand) {
	v.begin(d, d.Together())
	app, split := d.App, Split(d)
	if split == config.SplitReject {
		v.Reason, v.Final, v.cause = events.ReasonPolicyRejects, true, RejectsAsks(app)
		return
	}
	if !v.sizeUp() {
		return
	}
	if split == config.SplitMulticast {
		v.weights = v.state.SplitWeights(app.Queue.Account)
	}
	switch {
	case split == config.SplitHome:
		v.consider(app.Home)
	case v.narrowed:
		v.considerAll()
	default:
		v.considerUntilOpen()
	}
	if v.candidates.Empty() {
		v.noCandidate()
	} else {
		v.Dealable = v.withinQuota()
	}
}

// considerUntilOpen leaves the other subclusters until they are asked about, since a demand that names
// its nodes seldom needs them.
func (v *Survey) considerUntilOpen() {
	for _, sub := range v.state.Subclusters {
		if v.consider(sub); v.candidates.Has(sub.Index) {
			v.unasked = true
			return
		}
		if v.label == "" && v.together == 1 {
			v.considerAll() // which remembers those that are full
			return
		}
	}
}

// Opens reports whether a subcluster can take some of the ask last judged.
func (v *Survey) Opens(subcluster int) bool {
	if v.unasked && !v.candidates.Has(subcluster) {
		v.consider(v.state.Subclusters[subcluster])
	}
	return v.candidates.Has(subcluster)
}

// Open returns all the subclusters that can take some of the ask last judged.
func (v *Survey) Open() state.Set {
	if v.unasked {
		v.unasked = false
		v.considerAll()
	}
	return v.candidates
}

// Split returns the rule that deals a demand out. First containers belong at home, and a demand is
// broadcast for life or never, since its copies are counted differently.
func Split(d *state.Demand) config.Split {
	switch split := d.App.Policy().Split; {
	case d.ID == 0:
		return config.SplitHome
	case split == config.SplitReject:
		return split
	case d.Detail.Broadcast:
		return config.SplitBroadcast
	case split == config.SplitBroadcast:
		return config.SplitMulticast
	default:
		return split
	}
}
