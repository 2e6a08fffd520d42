// Package cli is the heddle command line: the tree of commands, and those of them that talk to a
// running federation. Audits, offline runs and YARN have their own packages below this one.
package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/heddle-io/heddle/internal/cli/session"
)

type root struct {
	session.Flags `embed:""`

	Version versionCommand `cmd:"" help:"Print the version; --version does the same."`
}

// exitCode carries kong's wish to exit, after it has printed help, back to Main.
type exitCode int

// Main runs one command line and returns its exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (code int) {
	var commands root
	parser := newParser(&commands, stdout, stderr)
	defer func() {
		if stop := recover(); stop != nil {
			exit, ok := stop.(exitCode)
			if !ok {
				panic(stop)
			}
			code = int(exit)
		}
	}()

	parsed, err := parser.Parse(respell(args))
	s := session.New(ctx, commands.Flags, stdin, stdout, stderr)
	defer s.Close()
	if err != nil {
		s.Warnf("%v\nRun '%s --help' for usage and examples.", err, commandOf(err))
		return session.ExitTrouble
	}
	return s.Exit(parsed.Run(s))
}

func newParser(commands *root, stdout, stderr io.Writer) *kong.Kong {
	return kong.Must(commands,
		kong.Name("heddle"),
		kong.Description("Heddle decides which of several compute clusters runs each application. Start with 'heddle demo'."),
		kong.Writers(stdout, stderr),
		kong.Exit(func(code int) { panic(exitCode(code)) }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 110}),
	)
}

// respell turns the spellings that kong cannot express into ones that it can. --version cannot be a
// global flag, because `config show` has its own.
func respell(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(slices.Clone(args[1:]), "--help")
	}
	if at := slices.Index(args, "--version"); at >= 0 && !slices.ContainsFunc(args, isWord) {
		args = slices.Clone(args)
		args[at] = "version"
	}
	return args
}

func isWord(arg string) bool { return !strings.HasPrefix(arg, "-") }

// commandOf names as much of the command as was understood before a usage error.
func commandOf(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return parse.Context.Selected().FullPath()
	}
	return "heddle"
}
