package simulate

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

// join builds the subclusters and sends each node's first heartbeat.
func (s *simulation) join(subclusters []Subcluster) error {
	s.catalog = s.driver.Router().Catalog()
	for _, subcluster := range subclusters {
		for _, group := range subcluster.Groups {
			for _, amount := range group.Capacity {
				if _, known := s.catalog.Index(amount.Name); known {
					continue
				}
				if _, err := s.catalog.Declare(amount.Name, ""); err != nil {
					return err
				}
			}
		}
	}
	for _, subcluster := range subclusters {
		c, err := newCluster(subcluster, s.catalog)
		if err != nil {
			return err
		}
		s.clusters, s.byName[c.name] = append(s.clusters, c), c
		c.oweAll()
	}
	return s.report()
}

func (c *cluster) oweAll() {
	for i := range c.nodes {
		c.owe(int32(i), 1)
	}
}

// nextReport is the next multiple of the report interval at which some node has news. The reports that
// it skips would only repeat the last.
func (s *simulation) nextReport() time.Duration {
	if !s.reportOwed {
		return never
	}
	from := max(s.now, s.lastReport+1) + s.ReportInterval - 1
	return from - from%s.ReportInterval
}

func (s *simulation) report() error {
	s.reportOwed = false
	for _, c := range s.clusters {
		if len(c.unsent) == 0 {
			continue
		}
		s.heartbeat = events.Heartbeat{Subcluster: c.name, Feedback: s.Feedback, Nodes: s.heartbeat.Nodes[:0]}
		slices.Sort(c.unsent)
		for _, index := range c.unsent {
			n := &c.nodes[index]
			n.owed--
			s.heartbeat.Nodes = append(s.heartbeat.Nodes, events.NodeBeat{
				Node: n.name, Rack: c.locality.Racks[0], State: events.NodeRunning,
				Capacity: n.capacity, Available: s.catalog.Resource(n.free),
			})
		}
		if err := s.driver.Heartbeat(&s.heartbeat); err != nil {
			return fmt.Errorf("subcluster %s: %w", c.name, err)
		}
		c.unsent = slices.DeleteFunc(c.unsent, func(index int32) bool { return c.nodes[index].owed == 0 })
		if s.exhaustive {
			c.oweAll()
		}
		s.reportOwed = s.reportOwed || len(c.unsent) > 0
	}
	s.driver.Advance(0)
	return s.exchange()
}

func (s *simulation) tellGranted(r *run) {
	if !s.Feedback {
		return
	}
	containers := make([]events.Container, 0, r.job.Count)
	for _, share := range r.shares {
		const reportsToSettle = 2
		r.cluster.owe(share.node, reportsToSettle)
		for range share.containers {
			containers = append(containers, events.Container{
				Container: strconv.Itoa(len(containers)),
				Node:      r.cluster.nodes[share.node].name,
			})
		}
	}
	for some := range slices.Chunk(containers, events.MaxEventContainers) {
		s.tell(r, &events.ContainersGranted{Report: r.report(), Containers: some})
	}
}

func (s *simulation) tellFinished(r *run) {
	if s.Feedback {
		s.tell(r, &events.AppFinished{Report: r.report()})
	}
}

func (s *simulation) tell(r *run, data events.InputData) {
	s.feedback = append(s.feedback, &events.Input{Sender: r.cluster.name, Data: data})
}

func (r *run) report() events.Report {
	return events.Report{Subcluster: r.cluster.name, Tenant: r.job.Tenant, App: r.job.App, Attempt: r.attempt}
}
