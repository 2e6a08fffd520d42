package router_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/events/eventstest"
	"github.com/heddle-io/heddle/internal/offline"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/textfile"
)

var update = flag.Bool("update", false, "rewrite what the scenario files expect")

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// TestScenarios plays each file of testdata/scenarios; its README describes the commands. A line that starts
// with ">" is what the command before it is expected to print.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/scenarios/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := newScene(t).play(string(text))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(text) {
				t.Errorf("%s: %s\nRun the test with -update and read the diff.", file, firstDifference(string(text), got))
			}
		})
	}
}

func firstDifference(want, got string) string {
	wanted, printed := strings.Split(want+"\n(end)", "\n"), strings.Split(got+"\n(end)", "\n")
	line := 0
	for wanted[line] == printed[line] {
		line++
	}
	return fmt.Sprintf("line %d\nwant %s\ngot  %s", line+1, wanted[line], printed[line])
}

// scene is a federation in which a scenario plays.
type scene struct {
	t       *testing.T
	driver  *offline.Driver
	witness *witness
	beats   map[string]map[string]events.Message // the last heartbeat of each node, by subcluster
	silent  map[string]bool
	sent    int
	obliger obliger
	printed []string
	counts  map[string]int // replaces printed while a command is repeated
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, beats: map[string]map[string]events.Message{}, silent: map[string]bool{}}
	s.obliger.named = map[events.Report]int{}
	s.driver = offline.New(start, offline.Options{Observe: s.observe})
	s.witness = newWitness(s.driver.Router(), state.DefaultLimits)
	return s
}

func (s *scene) observe(in *events.Input, decision *events.Decision) {
	if err := s.witness.check(s.driver.Router(), in, decision); err != nil {
		s.t.Fatalf("input %d (%s): %v", in.Seq, in.Data.Name(), err)
	}
	if s.counts == nil {
		eventstest.ValidateDecision(s.t, in, decision)
	}
	s.obliger.note(decision)
	if s.obliger.answers(in) { // that its grant was matched goes without saying
		decision = &events.Decision{ConfigVersion: decision.ConfigVersion, Outputs: slices.DeleteFunc(slices.Clone(decision.Outputs), func(output events.Output) bool {
			_, matched := output.Data.(*events.ContainersMatched)
			return matched
		})}
	}
	s.show(decision)
}

func (s *scene) show(decision *events.Decision) {
	for _, output := range decision.Outputs {
		if s.counts != nil {
			s.counts[summarise(output.Data)]++
		} else {
			s.printed = append(s.printed, describe(output.Data, decision.ConfigVersion))
		}
	}
}

func (s *scene) play(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, ">") {
			continue
		}
		out.WriteString(line)
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			s.run(line)
		}
		for _, printed := range s.printed {
			out.WriteString("> " + printed + "\n")
		}
		s.printed = nil
	}
	return out.String()
}

// The commands that send an event: its type, and the kind of sender that the word after the command names.
var senders = map[string]struct {
	name string
	kind events.Kind
}{
	"submit": {"app.submitted", events.KindApp}, "ask": {"containers.asked", events.KindApp}, "cancel": {"app.cancelled", events.KindApp},
	"update": {"app.updated", events.KindApp}, "operator-update": {"app.updated", events.KindAdmin}, "operator-cancel": {"app.cancelled", events.KindAdmin},
	"grant": {"containers.granted", events.KindSubcluster}, "end": {"containers.ended", events.KindSubcluster},
	"refuse": {"app.refused", events.KindSubcluster}, "finish": {"app.finished", events.KindSubcluster},
	"recall": {"app.recalled", events.KindSubcluster},
	"mark":   {"subcluster.marked", events.KindAdmin}, "config": {"config.applied", events.KindAdmin},
}

func (s *scene) run(line string) {
	command, rest, _ := strings.Cut(line, " ")
	switch command {
	case "repeat":
		count, line, _ := strings.Cut(rest, " ")
		s.tally(func() {
			for i := range s.number(count) {
				for line := range strings.SplitSeq(line, " ;; ") {
					s.run(strings.ReplaceAll(line, "$i", strconv.Itoa(i+1)))
				}
			}
		})
	case "node":
		s.node(rest)
	case "silence", "resume":
		s.silent[rest] = command == "silence"
		s.beat()
	case "wait":
		for range s.duration(rest) / time.Second {
			s.driver.Advance(time.Second)
			s.beat()
			s.oblige()
		}
	case "skip":
		for end, reached := s.driver.Now().Add(s.duration(rest)), false; !reached; s.oblige() {
			reached = s.driver.Hop(end)
		}
	case "grants":
		s.obliger.subclusters = strings.Fields(rest)
	case "outage":
		s.driver.Outage(s.duration(rest))
	case "backlog":
		command, rest, _ = strings.Cut(rest, " ")
		s.driver.Log(namespace.DecodeInput(0, time.Time{}, s.event(command, rest)))
	case "restart", "restore":
		restored, err := s.witness.restore(s.driver.Router().BeginSnapshot())
		s.must(err)
		if command == "restore" {
			restored.StoredSince(s.driver.Now(), restored.LastSeq())
		}
		s.driver.Restart(restored, 0)
		s.beat()
	case "clock":
		s.driver.StepClock(s.driver.Now().Add(s.duration(rest)))
	case "dryrun":
		s.driver.Flush()
		s.show(new(s.driver.Router().DryRun(namespace.DecodeInput(0, s.driver.Now(), s.event("submit", rest)))))
	case "limits":
		limits := state.DefaultLimits
		s.must(json.Unmarshal(s.json(rest), &limits))
		s.witness = newWitness(s.driver.Router(), limits)
	case "raw":
		s.raw(rest)
	case "status", "entries", "apps", "set", "desired":
		s.driver.Flush()
		s.printed = append(s.printed, query(s.driver.Router(), command, rest)...)
	default:
		s.driver.Receive(s.event(command, rest))
	}
	s.oblige()
}

// obliger plays the subclusters that grant what they are asked for at once, on the planned nodes.
type obliger struct {
	subclusters []string
	owed        []*events.ContainersGranted
	named       map[events.Report]int // the containers of each attempt so far
}

const obligingID = "obliging-"

func (o *obliger) answers(in *events.Input) bool { return strings.HasPrefix(in.ID, obligingID) }

func (o *obliger) note(decision *events.Decision) {
	for _, output := range decision.Outputs {
		request, ok := output.Data.(*events.ContainersRequested)
		if !ok || !slices.Contains(o.subclusters, request.Subcluster) {
			continue
		}
		report := events.Report{Subcluster: request.Subcluster, Tenant: request.Tenant, App: request.App, Attempt: request.Attempt}
		for _, ask := range request.Asks {
			grant := &events.ContainersGranted{Report: report, ID: new(ask.ID), Priority: ask.Priority}
			for _, planned := range ask.Plan {
				for range planned.Count {
					o.named[report]++
					grant.Containers = append(grant.Containers, events.Container{Container: fmt.Sprint("c", o.named[report]), Node: planned.Node})
				}
			}
			if grant.Containers != nil {
				o.owed = append(o.owed, grant)
			}
		}
	}
}

// oblige sends the grants that are owed.
func (s *scene) oblige() {
	for len(s.obliger.owed) > 0 {
		grant := s.obliger.owed[0]
		s.obliger.owed, s.sent = s.obliger.owed[1:], s.sent+1
		s.driver.Receive(s.message(namespace.Input(events.KindSubcluster, grant.Subcluster), grant.Name(), obligingID+strconv.Itoa(s.sent), grant))
	}
}

func (s *scene) tally(run func()) {
	s.counts, s.witness.every = map[string]int{}, 997
	run()
	for _, summary := range slices.Sorted(maps.Keys(s.counts)) {
		s.printed = append(s.printed, fmt.Sprintf("%d x %s", s.counts[summary], summary))
	}
	s.counts, s.witness.every = nil, 1
}

// event makes a message from "[SENDER] [id=ID] DATA". Reports default to the tenant t and the attempt 1.
func (s *scene) event(command, rest string) events.Message {
	kind, ok := senders[command]
	if !ok {
		s.t.Fatalf("unknown command %q", command)
	}
	s.sent++
	sender, id := "t", "event-"+strconv.Itoa(s.sent)
	if kind.kind == events.KindAdmin {
		sender = "op"
	}
	words, data, _ := strings.Cut(rest, "{")
	for _, word := range strings.Fields(words) {
		if named, ok := strings.CutPrefix(word, "id="); ok {
			id = named
		} else {
			sender = word
		}
	}
	fields := map[string]any{}
	if kind.kind == events.KindSubcluster {
		fields["tenant"], fields["attempt"] = "t", 1
	}
	if command == "grant" {
		fields["priority"] = 0
	}
	s.must(yaml.Unmarshal([]byte("{"+data), &fields))
	if _, wrapped := fields["config"]; command == "config" && !wrapped {
		fields = map[string]any{"config": fields}
	}
	return s.message(namespace.Input(kind.kind, sender), kind.name, id, fields)
}

func (s *scene) message(subject, name, id string, data any) events.Message {
	body, err := json.Marshal(map[string]any{"specversion": "1.0", "type": "heddle." + name + ".v1", "source": "/test", "id": id, "data": data}, json.Deterministic(true))
	s.must(err)
	return events.Message{Subject: subject, Data: body}
}

// raw sends "SUBJECT HEADERS BODY", where HEADERS is a map without spaces after its closing brace.
func (s *scene) raw(rest string) {
	subject, rest, _ := strings.Cut(rest, " ")
	headers, body, _ := strings.Cut(rest, "} ")
	var values map[string]string
	s.must(yaml.Unmarshal([]byte(headers+"}"), &values))
	message := events.Message{Subject: subject, Header: map[string][]string{}, Data: []byte(body)}
	for name, value := range values {
		message.Header[name] = []string{value}
	}
	s.driver.Receive(message)
}

// node sends "SUBCLUSTER DATA" as a heartbeat, now and each second that passes.
func (s *scene) node(rest string) {
	subcluster, data, _ := strings.Cut(rest, " ")
	fields := map[string]any{}
	s.must(yaml.Unmarshal([]byte(data), &fields))
	if s.beats[subcluster] == nil {
		s.beats[subcluster] = map[string]events.Message{}
	}
	message := s.message(namespace.Heartbeat(subcluster), "node.heartbeat", "beat", fields)
	s.beats[subcluster][fmt.Sprint(fields["node"])] = message
	s.driver.Receive(message)
	s.driver.Flush()
}

func (s *scene) beat() {
	for _, subcluster := range slices.Sorted(maps.Keys(s.beats)) {
		for _, node := range slices.Sorted(maps.Keys(s.beats[subcluster])) {
			if !s.silent[subcluster] {
				s.driver.Receive(s.beats[subcluster][node])
			}
		}
	}
	s.driver.Flush()
}

func (s *scene) json(text string) []byte {
	var value any
	s.must(yaml.Unmarshal([]byte(text), &value))
	encoded, err := json.Marshal(value)
	s.must(err)
	return encoded
}

func (s *scene) number(text string) int {
	n, err := strconv.Atoi(text)
	s.must(err)
	return n
}

func (s *scene) duration(text string) time.Duration {
	length, err := textfile.ParseDuration(strings.TrimPrefix(text, "-"))
	if s.must(err); text[0] == '-' {
		return -length
	}
	return length
}

func (s *scene) must(err error) {
	if s.t.Helper(); err != nil {
		s.t.Fatal(err)
	}
}
