package simulate

import (
	"cmp"
	"container/heap"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// cluster models a subcluster's scheduler. It queues what it cannot start and starts whatever fits,
// oldest first, keeping nothing back for large jobs. A job's containers start together, each on the
// fullest node that has room for it.
type cluster struct {
	name string
	// locality prefers this subcluster, by naming the one rack that all its nodes stand in.
	locality *events.Locality
	nodes    []node
	total    resources.Vector
	free     resources.Vector

	// Jobs of one size fit or not together, so only the oldest of each size is ever tried.
	waiting  []*line
	bySize   map[string]*line
	arrivals int
	freed    []int32 // nodes that have gained room since the queue was last tried
	unsent   []int32 // nodes that owe a report

	choices []choice
}

type node struct {
	name     string
	capacity resources.Resource
	free     resources.Vector
	owed     int8 // reports that the fold needs from it
}

// line is the waiting jobs of one size, oldest first.
type line struct {
	size string
	runs []*run
}

// share is some of a job's containers on one node.
type share struct{ node, containers int32 }

// choice is a node with room for some of a job's containers, and its room of the job's dominant type.
type choice struct {
	share
	room int64
}

func newCluster(subcluster Subcluster, catalog *resources.Catalog) (*cluster, error) {
	c := &cluster{name: subcluster.Name, bySize: make(map[string]*line)}
	c.locality = &events.Locality{Racks: []string{"/" + c.name}}
	for _, group := range subcluster.Groups {
		capacity, err := catalog.Vector(nil, group.Capacity, resources.RoundDown)
		if err != nil {
			return nil, fmt.Errorf("subcluster %s: %w", c.name, err)
		}
		c.total = c.total.AddTimes(capacity, int64(group.Nodes))
		rooms := slices.Repeat(capacity, group.Nodes)
		for free := range slices.Chunk(rooms, len(capacity)) {
			name := c.name + "-" + strconv.Itoa(len(c.nodes)+1)
			c.nodes = append(c.nodes, node{name: name, capacity: group.Capacity, free: free})
		}
	}
	c.free = slices.Clone(c.total)
	return c, nil
}

// admit starts a job if it fits, and otherwise queues it. No older job fits, or it would be running.
func (c *cluster) admit(r *run) (started bool) {
	c.arrivals++
	r.cluster, r.arrival = c, c.arrivals
	if c.take(r) {
		return true
	}
	size := fmt.Sprint(r.job.Count, r.each)
	l := c.bySize[size]
	if l == nil {
		l = &line{size: size}
		c.bySize[size], c.waiting = l, append(c.waiting, l)
	}
	l.runs = append(l.runs, r)
	return false
}

// release frees the nodes of a job that has ended.
func (c *cluster) release(r *run) {
	for _, s := range r.shares {
		c.use(s, r.each, -1)
		c.freed = append(c.freed, s.node)
	}
}

// startWaiting starts the queued jobs that now fit, oldest first.
func (c *cluster) startWaiting(started func(*run)) {
	hopeful := queue[*line]{before: func(a, b *line) bool { return a.runs[0].arrival < b.runs[0].arrival }}
	for _, l := range c.waiting {
		if c.gainedRoomFor(l.runs[0]) {
			hopeful.items = append(hopeful.items, l)
		}
	}
	if len(hopeful.items) > 0 {
		heap.Init(&hopeful)
		for hopeful.Len() > 0 {
			l := hopeful.pop()
			if r := l.runs[0]; c.gainedRoomFor(r) && c.take(r) {
				started(r)
				if l.runs = l.runs[1:]; len(l.runs) > 0 {
					hopeful.push(l)
				} else {
					delete(c.bySize, l.size)
				}
			}
		}
		c.waiting = slices.DeleteFunc(c.waiting, func(l *line) bool { return len(l.runs) == 0 })
	}
	c.freed = c.freed[:0]
}

// gainedRoomFor is false for a waiting job that cannot have come to fit.
func (c *cluster) gainedRoomFor(r *run) bool {
	return slices.ContainsFunc(c.freed, func(n int32) bool { return r.each.Fits(c.nodes[n].free) })
}

// take gives a job its nodes, if all its containers fit.
func (c *cluster) take(r *run) bool {
	wanted := r.job.Count
	if timesIn(r.each, c.free, wanted) < wanted {
		return false
	}
	dominant := dominantType(r.each, c.total)
	c.choices = c.choices[:0]
	var found int64
	for i := range c.nodes {
		free := c.nodes[i].free
		if free[dominant] < r.each[dominant] {
			continue
		}
		if fit := timesIn(r.each, free, wanted); fit > 0 {
			c.choices = append(c.choices, choice{share{int32(i), fit}, free[dominant]})
			found += int64(fit)
		}
	}
	if found < int64(wanted) {
		return false
	}

	fullerFirst := func(a, b choice) int { return cmp.Or(cmp.Compare(a.room, b.room), cmp.Compare(a.node, b.node)) }
	if fullest := slices.MinFunc(c.choices, fullerFirst); fullest.containers == wanted {
		c.choices[0] = fullest
	} else {
		slices.SortFunc(c.choices, fullerFirst)
	}
	for i := 0; wanted > 0; i++ {
		s := share{c.choices[i].node, min(c.choices[i].containers, wanted)}
		r.shares, wanted = append(r.shares, s), wanted-s.containers
		c.use(s, r.each, 1)
	}
	return true
}

func (c *cluster) use(s share, each resources.Vector, sign int64) {
	n := &c.nodes[s.node]
	n.free = n.free.AddTimes(each, -sign*int64(s.containers))
	c.free = c.free.AddTimes(each, -sign*int64(s.containers))
	c.owe(s.node, 1)
}

// owe has a node send at least that many more reports.
func (c *cluster) owe(index int32, reports int8) {
	n := &c.nodes[index]
	if n.owed == 0 {
		c.unsent = append(c.unsent, index)
	}
	n.owed = max(n.owed, reports)
}

// timesIn is how many containers fit in some room, up to limit.
func timesIn(each, room resources.Vector, limit int32) int32 {
	times := int64(limit)
	for t, amount := range each {
		if amount > room[t] {
			return 0
		}
		if amount > 0 && times > 1 {
			times = min(times, room[t]/amount)
		}
	}
	return int32(times)
}

// dominantType is the type of which an amount is the greatest part of a total.
func dominantType(amount, total resources.Vector) int {
	dominant, greatest := 0, math.Inf(-1)
	for t := range amount {
		if total[t] == 0 {
			continue
		}
		if part := float64(amount[t]) / float64(total[t]); part >= greatest {
			dominant, greatest = t, part
		}
	}
	return dominant
}
