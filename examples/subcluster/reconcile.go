//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// keepClosed is how long a closed attempt, and its containers' output, are kept.
const keepClosed = 24 * time.Hour

// reconcile makes the processes match the state, and tells Heddle what it has not been told. It works
// from what is so, not from what just happened, so a restart needs no code of its own.
func (s *subcluster) reconcile(ctx context.Context) error {
	var failures error
	for key, a := range s.state.Attempts {
		if a.Closed.IsZero() {
			failures = errors.Join(failures, s.advance(ctx, a))
		} else if err := s.windUp(a); err != nil {
			failures = errors.Join(failures, err)
		} else if time.Since(a.Closed) > keepClosed {
			delete(s.state.Attempts, key)
		}
	}
	return errors.Join(failures, s.state.save())
}

func (s *subcluster) container(l *launch) container {
	return container(filepath.Join(s.dir, "containers", l.Name))
}

func (s *subcluster) advance(ctx context.Context, a *attempt) error {
	own := a.Asks[0] // only the application's home has it
	if own != nil && len(own.Command) == 0 {
		return s.close(ctx, a, "app.refused", `the payload must be {"command": [...]}`)
	}
	for id, ask := range a.Asks {
		for len(ask.Launches) < ask.Count && len(ask.Command) > 0 {
			a.addLaunch(id, unstarted)
			if err := s.state.save(); err != nil {
				return err
			}
		}
		for _, l := range ask.Launches {
			if err := s.follow(ctx, a, id, l); err != nil {
				return fmt.Errorf("container %s: %w", l.Name, err)
			}
		}
	}
	if own == nil {
		return nil
	}
	done := 0
	for _, l := range own.Launches {
		if l.Reported == exited {
			done++
		}
	}
	if done < a.Needed {
		return nil
	}
	return s.close(ctx, a, "app.finished", "its containers have exited")
}

// follow takes a container through its life. A report is noted only after JetStream has stored it, so a
// crash can repeat one but never lose one.
func (s *subcluster) follow(ctx context.Context, a *attempt, id int64, l *launch) error {
	c, ask := s.container(l), a.Asks[id]
	if l.Reported == unstarted {
		if err := c.start(ask.Command); err != nil {
			return err
		}
		err := s.report(ctx, a, "containers.granted", l.Name, map[string]any{
			"id": id, "priority": ask.Priority, "containers": []any{map[string]string{"container": l.Name, "node": s.node}},
		})
		if err != nil {
			return err
		}
		l.Reported = running
		slog.Info("started", "tenant", a.ID.Tenant, "app", a.ID.App, "output", c.file(outputFile))
	}
	if l.Reported != running {
		return nil
	}
	if l.Released {
		if err := c.stop(); err != nil {
			return err
		}
	}
	now, err := c.phase()
	if err != nil || now == running {
		return err
	}
	if err := s.report(ctx, a, "containers.ended", l.Name, map[string]any{"containers": []string{l.Name}, "lost": now == lost}); err != nil {
		return err
	}
	if l.Reported = now; l.Released {
		l.Reported = exited // a released container is not replaced, so nothing must wait for that
	}
	return nil
}

func (s *subcluster) close(ctx context.Context, a *attempt, name, reason string) error {
	if err := s.report(ctx, a, name, a.ID.key(), map[string]any{"reason": reason}); err != nil {
		return err
	}
	a.Closed = time.Now()
	slog.Info(name, "tenant", a.ID.Tenant, "app", a.ID.App, "reason", reason)
	return nil
}

// windUp stops what is left of a closed attempt. Heddle has freed its room, and needs no report.
func (s *subcluster) windUp(a *attempt) (err error) {
	for _, ask := range a.Asks {
		for _, l := range ask.Launches {
			if time.Since(a.Closed) > keepClosed {
				err = errors.Join(err, os.RemoveAll(string(s.container(l))))
			} else if l.Reported <= running {
				if err := s.container(l).stop(); err != nil {
					return err
				}
				l.Reported = exited
			}
		}
	}
	return err
}
