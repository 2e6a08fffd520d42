// Package session is what every heddle command runs in: the global flags, the connection to NATS, and
// output that is safe for a terminal.
//
// A command is a kong struct with two methods: Run(*Session) error, and Help() string, whose text ends
// with "Example:", an empty line, and indented command lines that start with "heddle".
package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/heddle-io/heddle/client"
)

// Flags are the flags that every command takes, before or after its name.
type Flags struct {
	JSON           bool          `name:"json" group:"Global flags:" help:"Print JSON instead of text."`
	Timeout        time.Duration `name:"timeout" group:"Global flags:" placeholder:"DURATION" help:"How long to wait for an answer (default: 10s; for wait, no limit)."`
	client.Options `embed:"" group:"Connection flags:"`
}

// Session is one run of one command.
type Session struct {
	Flags
	Stdin  io.Reader
	Stdout io.Writer // results only
	Stderr io.Writer // warnings, progress and logs

	ctx    context.Context
	limit  time.Duration // --timeout, if it was given
	colour bool
	client *client.Client
}

// New starts a session that lasts until ctx ends.
func New(ctx context.Context, flags Flags, stdin io.Reader, stdout, stderr io.Writer) *Session {
	s := &Session{Flags: flags, Stdin: stdin, Stdout: stdout, Stderr: stderr, ctx: ctx, limit: flags.Timeout, colour: wantsColour(stdout)}
	s.Timeout = cmp.Or(s.Timeout, 10*time.Second)
	return s
}

// Context ends when the user interrupts the command.
func (s *Session) Context() context.Context { return s.ctx }

// WithTimeout is the session's context, cut short at --timeout.
func (s *Session) WithTimeout() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, s.Timeout)
}

// WithGivenTimeout is WithTimeout for a long wait, which has no limit unless --timeout was given.
func (s *Session) WithGivenTimeout() (context.Context, context.CancelFunc) {
	if s.limit == 0 {
		return context.WithCancel(s.ctx)
	}
	return s.WithTimeout()
}

// Connect returns the session's connection, which it makes on first use. Close ends it.
func (s *Session) Connect() (*client.Client, error) {
	if s.client == nil {
		c, err := client.Connect(s.Options, "heddle")
		if err != nil {
			return nil, err
		}
		s.client = c
	}
	return s.client, nil
}

// Logger writes to standard error, for commands that keep running.
func (s *Session) Logger() *slog.Logger {
	if s.JSON {
		return slog.New(slog.NewJSONHandler(s.Stderr, nil))
	}
	return slog.New(slog.NewTextHandler(s.Stderr, nil))
}

// Close ends the connection, if there is one.
func (s *Session) Close() {
	if s.client != nil {
		s.client.Close()
	}
}

// The exit codes. As with grep and diff, 1 is an answer and 2 is the lack of one.
const (
	ExitOK       = 0
	ExitNegative = 1
	ExitTrouble  = 2
)

// ErrNegative is a negative answer, such as a rejection or an audit that does not match. A command
// returns it bare once it has printed the answer itself, or returns Negative(err).
var ErrNegative = errors.New("negative answer")

// Negative marks err as a negative answer. Its words are printed as they are.
func Negative(err error) error { return negativeError{err} }

type negativeError struct{ error }

func (negativeError) Is(target error) bool { return target == ErrNegative }
func (e negativeError) Unwrap() error      { return e.error }

// ExitCode ends a command with this code and no words. It is for `run`, whose code is its job's.
type ExitCode int

func (c ExitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// Exit reports what a command returned, and gives its exit code.
func (s *Session) Exit(err error) int {
	_, hasWords := errors.AsType[negativeError](err)
	code, chosen := errors.AsType[ExitCode](err)
	switch {
	case err == nil:
		return ExitOK
	case chosen:
		return int(code)
	case hasWords:
		s.Warnf("%v", err)
		return ExitNegative
	case errors.Is(err, ErrNegative):
		return ExitNegative
	}
	s.Warnf("%v", s.explain(err))
	return ExitTrouble
}

// explain replaces an error that is only a symptom by its cause.
func (s *Session) explain(err error) error {
	if s.ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	}
	if s.client == nil {
		return err
	}
	if denial := s.client.Denial(); denial != nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)) {
		return denial
	}
	return err
}
