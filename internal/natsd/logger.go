package natsd

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
)

// logger passes the server's log to slog. It also keeps the fatal errors of start-up, which the
// server reports in no other way.
type logger struct {
	log *slog.Logger

	mu      sync.Mutex
	running bool
	fatal   error
}

// started ends start-up and returns what went wrong in it.
func (l *logger) started() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
	return l.fatal
}

func (l *logger) Fatalf(format string, v ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running {
		l.Errorf(format, v...)
		return
	}
	l.fatal = errors.Join(l.fatal, fmt.Errorf(format, v...))
}

func (l *logger) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}
