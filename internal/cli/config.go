package cli

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
)

type configCommands struct {
	Check   configCheckCommand   `cmd:"" aliases:"validate" help:"Check a config file, with no server."`
	Apply   configApplyCommand   `cmd:"" help:"Put a config file in force."`
	Show    configShowCommand    `cmd:"" help:"Print the config in force, or an earlier one."`
	History configHistoryCommand `cmd:"" help:"List the config's versions."`
	Import  configImportCommand  `cmd:"" help:"Print a config made from YARN's files."`
}

func (f *fileFlags) loadConfig(s *session.Session) (*config.Config, error) {
	path, err := f.path()
	if err != nil {
		return nil, err
	}
	text, err := s.ReadText(path, config.MaxDocumentBytes)
	if err != nil {
		return nil, err
	}
	if path == "-" {
		path = "standard input"
	}
	return config.Parse(path, text)
}

// shortHash is enough of a hash for people to tell configs apart.
func shortHash(hash string) string { return hash[:min(len(hash), 12)] }

type configCheckCommand struct{ fileFlags }

func (*configCheckCommand) Help() string {
	return `Reads the file and its machine list as a worker would. A bad one exits with 2, naming the line, the key and the cause.

Example:

  heddle config check heddle.yaml`
}

func (cmd *configCheckCommand) Run(s *session.Session) error {
	checked, err := cmd.loadConfig(s)
	if err != nil {
		return err
	}
	queues := slices.Sorted(maps.Keys(checked.Policies))
	if s.JSON {
		return s.PrintJSON(map[string]any{"valid": true, "hash": checked.Hash(), "queues": queues, "machines": len(checked.Machines)})
	}
	s.Printf("%s: %s, %s, hash %s\n", session.Green.Of("valid"),
		describe.Count(len(queues), "queue rule"), describe.Count(len(checked.Machines), "listed machine"), shortHash(checked.Hash()))
	if len(checked.Machines) > 0 {
		// A short list with its columns in another order can pass every check, but shows here.
		first := checked.Machines[0]
		s.Printf("the first machine is node %q of subcluster %q, in rack %q\n", first.Node, first.Subcluster, first.Rack)
	}
	return nil
}

type configApplyCommand struct {
	fileFlags
	ExpectVersion *int32 `placeholder:"N" help:"Apply only if this version is in force, and otherwise exit with 1."`
	operatorFlag
}

func (*configApplyCommand) Help() string {
	return `The config takes effect at one point in the log, with no restart. A bad one is refused whole, and the one in force stays. So is an empty one: write {} to ask for the defaults. It warns of subclusters and resource types that the federation does not know, and of guarantees that it cannot keep.

Example:

  heddle config apply heddle.yaml --expect-version 3`
}

func (cmd *configApplyCommand) Run(s *session.Session) error {
	applied, err := cmd.loadConfig(s)
	if err != nil {
		return err
	}
	c, err := s.Connect()
	if err != nil {
		return err
	}
	operator, err := cmd.name(c)
	if err != nil {
		return err
	}
	messages, err := c.Namespace.ConfigMessages(events.Envelope{Sender: operator}, applied.Document(), cmd.ExpectVersion, int(c.Conn.MaxPayload()))
	if err != nil {
		return err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	decided, err := decide(ctx, c, messages...)
	if err != nil {
		return err
	}

	result := struct {
		Version  int32    `json:"version"`
		Hash     string   `json:"hash"`
		Changed  bool     `json:"changed"`
		Warnings []string `json:"warnings,omitempty"`
	}{Hash: applied.Hash()}
	for _, event := range decided.Events {
		if changed, ok := event.Data.(*events.ConfigChanged); ok {
			result.Version, result.Changed = changed.Version, true
		}
	}
	verb := "is now"
	if !result.Changed {
		current, err := c.ConfigHistory(ctx)
		if err != nil {
			return err
		}
		result.Version, verb = current.InForce, "was already"
	}
	// The config is in force by now, so failing to check it must not look like failing to apply it.
	if status, err := c.Status(ctx); err != nil {
		result.Warnings = []string{"the config was not compared with the federation: " + err.Error()}
	} else {
		result.Warnings = configWarnings(applied, status.Subclusters)
	}
	if s.JSON {
		return s.PrintJSON(result)
	}
	s.Printf("config version %d %s in force, hash %s\n", result.Version, verb, shortHash(result.Hash))
	for _, warning := range result.Warnings {
		s.Warnf("%s", warning)
	}
	return nil
}

func configWarnings(applied *config.Config, subclusters []events.SubclusterStatus) []string {
	var parts []describe.Capacity
	for _, sub := range subclusters {
		parts = append(parts, describe.Capacity{Subcluster: sub.Subcluster, Times: 1, Resource: sub.Capacity})
	}
	return describe.ConfigWarnings(applied, parts)
}

type configShowCommand struct {
	Version *int32 `placeholder:"N" help:"The version (default: the one in force). 0 is the built-in default."`
}

func (*configShowCommand) Help() string {
	return `Prints the document as YAML, or with --json as it is logged. Either can be applied again, which is how a change is rolled back.

Example:

  heddle config show
  heddle config show --version 2`
}

func (cmd *configShowCommand) Run(s *session.Session) error {
	c, err := s.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	reply, err := c.Config(ctx, cmd.Version)
	if err != nil {
		return err
	}
	if s.JSON {
		return s.PrintJSON(jsontext.Value(reply.Text))
	}
	shown, err := config.Decode([]byte(reply.Text))
	if err != nil {
		return err
	}
	s.Printf("# version %d (in force: %d), hash %s\n", reply.Version, reply.InForce, shortHash(reply.Hash))
	_, err = s.Stdout.Write(shown.YAML()) // YAML escapes what is not printable.
	return err
}

type configHistoryCommand struct{}

func (*configHistoryCommand) Help() string {
	return `Example:

  heddle config history`
}

func (*configHistoryCommand) Run(s *session.Session) error {
	c, err := s.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	reply, err := c.ConfigHistory(ctx)
	if err != nil {
		return err
	}
	if s.JSON {
		return s.PrintJSON(reply.History)
	}
	if len(reply.History) == 0 {
		s.Printf("No config has been applied, so the built-in default (version 0) is in force.\n")
		return nil
	}
	table := s.Table("VERSION", "APPLIED", "OPERATOR", "INPUT", "HASH", "STATE")
	for _, v := range reply.History {
		state := session.Plain.Of("replaced")
		if v.Version == reply.InForce {
			state = session.Green.Of("in force")
		}
		table.Row(v.Version, describe.Time(v.Time), v.Operator, v.Seq, shortHash(v.Hash), state)
	}
	return table.Flush()
}
