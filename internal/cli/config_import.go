package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/textfile"
	"github.com/heddle-io/heddle/internal/yarn/migrate"
)

type configImportCommand struct {
	Files   []string `arg:"" name:"file" help:"YARN's files, in any order. Write QUEUE=FILE to give a policy in JSON its queue (default: *)."`
	Manager string   `placeholder:"NAME" help:"The policy manager, such as WeightedLocality, PriorityBroadcast or WeightedHome (default: the site file's)."`
	Total   string   `placeholder:"RESOURCE" help:"What the whole federation has, such as memory=4Ti,vcores=1024. The percentages and weights in capacity-scheduler.xml are parts of it."`
}

func (*configImportCommand) Help() string {
	return `Reads machine lists, policies in JSON, batch weights in XML, routeradmin --save strings, resource-types.xml, capacity-scheduler.xml and yarn-site.xml, and tells them apart by their content. The config goes to standard output. What was skipped or assumed, and each subcluster that no weight table includes, goes to standard error.

Example:

  heddle config import yarn-site.xml resource-types.xml machine-list.txt federation-weights.xml
  heddle config import root.etl=etl-policy.json --manager WeightedHome
  heddle config import capacity-scheduler.xml --total memory=4Ti,vcores=1024,yarn.io/gpu=64`
}

const routesAsYARN = `# "fit: false" and "hold: 0s" route as YARN did: regardless of room, and rejecting what has nowhere to go.
# Remove them to place work only where it fits, and have the rest wait.
`

func (c *configImportCommand) Run(s *session.Session) error {
	files := make([]migrate.File, len(c.Files))
	for i, argument := range c.Files {
		var err error
		if files[i], err = readYARNFile(argument); err != nil {
			return err
		}
	}
	options := migrate.Options{Manager: c.Manager}
	if c.Total != "" {
		var err error
		if options.Total, err = resources.Parse(c.Total); err != nil {
			return fmt.Errorf("--total: %w", err)
		}
	}
	result, err := migrate.Import(files, options)
	for _, note := range result.Notes {
		s.Warnf("%s", note)
	}
	if err != nil {
		return err
	}
	if s.JSON {
		return s.PrintJSON(jsontext.Value(result.Config.Document()))
	}
	header := "# Imported from YARN.\n"
	if !result.Config.Policy("*").Fit {
		header += routesAsYARN
	}
	_, err = fmt.Fprintf(s.Stdout, "%s%s", header, result.Config.YAML())
	return err
}

// readYARNFile reads FILE or QUEUE=FILE. A file whose own name has an equals sign is still a file.
func readYARNFile(argument string) (migrate.File, error) {
	file := migrate.File{Name: argument}
	if queue, path, ok := strings.Cut(argument, "="); ok {
		if _, err := os.Stat(argument); err != nil {
			file.Queue, file.Name = queue, path
		}
	}
	var err error
	file.Text, err = textfile.ReadFile(file.Name, events.MaxConfigBytes)
	return file, err
}
