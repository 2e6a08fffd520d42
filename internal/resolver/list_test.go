package resolver_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"

	"github.com/heddle-io/heddle/internal/resolver"
)

// recordedList is what Hadoop 3.4.1 made of a file.
type recordedList struct {
	ID string `json:"id"`
	In struct {
		File string `json:"file"`
	} `json:"in"`
	Out struct {
		Nodes map[string]string   `json:"nodes"`
		Racks map[string][]string `json:"racks"`
	} `json:"out"`
}

func TestRecordedMachineLists(t *testing.T) {
	text, err := os.ReadFile("testdata/files.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var c recordedList
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		t.Run(c.ID, func(t *testing.T) {
			machines, skipped, err := resolver.ReadListLeniently(filepath.Join("testdata", c.In.File))
			var wantErr error
			var wantSkipped, skippedLines []int
			switch c.ID {
			case "files-0002":
				// Hadoop makes nodes of a comment and of a row without a subcluster, keeps quotes as part
				// of a name, and says nothing of what it skips.
				c.Out.Nodes["WK-H.EXAMPLE.TEST"] = "west"
				for _, node := range []string{`"WK-H.EXAMPLE.TEST"`, "# NODE", "WK-F.EXAMPLE.TEST"} {
					delete(c.Out.Nodes, node)
				}
				c.Out.Racks["RACK"], c.Out.Racks["/RACK3"] = nil, nil
				wantSkipped = []int{6, 7, 9, 10, 14}
			case "files-0003":
				wantErr = fs.ErrNotExist // Hadoop takes a missing file for an empty one
			}
			for _, fault := range skipped {
				skippedLines = append(skippedLines, fault.Line)
			}
			if !errors.Is(err, wantErr) || !slices.Equal(skippedLines, wantSkipped) {
				t.Fatalf("got %v and skipped %v; want %v and lines %v", err, skipped, wantErr, wantSkipped)
			}
			r := resolver.New()
			r.SetMachines(machines)
			for _, m := range machines {
				if _, ok := c.Out.Nodes[strings.ToUpper(m.Node)]; !ok {
					t.Errorf("Hadoop has no node %s", m.Node)
				}
			}
			for node, want := range c.Out.Nodes {
				if got, _ := r.Node(node); got != want {
					t.Errorf("node %s is in %q, want %q", node, got, want)
				}
			}
			for rack, want := range c.Out.Racks {
				if got := r.Rack(rack); !slices.Equal(got, want) {
					t.Errorf("rack %s is in %q, want %q", rack, got, want)
				}
			}
		})
	}
}

func readList(t *testing.T, text string) ([]resolver.Machine, error) {
	path := filepath.Join(t.TempDir(), "machines.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return resolver.ReadList(path)
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	const clean = "n1,east,/r1\nn2,west,/r2\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	for name, text := range map[string]string{
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 with tabs":  utf16,
		"semicolons":        strings.ReplaceAll(clean, ",", ";"),
		"quotes and spaces": `"n1", "east", "/r1"` + "\n n2 ,\u00a0west , /r2",
		"empty rows":        "\n,,\nn1,east,/r1,,\n  \n,,\nn2,west,/r2\n\n",
		"comments":          "# it's \"old, caf\xe9\n  # node,subcluster,rack\n" + clean,
		"header":            "Node,Sub-cluster,Rack\n" + clean,
		"title and header":  "Machines, as of May\n,,\nnode,subcluster,rack\n" + clean,
		"separator hint":    "sep=;\nn1;east;/r1\nn2;west;/r2",
		"other columns":     "rack,owner,Host name,cluster\n/r1,\"Ops, EU\",n1,east\n/r2,,n2,west\n",
		"two exports":       "node,subcluster,rack\nn1,east,/r1\n\ufeffnode,subcluster,rack\nn2,west,/r2\n",
	} {
		want := []resolver.Machine{{Node: "n1", Subcluster: "east", Rack: "/r1"}, {Node: "n2", Subcluster: "west", Rack: "/r2"}}
		if got, err := readList(t, text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestABadListNamesTheLineAndCause(t *testing.T) {
	for line, want := range map[string]string{
		"n2,west":                             "the rack is missing",
		"n2,,/r":                              "the subcluster is missing",
		",west,/r":                            "the node is missing",
		"n2,west,/r,more":                     "4 fields where 3 are expected",
		"n2 west /r":                          "separate the fields with commas",
		"n2,we.st,/r":                         "cannot name a subcluster",
		"/r,west,n2":                          "is a rack, not a node",
		"*,west,/r":                           "means anywhere",
		"\"n2,west,/r\nn3,west,/r":            `missing " in quoted-field`,
		"n\xe92,west,/r":                      "not UTF-8",
		strings.Repeat("n", 256) + ",west,/r": "longer than 255 bytes",
	} {
		_, err := readList(t, "n1,east,/r1\n\n"+line+"\n")
		if got := fmt.Sprint(err); !strings.Contains(got, "machines.csv:3: ") || !strings.Contains(got, want) {
			t.Errorf("%.20q: got %s, want line 3 and %q", line, got, want)
		}
	}
}

func TestReorderedColumnsNeedAHeader(t *testing.T) {
	for header, rows := range map[string]string{
		"subcluster,node,rack": "east,n1,/r1\neast,n2,/r1\nwest,n3,/r2\nwest,n4,/r2\n",
		"rack,subcluster,node": "r1,east,n1\nr1,east,n2\nr2,west,n3\nr2,west,n4\n",
	} {
		if _, err := readList(t, rows); !strings.Contains(fmt.Sprint(err), "another order") {
			t.Errorf("%s without its header: got %v", header, err)
		}
		if machines, err := readList(t, header+"\n"+rows); err != nil || machines[3].Node != "n4" {
			t.Errorf("%s: got %v, %v", header, machines, err)
		}
	}
	for _, moved := range []string{"n1,east,/r1\nn1,west,/r2\n", "n1,east,/r1\nn2,east,/r1\nn1,west,/r2\nn2,west,/r2\n"} {
		if _, err := readList(t, moved); err != nil {
			t.Errorf("nodes that moved: %v", err)
		}
	}
}

func TestAnEmptyFileIsNotAnEmptyList(t *testing.T) {
	if _, err := readList(t, "\n"); err == nil {
		t.Error("accepted an empty file")
	}
	if machines, err := readList(t, "# none yet\n"); err != nil || len(machines) > 0 {
		t.Errorf("got %v, %v for a comment", machines, err)
	}
}

func FuzzParseList(f *testing.F) {
	f.Add([]byte("title\nnode;subcluster;rack\n\"n1\";east;/r1\n# comment\nn2;west\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		machines, _, _ := resolver.ParseList("list", text)
		for _, m := range machines {
			if err := m.Check(); err != nil {
				t.Fatalf("listed %q: %v", m, err)
			}
		}
	})
}
