package natsd

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/time/rate"
)

// logger passes the server's log to slog. It also picks out the fatal errors of start-up and a full
// disk, which the server reports in no other way.
type logger struct {
	log        *slog.Logger
	diskFull   chan<- struct{}
	fullLogged rate.Sometimes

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

func (l *logger) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	if !strings.Contains(text, syscall.ENOSPC.Error()) && !strings.Contains(text, syscall.EDQUOT.Error()) {
		l.log.Error(text)
		return
	}
	l.fullLogged.Do(func() { l.log.Error(text) }) // it comes again with each write
	select {
	case l.diskFull <- struct{}{}:
	default:
	}
}

func (l *logger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}
