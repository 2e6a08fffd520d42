package offlinecmd

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/offline/simulate"
)

type simulateCommand struct {
	Jobs           string        `required:"" placeholder:"FILE" help:"CSV: app, submit_s, duration_s, a column per resource; optionally queue, home, count, tenant, priority."`
	Nodes          string        `required:"" placeholder:"FILE" help:"CSV: subcluster, nodes, a column per resource."`
	Config         []string      `sep:"none" placeholder:"FILE" help:"A config to try; repeat it to compare several."`
	ReportInterval time.Duration `default:"1s" help:"How often nodes report what they have available."`
	NoFeedback     bool          `help:"Subclusters do not report the starts and ends of jobs."`
	Pooled         bool          `help:"Join all nodes in one subcluster."`
	Baselines      bool          `help:"Also run YARN's best rule, and the first config on one pooled cluster."`
	Report         string        `placeholder:"FILE" help:"Write an HTML page with charts."`
}

func (*simulateCommand) Help() string {
	return `The jobs go through the real router, on virtual time. Each subcluster queues what it cannot start
and starts whatever fits, oldest first. A job's wait runs from its submission to its start.

Example:

  heddle simulate --jobs jobs.csv --nodes nodes.csv
  heddle simulate --jobs jobs.csv --nodes nodes.csv --config pack.yaml --baselines --report report.html`
}

func (c *simulateCommand) Run(s *session.Session) error {
	scenarios, err := c.scenarios()
	if err != nil {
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
	results, err := runAll(s, trace, scenarios)
	if err != nil {
		return err
	}
	for _, warning := range slices.Concat(trace.Warnings, simulate.Warnings(results)) {
		s.Warnf("%s", warning)
	}
	if err := printResults(s, results); err != nil || c.Report == "" {
		return err
	}
	var page bytes.Buffer
	if err := simulate.WriteReport(&page, trace, results); err != nil {
		return err
	}
	return os.WriteFile(c.Report, page.Bytes(), 0o666)
}

func (c *simulateCommand) scenarios() ([]simulate.Scenario, error) {
	if c.ReportInterval < time.Millisecond || c.ReportInterval > 365*24*time.Hour {
		return nil, errors.New("--report-interval must be between 1ms and a year")
	}
	scenario := simulate.Scenario{
		Name: "default", Config: config.Default(),
		ReportInterval: c.ReportInterval, Feedback: !c.NoFeedback, Pooled: c.Pooled,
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

func printResults(s *session.Session, results []*simulate.Result) error {
	if s.JSON && len(results) == 1 {
		return s.PrintJSON(results[0])
	}
	if s.JSON {
		return s.PrintJSON(struct {
			Scenarios []*simulate.Result `json:"scenarios"`
		}{results})
	}
	header, rows := simulate.Comparison(results)
	table := s.Table(header...)
	for _, row := range rows {
		cells := make([]any, len(row))
		for i, cell := range row {
			cells[i] = cell
		}
		table.Row(cells...)
	}
	return table.Flush()
}
