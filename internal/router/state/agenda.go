package state

// Task is something about an application that the router has yet to look at: an ask to accept or reject,
// or else a demand whose parts may no longer be what it wants. A second look at a demand is harmless.
type Task struct {
	App    *App // nil or closed when there is nothing left to do
	Demand *Demand
	Ask    *PendingAsk
}

func (s *State) revisit(d *Demand) { s.agenda = append(s.agenda, Task{App: d.App, Demand: d}) }

// Tasks counts the tasks on the agenda.
func (s *State) Tasks() int { return len(s.agenda) }

// Task returns the task with a number, if there is one. Tasks are numbered in order from FirstTask,
// and stay on the agenda until the step ends.
func (s *State) Task(number uint64) (Task, bool) {
	if number < s.FirstTask || number-s.FirstTask >= uint64(len(s.agenda)) {
		return Task{}, false
	}
	return s.agenda[number-s.FirstTask], true
}

// dropTasks removes the first n tasks.
func (s *State) dropTasks(n int) {
	clear(s.agenda[:n])
	s.FirstTask += uint64(n)
	if n == len(s.agenda) && cap(s.agenda) <= 1024 {
		s.agenda = s.agenda[:0]
	} else if s.agenda = s.agenda[n:]; len(s.agenda) == 0 {
		s.agenda = nil
	}
}
