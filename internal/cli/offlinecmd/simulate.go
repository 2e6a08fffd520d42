package offlinecmd

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/offline/simulate"
)

type simulateCommand struct {
	Jobs           string        `required:"" placeholder:"FILE" help:"The Standard Workload Format, or CSV: app, submit_s, duration_s, a column per resource; optionally queue, home, count, tenant, priority, max_runtime_s, label. It may be gzipped."`
	Nodes          string        `placeholder:"FILE" help:"CSV: subcluster, nodes, a column per resource; optionally label. Default: the machine in the header of an SWF file."`
	Config         []string      `sep:"none" placeholder:"FILE" help:"A config to try; repeat it to compare several."`
	NoFeedback     bool          `help:"Subclusters do not report the starts and ends of jobs, only what their nodes have available."`
	ReportInterval time.Duration `default:"1s" help:"How often nodes report that, with --no-feedback."`
	NoLimits       bool          `help:"Submit the jobs without their run-time limits."`
	Pooled         bool          `help:"Join all nodes in one subcluster."`
	Baselines      bool          `help:"Also run YARN's best rule, the first config on one pooled cluster, and EASY backfill if the jobs have limits."`
	Easy           bool          `help:"Also run EASY backfill, the usual rule of batch systems."`
	ByQueue        bool          `help:"Also print the waits of each queue."`
	Report         string        `placeholder:"FILE" help:"Write an HTML page with charts."`
}

func (*simulateCommand) Help() string {
	return `The jobs go through the real router, on virtual time. Each subcluster starts them on the planned nodes,
and stops what is released. A job's wait runs from its submission to its last start.

Example:

  heddle simulate --jobs jobs.csv --nodes nodes.csv
  heddle simulate --jobs jobs.csv --nodes nodes.csv --config pack.yaml --baselines --report report.html
  heddle simulate --jobs KTH-SP2.swf.gz --easy`
}

func (c *simulateCommand) Run(s *session.Session) error {
	scenarios, err := c.scenarios()
	if err != nil {
		return err
	}
	if err := c.checkReport(); err != nil {
		return err
	}
	var declared []string
	for _, scenario := range scenarios {
		declared = append(declared, slices.Sorted(maps.Keys(scenario.Config.Units))...)
	}
	trace, err := simulate.ReadTrace(c.Jobs, c.Nodes, declared)
	if err != nil {
		return err
	}
	if c.Easy || c.Baselines && trace.HasLimits() {
		scenarios = append(scenarios, simulate.EASY(scenarios[0]))
	}
	if c.ReportInterval != time.Second && !c.NoFeedback {
		s.Warnf("--report-interval changes nothing without --no-feedback: with feedback, the router knows each node's room at all times")
	}
	results, err := runAll(s, trace, scenarios)
	if err != nil {
		return err
	}
	for _, warning := range slices.Concat(trace.Warnings, configWarnings(trace, scenarios[:len(c.Config)]), simulate.Warnings(results)) {
		s.Warnf("%s", warning)
	}
	// The report comes first, since a closed pipe ends the process at its next line of output.
	return errors.Join(c.writeReport(trace, results), c.print(s, results))
}

// configWarnings names what the configs say of subclusters and types that the trace lacks, and so has no effect.
func configWarnings(trace *simulate.Trace, scenarios []simulate.Scenario) (warnings []string) {
	var parts []describe.Capacity
	for _, sub := range trace.Subclusters {
		for _, group := range sub.Groups {
			parts = append(parts, describe.Capacity{Subcluster: sub.Name, Times: group.Nodes, Resource: group.Capacity})
		}
	}
	for _, scenario := range scenarios {
		for _, warning := range describe.ConfigWarnings(scenario.Config, parts) {
			warnings = append(warnings, scenario.Name+": "+warning)
		}
	}
	return warnings
}

func (c *simulateCommand) writeReport(trace *simulate.Trace, results []*simulate.Result) error {
	if c.Report == "" {
		return nil
	}
	var page bytes.Buffer
	if err := simulate.WriteReport(&page, trace, results); err != nil {
		return err
	}
	return os.WriteFile(c.Report, page.Bytes(), 0o666)
}

// checkReport keeps the report from replacing an input, under any of that file's names.
func (c *simulateCommand) checkReport() error {
	report, err := os.Stat(c.Report)
	if err != nil {
		return nil //nolint:nilerr // there is nothing to replace
	}
	for _, path := range append([]string{c.Jobs, c.Nodes}, c.Config...) {
		if input, err := os.Stat(path); err == nil && os.SameFile(input, report) {
			return fmt.Errorf("--report would overwrite the input %s: name another file", path)
		}
	}
	return nil
}

func (c *simulateCommand) scenarios() ([]simulate.Scenario, error) {
	if c.ReportInterval < time.Millisecond || c.ReportInterval > 365*24*time.Hour {
		return nil, errors.New("--report-interval must be between 1ms and a year")
	}
	scenario := simulate.Scenario{
		Name: "default", Config: config.Default(),
		ReportInterval: c.ReportInterval, Feedback: !c.NoFeedback, Pooled: c.Pooled, NoLimits: c.NoLimits,
	}
	var scenarios []simulate.Scenario
	for _, path := range c.Config {
		var err error
		if scenario.Config, err = config.Load(path); err != nil {
			return nil, err
		}
		scenario.Name = filepath.Base(path)
		if slices.ContainsFunc(c.Config, func(other string) bool { return other != path && filepath.Base(other) == scenario.Name }) {
			scenario.Name = path
		}
		scenarios = append(scenarios, scenario)
	}
	if scenarios == nil {
		scenarios = append(scenarios, scenario)
	}
	if !c.Baselines {
		return scenarios, nil
	}
	baselines, err := simulate.Baselines(scenarios[0])
	return append(scenarios, baselines...), err
}

func runAll(s *session.Session, trace *simulate.Trace, scenarios []simulate.Scenario) ([]*simulate.Result, error) {
	bar := s.Progress("simulating jobs", int64(len(scenarios)*len(trace.Jobs)))
	defer func() { _ = bar.Finish() }()
	results := make([]*simulate.Result, len(scenarios))
	group, ctx := errgroup.WithContext(s.Context())
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, scenario := range scenarios {
		group.Go(func() (err error) {
			results[i], err = simulate.Run(ctx, trace, scenario, func(jobs int) { _ = bar.Add(jobs) })
			return err
		})
	}
	return results, group.Wait()
}

func (c *simulateCommand) print(s *session.Session, results []*simulate.Result) error {
	if s.JSON && len(results) == 1 {
		return s.PrintJSON(results[0])
	}
	if s.JSON {
		return s.PrintJSON(struct {
			Scenarios []*simulate.Result `json:"scenarios"`
		}{results})
	}
	tables := simulate.Comparison(results)
	for i := 0; c.ByQueue && i < len(results); i++ {
		table := simulate.ByQueue(results[i])
		table.Header[0] += ", " + results[i].Name
		tables = append(tables, table)
	}
	for i, table := range tables {
		if i > 0 {
			s.Printf("\n")
		}
		if err := printTable(s, table); err != nil {
			return err
		}
	}
	if notes := simulate.Notes(results); len(notes) > 0 {
		s.Printf("\n")
		for _, note := range notes {
			s.Printf("%s\n", note)
		}
	}
	return nil
}

func printTable(s *session.Session, table simulate.Table) error {
	printed := s.Table(table.Header...)
	for _, row := range table.Rows {
		cells := make([]any, len(row))
		for i, cell := range row {
			style := session.Plain
			if cell.Best {
				style = session.Green
			}
			cells[i] = style.Of(strings.TrimSpace(cell.Text + " " + cell.Mark))
		}
		printed.Row(cells...)
	}
	return printed.Flush()
}
