// Package cli is the heddle command line: the tree of commands, and those of them that talk to a
// running federation. Access, audits, bridges, the demo and offline runs have their own packages below this one.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/heddle-io/heddle/internal/cli/accesscmd"
	"github.com/heddle-io/heddle/internal/cli/auditcmd"
	"github.com/heddle-io/heddle/internal/cli/bridgecmd"
	"github.com/heddle-io/heddle/internal/cli/democmd"
	"github.com/heddle-io/heddle/internal/cli/offlinecmd"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/textfile"
)

type root struct {
	session.Flags `embed:""`

	Demo democmd.Command `cmd:"" group:"To begin:" help:"Show a small federation at work, with no setup."`

	RunJob  runCommand     `cmd:"" name:"run" group:"Applications:" help:"Run a command, show its output and exit with its code."`
	Submit  submitCommand  `cmd:"" group:"Applications:" help:"Submit an application, or an array, and show the decision."`
	Wait    waitCommand    `cmd:"" group:"Applications:" help:"Wait until an application or a set has ended."`
	Logs    logsCommand    `cmd:"" group:"Applications:" help:"Print an application's output."`
	Ask     askCommand     `cmd:"" group:"Applications:" help:"Ask for more containers, or fewer, or release some."`
	Update  updateCommand  `cmd:"" group:"Applications:" help:"Change the priority of waiting work, or pause it."`
	Cancel  cancelCommand  `cmd:"" group:"Applications:" help:"Cancel an application or a set."`
	Apps    appsCommand    `cmd:"" group:"Applications:" help:"List applications."`
	Watch   watchCommand   `cmd:"" group:"Applications:" help:"Print decisions as they are made."`
	Publish publishCommand `cmd:"" group:"Applications:" help:"Send a file of events."`

	Status    statusCommand      `cmd:"" group:"The federation:" help:"Show subclusters, queues and workers."`
	Agent     agentCommand       `cmd:"" group:"The federation:" help:"Send this machine's heartbeats."`
	Blacklist blacklistCommand   `cmd:"" group:"The federation:" help:"Keep new work away from a subcluster."`
	Drain     drainCommand       `cmd:"" group:"The federation:" help:"Let a subcluster run empty."`
	Activate  activateCommand    `cmd:"" group:"The federation:" help:"Lift a subcluster's mark."`
	Remove    removeCommand      `cmd:"" group:"The federation:" help:"Take a subcluster out of the federation."`
	Config    configCommands     `cmd:"" group:"The federation:" help:"Check, apply and show the config."`
	Access    accesscmd.Commands `cmd:"" group:"The federation:" help:"Give logins, take them away and list them."`

	Bridge bridgecmd.Commands `cmd:"" group:"The federation:" help:"Make a cluster, or this machine, a subcluster that runs jobs."`

	Record  auditcmd.Commands   `embed:"" group:"The record:"`
	Offline offlinecmd.Commands `embed:"" group:"Offline:"`

	Resource   resourceCommand   `cmd:"" group:"Tools:" help:"Convert a resource between its forms."`
	Completion completionCommand `cmd:"" group:"Tools:" help:"Print the script that completes commands in a shell."`
	Version    versionCommand    `cmd:"" group:"Tools:" help:"Print the version; --version does the same."`
}

// Main runs one command line and returns its exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (code int) {
	var commands root
	parser := newParser(&commands, stdout, stderr)
	defer func() {
		if stop := recover(); stop != nil {
			exit, ok := stop.(session.ExitCode)
			if !ok {
				panic(stop)
			}
			code = int(exit)
		}
	}()

	kongplete.Complete(parser) // It exits if a shell is asking.
	parsed, err := commands.parse(parser, args)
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
		kong.Exit(func(code int) { panic(session.ExitCode(code)) }), // after it has printed help; Main recovers
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(decodeDuration)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 110}),
	)
}

// decodeDuration gives every flag the durations of the config, which has days.
func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	duration, err := textfile.ParseDuration(text)
	target.SetInt(int64(duration))
	return err
}

// parse reads a command line. For the commands that submit a job, all after "--" is the job's own.
func (r *root) parse(parser *kong.Kong, args []string) (*kong.Context, error) {
	jobs := map[string]*jobFlags{"heddle run": &r.RunJob.jobFlags, "heddle submit": &r.Submit.jobFlags}
	if at := slices.Index(args, "--"); at >= 0 {
		if job := jobs[selected(parser, args[:at])]; job != nil {
			args, job.command = args[:at], args[at+1:]
		}
	}
	parsed, err := parser.Parse(respell(parser, args))
	if job := jobs[commandOf(err)]; job != nil && job.command == nil && strings.HasPrefix(err.Error(), "unexpected argument") {
		err = fmt.Errorf("%w: %w", err, errNoCommand)
	}
	return parsed, err
}

// respell turns the spellings that kong cannot express into ones that it can.
func respell(parser *kong.Kong, args []string) []string {
	args = slices.Clone(args)
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:], "--help")
	}
	if at := slices.Index(args, "--version"); at >= 0 && !slices.Contains([]string{"heddle config show", "heddle run"}, selected(parser, args[:at])) {
		// It cannot be a global flag, because `config show` has its own. After `run` it was meant for the job.
		return append(slices.DeleteFunc(args, func(arg string) bool { return arg != "--json" }), "version")
	}
	if at := slices.Index(args, "--priority"); at >= 0 && at+1 < len(args) {
		args = slices.Replace(args, at, at+2, "--priority="+args[at+1]) // A negative one would pass for a flag.
	}
	if at := slices.Index(args, "export"); at > 0 && args[at-1] == "audit" && selected(parser, args[:at]) == "heddle audit" {
		args = slices.Delete(args, at-1, at)
	}
	return args
}

// selected names the command that the start of a command line leads to, if any.
func selected(parser *kong.Kong, args []string) string {
	trace, err := kong.Trace(parser, args)
	if err != nil || trace.Selected() == nil {
		return ""
	}
	return commandName(trace.Selected())
}

// commandOf names as much of the command as was understood before a usage error.
func commandOf(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return commandName(parse.Context.Selected())
	}
	return "heddle"
}

// commandName is a command as it is typed. Kong's own path also lists aliases.
func commandName(node *kong.Node) string {
	if node.Parent == nil {
		return node.Name
	}
	return commandName(node.Parent) + " " + node.Name
}
