package main

import (
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/heddle-io/heddle/test/local"
)

// usage is what a contender and the servers had spent by some moment, or between two.
type usage struct {
	wall, worker, servers float64 // seconds
	workerMB              float64 // resident
}

var began = time.Now()

func (s *stage) usage(contender *local.Process) (usage, error) {
	u := usage{wall: time.Since(began).Seconds()}
	for _, server := range s.NATS {
		cpu, _, err := spent(&server.Process)
		if err != nil {
			return u, err
		}
		u.servers += cpu
	}
	var err error
	u.worker, u.workerMB, err = spent(contender)
	return u, err
}

func (u usage) since(start usage) usage {
	return usage{u.wall - start.wall, u.worker - start.worker, u.servers - start.servers, u.workerMB}
}

// measure returns what the worker and the servers spend during work.
func (s *stage) measure(work func() error) (usage, error) {
	start, err := s.usage(&s.worker.Process)
	if err == nil {
		err = work()
	}
	if err != nil {
		return usage{}, err
	}
	end, err := s.usage(&s.worker.Process)
	return end.since(start), err
}

// spent is nothing for a process that is not running.
func spent(p *local.Process) (cpuSeconds, residentMB float64, err error) {
	if !p.Running() {
		return 0, 0, nil
	}
	handle := process.Process{Pid: int32(p.PID())}
	times, err := handle.Times()
	if err != nil {
		return 0, 0, err
	}
	memory, err := handle.MemoryInfo()
	if err != nil {
		return 0, 0, err
	}
	return times.User + times.System, float64(memory.RSS) / 1e6, nil
}
